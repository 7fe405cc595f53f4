"""`Run`: one run of a plan, and the generator loaders that it has open."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from skills_di.injection.plans.injector import Plan
from skills_di.injection.running.shares import Place, current_share, one_level_deeper
from skills_di.injection.running.threads import lock
from skills_di.injection.running.workers import PinnedThread
from skills_di.injection.state import Scope


class Run:
    """One run of a plan.

    Loaders close in reverse order. Each sees the call's error, or a later loader's if its clean-up failed. One that
    swallows the error does not make the call a success.
    """

    # Most runs never set these, and a run is made for many a plain call.
    thread: PinnedThread | None = None
    cells: tuple[Any, ...] = ()
    """The `Cell` of each long-lived value that it has asked for."""
    drain_seconds: float = 0
    """If it is cancelled but runs on: how long closing and exit wait for it."""
    _listeners: tuple[Callable[[], object], ...] = ()
    _place: Place | None = None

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

    @property
    def has_open_loaders(self) -> bool:
        return bool(self._open)

    def stop(self, error: BaseException) -> None:
        self.stopped = error
        for listener in self._listeners:
            listener()

    def check(self) -> None:
        if self.stopped is not None:
            raise self.stopped

    @contextmanager
    def telling(self, listener: Callable[[], object]) -> Iterator[None]:
        """Call the listener, which must not block, if the run is stopped inside the block. Raises if it has been."""
        with lock:
            self._listeners += (listener,)
        try:
            self.check()
            yield
        finally:
            with lock:
                self._listeners = tuple(each for each in self._listeners if each is not listener)

    def note_use(self, cell: object) -> None:
        """The value must stay open while this run goes on, and so must the call on whose thread it is."""
        if cell not in self.cells:
            self.cells += (cell,)
        if (share := current_share.get()) and share.run is not None and cell not in share.run.cells:
            share.run.cells += (cell,)

    def call_on_worker(self, plan: Plan, scope: Scope, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """`call`, on a thread that has a place in the context's share."""
        share = current_share.get()
        current_share.set(share and share.deeper(self))
        try:
            return self.call(plan, scope, args, kwargs)
        finally:
            current_share.set(share)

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
        self.began = True  # Before the check, so that whoever stops the run and then reads False can rely on that.
        if self.stopped is not None:
            self.began = False
            raise self.stopped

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
        thread = self.thread or await self._pin()
        return await thread.run(function, deserts=self._lasting and not self.closing)

    async def _pin(self) -> PinnedThread:
        place = self._place = Place(current_share.get(), "threads_per_identity")
        was_beginning, self.began = self.began, False  # A sync body may be the first step that needs a thread.
        await place.take()
        try:
            if was_beginning:
                self.begin()
            self.thread = PinnedThread(lasting=self._lasting)
        except BaseException:
            place.leave()
            raise
        self.thread.job.add_done_callback(lambda _: place.leave())
        self.enter(one_level_deeper(self))
        return self.thread

    def rest(self) -> None:
        """Its loaders are done, and stay open for long. Its thread is idle until they close, so it needs no place."""
        if self._place is not None:
            self._place.leave()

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
                elif where == "thread" or (self.thread and self.thread.is_deserted):
                    await self.block(partial(manager.__exit__, *_details(error)))
                else:
                    manager.__exit__(*_details(error))
            except BaseException as failure:
                error = failure
        if self.thread is not None:
            self.thread.release()
        if error is not None:
            raise error


def _details(error: BaseException | None) -> tuple[Any, Any, Any]:
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)
