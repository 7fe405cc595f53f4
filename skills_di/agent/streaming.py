"""Running a turn in a task of its own, for a consumer who may leave at any time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from skills_di.agent.state.feed import Feed
from skills_di.agent.state.running import interruption
from skills_di.errors import SkillsError, TurnInterrupted, UsageError
from skills_di.events import Event
from skills_di.injection.running.threads import finish
from skills_di.tools.audit.logs import logger

Work = Callable[[Feed, Callable[[], None]], Awaitable[None]]
"""Runs a turn. It gets the feed for its events, and a function to call when the turn has begun."""

_started: set[asyncio.Task[None]] = set()
"""An event loop keeps only weak references to its tasks."""


class _TurnTask:
    def __init__(self, work: Work) -> None:
        self.feed = feed = Feed()
        self._begun = begun = asyncio.get_running_loop().create_future()
        self.task = asyncio.ensure_future(work(feed, lambda: begun.set_result(None)))
        self.task.add_done_callback(lambda task: feed.end(interruption(None) if task.cancelled() else task.exception()))

    @property
    def has_begun(self) -> bool:
        return self._begun.done()

    async def begin(self) -> None:
        """Wait for it to begin, or raise what kept it from that."""
        waited: list[asyncio.Future[Any]] = [self._begun, self.task]
        await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
        if not self.has_begun:
            self.task.result()


@asynccontextmanager
async def streamed(work: Work) -> AsyncIterator[AsyncIterator[Event]]:
    """The turn belongs to the block, and stops when that is left."""
    turn = _TurnTask(work)

    async def events() -> AsyncIterator[Event]:
        try:
            async for event in turn.feed.read(turn.feed.first):
                yield event
        except TurnInterrupted:
            if turn.task.cancelled():
                raise UsageError(
                    "the turn was stopped. Read a stream's events inside its `async with` block."
                ) from None
            raise

    try:
        await turn.begin()
        yield events()
    finally:
        if not turn.task.done():
            turn.task.cancel()
            await finish(turn.task)


async def started(work: Work, session_id: str | None) -> Feed:
    """The turn goes on even if this is cancelled."""
    turn = _TurnTask(work)

    def ended(task: asyncio.Task[None]) -> None:
        _started.discard(task)
        error = None if task.cancelled() or not turn.has_begun else task.exception()
        if isinstance(error, SkillsError) and not isinstance(error, TurnInterrupted):
            logger.warning("a turn of session %r failed: %s: %s", session_id, type(error).__name__, error)
        elif error is not None and not isinstance(error, SkillsError):
            logger.error("a turn of session %r failed", session_id, exc_info=error)

    _started.add(turn.task)
    turn.task.add_done_callback(ended)
    await turn.begin()
    return turn.feed
