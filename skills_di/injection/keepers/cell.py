"""`Cell`: one long-lived value, from the start of its building to the end of its clean-up."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import Context
from typing import Any, cast
from weakref import WeakSet

from skills_di.injection.keepers.reads import Reads
from skills_di.injection.running.run import Run
from skills_di.injection.running.shares import Place, current_share
from skills_di.injection.running.threads import Outcome, after_fork, capture, keep_for_ever, lock, wait_for
from skills_di.injection.running.workers import submit
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import being_built, current_scope

logger = logging.getLogger("skills_di")
Build = Callable[..., Any]
"""The function of a plan."""
_all_cells: WeakSet["Cell"] = WeakSet()


class Cell:
    """The plan runs in `context`: on `loop` if it is async, and otherwise on the thread that first asks for it."""

    def __init__(self, build: Build, context: Context, loop: asyncio.AbstractEventLoop | None, reads: Reads) -> None:
        self.loop = loop
        self.reads = reads
        self.secrets = cast(Secrets, context[current_scope].secrets)
        """Where its loaders note the secrets that they read."""
        self.built: Future[Outcome[Any]] = Future()
        self.closed: Future[Outcome[None]] = Future()
        self._process = os.getpid()
        self.users = 0
        """How many calls, and other cells, are using the value."""
        self.is_setup = False
        """True if the agent asked for it itself, as for a skill's setup. Any tool may then rely on it."""
        self._build = build
        self._context = context
        self._run = Run(loop, lasting=True)
        self._task: asyncio.Task[None] | None = None
        self._has_started = self._retired = self._closing = False
        context.run(being_built.set, (*being_built.get(), self))
        _all_cells.add(self)

    @property
    def usable(self) -> bool:
        """False once it has closed or its loop has, and in a forked child, where it is still the parent's."""
        return self._process == os.getpid() and not (self.closed.done() or (self.loop and self.loop.is_closed()))

    @property
    def needs(self) -> tuple["Cell", ...]:
        """Those that it is built from."""
        return self._run.cells

    @property
    def is_blocked(self) -> bool:
        """True while it is built on a thread, which nothing can stop."""
        return self.usable and not self.built.done() and (self.loop is None or self._run.thread is not None)

    def value_sync(self) -> Any:
        """Build it, or wait for whoever does. An async one must not be waited for on its own loop."""
        if self._is_first_to_ask():
            if self.loop is None:
                self._build_sync()
            else:
                self.loop.call_soon_threadsafe(self._start_task)
        return self.built.result().unwrap()

    async def value(self, *, blocking: bool = False) -> Any:
        """`value_sync`, from an event loop. With `blocking`, a sync value is built on a thread."""
        if self._is_first_to_ask():
            if self.loop is asyncio.get_running_loop():
                self._start_task()
            elif self.loop is not None:
                self.loop.call_soon_threadsafe(self._start_task)
            elif blocking:
                place = Place(self._context.get(current_share), "threads_per_identity")
                submit(self._build_sync, place=place).give_up()  # It is nobody's write, so exit need not wait.
            else:
                self._build_sync()
        return (await wait_for(self.built)).unwrap()

    def _is_first_to_ask(self) -> bool:
        with lock:
            is_first, self._has_started = not self._has_started, True
        return is_first

    def _build_sync(self) -> None:
        outcome = self._context.run(capture, self._build, self._run, self._context[current_scope], (), {})
        self._context.run(self._forget_first_caller)
        if outcome.error is not None:
            self._context.run(capture, self._run.close, outcome.error)
            self._end(None)
        self.built.set_result(outcome)

    def _forget_first_caller(self) -> None:
        self.reads.finish()
        self._run.rest()
        being_built.set((self,))  # The values that waited for this one may close long before it does.

    def _start_task(self) -> None:
        # The value gets a task of its own for two reasons. If the first caller is cancelled, the others must not fail.
        # And some resources, such as task groups, have to be closed by the task that opened them.
        self._task = asyncio.get_running_loop().create_task(self._build_and_hold(), context=self._context)
        # By default the callback would keep the first caller's context alive for as long as the value.
        self._task.add_done_callback(self._end_if_never_started, context=Context())

    async def _build_and_hold(self) -> None:
        failure = None
        try:
            value = await self._build(self._run, current_scope.get(), (), {})
            self._forget_first_caller()
            self.built.set_result(Outcome(value))
        except BaseException as error:
            failure = error
        else:
            if not (self._run.has_open_loaders or self._run.thread):
                self._task = None
                return
            await self._wait_until_cancelled()
        try:
            await self._run.close_async(failure)
        except BaseException as error:
            self._end(None if failure else error)
        else:
            self._end(None)
        if failure is not None:
            self.built.set_result(Outcome(error=failure))

    async def _wait_until_cancelled(self) -> None:
        """`close` cancels the task, and so does the end of its event loop."""
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            # A task group inside the loader would otherwise see the task as still cancelled, and abort its clean-up.
            while self._task is not None and self._task.uncancel():
                pass

    def _end_if_never_started(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._end(None)
            self.built.set_result(Outcome(error=asyncio.CancelledError()))

    def release(self) -> None:
        """One of its `users` has finished with the value."""
        with lock:
            self.users -= 1
        self._close_if_unwanted()

    def retire(self) -> Future[Outcome[None]]:
        """Close the value once the calls that are using it have ended. Its keeper must give it to no more."""
        self._retired = True
        self._close_if_unwanted()
        return self.closed

    def _close_if_unwanted(self) -> None:
        if self._retired and not self.users and not self._closing:
            self.close().add_done_callback(_report_failure)

    def close(self) -> Future[Outcome[None]]:
        """Start the clean-up, from any thread. It runs once, however many ask."""
        with lock:
            is_first, self._closing = not self._closing, True
        if not self.usable or (self.loop is not None and self._task is None and self.built.done()):
            self._end(None)
        elif is_first and self.loop is None:
            self.built.add_done_callback(self._close_sync)
        elif is_first and self.loop is not None:
            self.loop.call_soon_threadsafe(self._close_async)
        return self.closed

    def _close_sync(self, _: object) -> None:
        if not self.closed.done():
            self._end(self._context.run(capture, self._run.close, None).error)

    def _close_async(self) -> None:
        if self._task is None:
            self._end(None)
        elif not self._run.closing:
            self._task.cancel()

    def _end(self, error: BaseException | None) -> None:
        with suppress(InvalidStateError):  # A failed build ends the cell, and may do so just as it is closed.
            self.closed.set_result(Outcome(error=error))


def _report_failure(closed: Future[Outcome[None]]) -> None:
    if (error := closed.result().error) is not None:
        # Only its type: its text may hold a secret.
        logger.error("a long-lived value that was replaced or evicted failed to close, with %s", type(error).__name__)


@after_fork
def _leave_values_to_the_parent() -> None:
    """A child must never clean up its parent's values, with which it shares sockets and temporary files."""
    if inherited := list(_all_cells):
        keep_for_ever(inherited)
