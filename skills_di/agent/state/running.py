"""The turns that an agent is running in this process, and stopping them from outside."""

import asyncio
import os
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from skills_di.agent.state.feed import Feed
from skills_di.errors import TurnInterrupted
from skills_di.injection.running.threads import lock, wait_for

CANCELLED = "it was cancelled"
CLEAN_UP_SECONDS = 5.0
"""How long whoever stops a turn waits for it to end."""


class RunningTurn:
    """A `with` block around a turn. If the turn is interrupted, the block raises `TurnInterrupted`."""

    __slots__ = ("_cancellations", "_ended", "_registry", "_task", "feed", "has_ended", "pid", "position", "reason")

    def __init__(self, registry: set["RunningTurn"]) -> None:
        self.feed: Feed | None = None
        """Its events, if they are kept."""
        self.position: int | None = None
        """Where the journal stood when it ended."""
        self.reason: str | None = None
        """Why it was interrupted."""
        self.has_ended = False
        self.pid = os.getpid()
        self._registry = registry
        self._task = asyncio.current_task()
        self._cancellations = self._task.cancelling() if self._task else 0
        self._ended: Future[None] | None = None

    def __enter__(self) -> Self:
        self._registry.add(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        task, self._task = self._task, None
        self._registry.discard(self)
        with lock:
            self.has_ended = True
        if self._ended is not None:
            self._ended.set_result(None)
        is_only_ours = self.reason is not None and task is not None and task.uncancel() <= self._cancellations
        if is_only_ours and isinstance(error, asyncio.CancelledError):
            raise interruption(self.reason) from None

    def cancel(self, reason: str = CANCELLED) -> None:
        """From any thread."""
        if (task := self._task) is not None:
            with suppress(RuntimeError):  # Its event loop has closed.
                task.get_loop().call_soon_threadsafe(self._cancel, reason)

    def _cancel(self, reason: str) -> None:
        if self._task is not None and self.reason is None:
            self.reason = reason
            self._task.cancel()

    async def wait(self) -> None:
        with lock:
            if (task := self._task) is None or self.has_ended or not task.get_loop().is_running():
                return
            ended = self._ended = self._ended or Future()
        await wait_for(ended)


def interruption(reason: str | None) -> TurnInterrupted:
    return TurnInterrupted(
        f"the turn was interrupted: {reason or CANCELLED}. The session can go on, with resume() or answer(text)."
    )


async def drain(registry: set[RunningTurn], seconds: float, spared: Collection[RunningTurn | None]) -> None:
    """Give the turns some time to end, and then interrupt them. So does a cancellation."""

    def remaining() -> list[RunningTurn]:
        return [turn for turn in tuple(registry) if turn.pid == os.getpid() and turn not in spared]

    try:
        await wait_for_all(remaining(), seconds)
    finally:
        for turn in (late := remaining()):
            turn.cancel("its agent was closed")
    await wait_for_all(late, CLEAN_UP_SECONDS)


async def wait_for_all(turns: list[RunningTurn], seconds: float) -> None:
    if turns:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for turn in turns:
                    await turn.wait()
