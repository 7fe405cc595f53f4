"""`Writes`: one session's writes to its store, in order, each of which outlasts its caller's cancellation."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any, TypeVar

from skills_di.errors import StoreError
from skills_di.injection.running.threads import finish

T = TypeVar("T")
GRACE_SECONDS = 1.0
"""How long in all a turn still waits for its writes, once it is cancelled or the store has failed it."""


class Writes:
    """A write that is not waited for goes on in the background, and the session's later writes wait for it.

    Args:
        under_way: Where the agent finds its writes, when it closes.
    """

    __slots__ = ("_cancellations", "_grace", "_last", "_turn", "_under_way")

    def __init__(self, under_way: set[asyncio.Task[Any]]) -> None:
        self._under_way = under_way
        self._last: asyncio.Task[Any] | None = None
        self._grace: float | None = None
        self._turn: int | None = None
        self._cancellations = 0

    @property
    def are_under_way(self) -> bool:
        return self._last is not None and not self._last.done()

    def begin_turn(self) -> None:
        # A turn may be run by the clean-up of a task that was cancelled earlier.
        task = asyncio.current_task()
        self._grace, self._turn, self._cancellations = None, id(task), task.cancelling() if task else 0

    async def run(self, write: Callable[[], Awaitable[T]]) -> T:
        task = asyncio.create_task(self._after(self._last, write), context=Context())
        self._last = task
        self._under_way.add(task)
        task.add_done_callback(self._ended)
        if self._grace is None and not self._is_cancelled():
            try:
                return await asyncio.shield(task)
            except StoreError:
                self._grace = GRACE_SECONDS
                raise
            except asyncio.CancelledError:
                await self._wait_briefly(task)
                raise
        await self._wait_briefly(task)
        if task.done():
            return task.result()
        if self._is_cancelled():
            raise asyncio.CancelledError
        raise StoreError("the store has failed during this turn, and has not answered since.")

    async def _after(self, earlier: asyncio.Task[Any] | None, write: Callable[[], Awaitable[T]]) -> T:
        if earlier is not None and not earlier.done() and earlier.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([earlier])
        return await write()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._under_way.discard(task)
        if self._last is task:
            self._last = None
        if not task.cancelled():
            task.exception()  # Or asyncio would print a failure that nobody waited for.

    def _is_cancelled(self) -> bool:
        task = asyncio.current_task()
        return task is not None and task.cancelling() > (self._cancellations if id(task) == self._turn else 0)

    async def _wait_briefly(self, task: asyncio.Task[Any]) -> None:
        grace, began = GRACE_SECONDS if self._grace is None else self._grace, time.monotonic()
        self._grace = grace
        try:
            await finish(task, grace)
        finally:
            self._grace = max(0.0, grace - (time.monotonic() - began))
