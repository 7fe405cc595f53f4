"""`Run`: one run of a plan, and the generator loaders that it has open."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from skills_di.injection.plans.injector import Plan
from skills_di.injection.running.threads import PinnedThread
from skills_di.injection.state import Scope


class Run:
    """One run of a plan.

    Loaders close in reverse order. Each sees the call's error, or a later loader's if its clean-up failed. One that
    swallows the error does not make the call a success.
    """

    __slots__ = ("_lasting", "_open", "_thread", "began", "closing", "has_returned", "loop", "stopped")

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None, *, lasting: bool = False) -> None:
        self._lasting = lasting
        self.loop = loop
        """For a run on a worker thread: the event loop on which async long-lived values are built."""
        self.stopped: BaseException | None = None
        """The timeout or cancellation that ended the call for its caller."""
        self.began = False
        """True once a tool's loaders are done and its body has been called."""
        self.has_returned = False
        """True if the function returned. Any error after that is one of the clean-up."""
        self.closing = False
        self._open: list[tuple[Any, str]] = []
        self._thread: PinnedThread | None = None

    @property
    def has_open_loaders(self) -> bool:
        return bool(self._open)

    @property
    def on_thread(self) -> bool:
        return self._thread is not None

    def call(self, plan: Plan, scope: Scope, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        try:
            result = plan.function(self, scope, args, kwargs)
        except BaseException as error:
            self.close(error)
        self.close(None)
        return result

    async def call_async(self, plan: Plan, scope: Scope, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        try:
            result = await plan.function(self, scope, args, kwargs)
        except BaseException as error:
            await self.close_async(error)
        await self.close_async(None)
        return result

    def begin(self) -> None:
        """A plan calls this just before a tool's body, which must not start if its caller has given up."""
        if self.stopped is not None:
            raise self.stopped
        self.began = True

    def enter(self, generator: Any, where: str = "inline") -> Any:
        if isinstance(generator, Generator):
            manager: Any = contextmanager(lambda: generator)()
        elif isinstance(generator, AbstractContextManager):
            manager = generator
        else:
            return generator  # A wrapper has run the generator itself, say into a list.
        value = manager.__enter__()
        self._open.append((manager, where))
        return value

    async def enter_async(self, generator: Any) -> Any:
        if isinstance(generator, AsyncGenerator):
            manager: Any = asynccontextmanager(lambda: generator)()
        elif isinstance(generator, AbstractAsyncContextManager):
            manager = generator
        else:
            return generator
        value = await manager.__aenter__()
        self._open.append((manager, "async"))
        return value

    async def block(self, function: Callable[[], Any]) -> Any:
        self._thread = self._thread or PinnedThread(lasting=self._lasting)
        return await self._thread.run(function)

    def close(self, error: BaseException | None) -> None:
        """Clean up, then raise the call's error if it has one."""
        self.closing, self.has_returned = True, error is None
        error = self.stopped or error
        while self._open:
            try:
                self._open.pop()[0].__exit__(*_details(error))
            except BaseException as failure:
                error = failure
        if error is not None:
            raise error

    async def close_async(self, error: BaseException | None) -> None:
        """`close`, for a run that may have async loaders or a thread."""
        self.closing, self.has_returned = True, error is None
        error = self.stopped or error
        while self._open:
            manager, where = self._open.pop()
            try:
                if where == "async":
                    await manager.__aexit__(*_details(error))
                elif where == "thread":
                    await self.block(partial(manager.__exit__, *_details(error)))
                else:
                    manager.__exit__(*_details(error))
            except BaseException as failure:
                error = failure
        if self._thread is not None:
            self._thread.release()
        if error is not None:
            raise error


def _details(error: BaseException | None) -> tuple[Any, Any, Any]:
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)
