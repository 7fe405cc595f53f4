"""Threads for housekeeping, such as writing a log, and waiting that cancellation cannot cut short."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar, Token, copy_context
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import anyio

T = TypeVar("T")
MAX_THREADS = 1024
"""Threads start only when none is idle. No tool runs on one, so housekeeping never waits for a tool."""
_ABSENT = object()


class Outcome(NamedTuple, Generic[T]):
    """A value or an exception. Futures and tasks mishandle some exceptions: StopIteration, SystemExit, cancellation."""

    value: T | None = None
    error: BaseException | None = None

    def unwrap(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value  # type: ignore[return-value]


def capture(function: Callable[..., T], /, *args: Any) -> Outcome[T]:
    try:
        return Outcome(function(*args))
    except BaseException as error:
        return Outcome(error=error)


def after_fork(function: Callable[[], T]) -> Callable[[], T]:
    """Have the function run in each forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


def keep_for_ever(inherited: object) -> None:
    """Never free an object, not even at exit. That would run the `finally` of any generator that it holds."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


lock = threading.RLock()
"""Guards each short step that threads must not interleave. A fork waits for it, so no child inherits it held."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="skills-di-housekeeping")


after_fork(pool.cache_clear)


async def finish(work: asyncio.Future[Any], timeout: float | None = None) -> None:
    """Wait for the work without cancelling it. A cancellation that comes meanwhile is raised afterwards."""
    cancelled: asyncio.CancelledError | None = None
    # anyio repeats a cancellation on every pass of the loop unless it is shielded.
    with anyio.CancelScope(shield=True):
        while not work.done():
            try:
                await asyncio.wait([work], timeout=timeout)
                break
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled is not None:
        raise cancelled


async def wait_for(job: Future[T]) -> T:
    """Wait, from any event loop, for a future that others share."""
    return job.result() if job.done() else await asyncio.shield(asyncio.wrap_future(job))


async def on_thread(function: Callable[..., T], /, *args: Any) -> T:
    """Run a blocking function to its end, even if the caller is cancelled meanwhile."""
    work = asyncio.wrap_future(pool().submit(capture, function, *args))
    await finish(work)
    return work.result().unwrap()


def changes(before: Context, after: Context) -> dict[ContextVar[Any], Any]:
    """The context variables that were set between two contexts."""
    return {variable: value for variable, value in after.items() if before.get(variable, _ABSENT) is not value}


class Mirror:
    """Makes the current context follow another, resets included."""

    def __init__(self) -> None:
        self._tokens: dict[ContextVar[Any], Token[Any]] = {}

    def follow(self, other: Context) -> None:
        for variable, value in changes(copy_context(), other).items():
            self._tokens.setdefault(variable, variable.set(value))
        for variable in [variable for variable in self._tokens if variable not in other]:
            variable.reset(self._tokens.pop(variable))
