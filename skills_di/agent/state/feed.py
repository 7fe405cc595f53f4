"""`Feed`: the events of one turn, kept once for any number of readers."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from skills_di.events import Event, ToolProgress
from skills_di.injection.running.threads import lock

KEPT_REPORTS = 256
"""A tool may report its progress without end, so a reader who falls behind by more than this misses the oldest."""


class Feed:
    """A reader holds only its place, so a slow one costs no memory and never holds the turn up.

    Events are added on the turn's event loop, and may be read on any.
    """

    __slots__ = ("_error", "_events", "_has_ended", "_reported", "_reports", "_waiting", "first")

    def __init__(self) -> None:
        self.first = 0
        """How many of its events had happened before the turn was resumed."""
        self._events: list[Event] = []
        self._reports: deque[tuple[int, ToolProgress]] = deque(maxlen=KEPT_REPORTS)
        """Each with the number of other events before it."""
        self._reported = 0
        self._has_ended = False
        self._error: BaseException | None = None
        self._waiting: list[asyncio.Future[None]] = []

    def add(self, event: Event) -> None:
        if type(event) is ToolProgress:
            with lock:
                self._reports.append((len(self._events), event))
                self._reported += 1
        else:
            self._events.append(event)
        if self._waiting:
            self._wake()

    def recall(self, earlier: list[Event]) -> None:
        self._events[:0] = earlier
        self.first = len(earlier)

    def end(self, error: BaseException | None = None) -> None:
        self._has_ended, self._error = True, error
        self._wake()

    async def read(self, start: int = 0) -> AsyncIterator[Event]:
        events, index, reported = self._events, start, 0
        while True:
            has_ended = self._has_ended
            if reported < self._reported:
                with lock:
                    reported = max(reported, self._reported - len(self._reports))
                    before, report = self._reports[reported - self._reported]
                if before <= index:
                    reported += 1
                    yield report
                    continue
            if index < len(events):
                index += 1
                yield events[index - 1]
            elif not has_ended:
                await self._wait(index, reported)
            elif self._error is not None:
                raise self._error
            else:
                return

    async def _wait(self, index: int, reported: int) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        try:
            # Another thread may have added something just before it could see this reader waiting.
            if index == len(self._events) and reported == self._reported and not self._has_ended:
                await waiter
        finally:
            with suppress(ValueError):
                self._waiting.remove(waiter)

    def _wake(self) -> None:
        here = asyncio.get_running_loop()
        while self._waiting:
            with suppress(IndexError, RuntimeError):  # Its reader has just left, or its event loop has closed.
                waiter = self._waiting.pop()
                if waiter.get_loop() is here:
                    _resolve(waiter)
                else:
                    waiter.get_loop().call_soon_threadsafe(_resolve, waiter)


def _resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
