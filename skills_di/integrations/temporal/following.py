"""Following a turn from a client that has no database: workers read its rows, and send its events a batch at a time.

A read never waits, so followers hold none of a worker's slots. The client asks again when the turn's workflow moves.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, get_args

from pydantic import TypeAdapter
from temporalio.client import WorkflowExecutionDescription

from skills_di.agent.hosting import Output, StoredConversation, TurnReader, error_of, interruption
from skills_di.errors import LimitExceeded, SkillsError
from skills_di.events import Event, TurnEnded
from skills_di.integrations.temporal.failures import described
from skills_di.integrations.temporal.wire import PAYLOAD_BYTES, Bookmark, Payload, Report, size

_ADAPTERS: dict[str, TypeAdapter[Any]] = {kind.__name__: TypeAdapter(kind) for kind in get_args(Event)}
_QUICKEST_LOOK, _SLOWEST_LOOK = 0.05, 0.4
"""Seconds between two looks at the turn's workflow."""
_LONGEST_PAUSE = 5.0
"""Seconds between two reads while the workflow stands still: a nested agent commits rows within one step."""
_PAUSE_WITHOUT_WORKFLOW = 0.5
"""For a turn that a plain `Session` runs on the same store."""


async def read_batch(conversation: StoredConversation, place: Bookmark | None, *, has_workflow: bool) -> Report:
    """On a worker: the events after `place`, or with none the first ones of the latest turn."""
    if place is not None and (place.epoch != conversation.epoch or not conversation.journal.messages):
        return Report(failure=described(interruption("the session went on without it, or was deleted")))
    reader = TurnReader(conversation, start=None if place is None else place.start)
    place = place or Bookmark(epoch=conversation.epoch, start=reader.start, seen=0, is_typed=conversation.journal.typed)
    events, failure = await reader.read(), None
    # While its workflow runs, a turn that has lost its worker is not lost: another worker takes it up.
    if reader.has_ended or (not has_workflow and await reader.is_at_rest()):
        try:
            events += reader.ending()
        except SkillsError as error:
            failure = described(error)
    batch = _first_that_fit(events[place.seen :])
    place = replace(place, seen=place.seen + len(batch))
    return Report(events=batch, place=place, failure=failure if place.seen >= len(events) else None)


def _first_that_fit(events: Iterable[Event]) -> list[Payload]:
    batch: list[Payload] = []
    room = PAYLOAD_BYTES
    for event in events:
        packed = {"kind": type(event).__name__, "fields": asdict(event)}
        room -= size(packed)
        if room >= 0:
            batch.append(packed)
        elif batch:
            break
        else:
            raise LimitExceeded(
                f"an event takes {size(packed):,} bytes as JSON, and at most {PAYLOAD_BYTES:,} can pass through "
                "Temporal. Nothing is lost: use agent.session(id).follow() on the same store."
            )
    return batch


class Follower:
    """In a client.

    Args:
        look: Describes the session's workflow, if one is running.
        read: Has a worker run `read_batch`, given the place and whether a workflow is running.
    """

    def __init__(
        self,
        look: Callable[[], Awaitable[WorkflowExecutionDescription | None]],
        read: Callable[[Bookmark | None, bool], Awaitable[Report]],
    ) -> None:
        self._look, self._read = look, read
        self._report = Report()
        self._stage: tuple[str, int] | None = None
        """Where the workflow stood just before the last read."""

    @property
    def is_typed(self) -> bool:
        return self._report.place is not None and self._report.place.is_typed

    async def fetch(self) -> None:
        self._stage = await self._current_stage()
        self._report = await self._read(self._report.place, self._stage is not None)

    async def events(self, output: Output | None) -> AsyncIterator[Event]:
        """After a first `fetch`."""
        while True:
            for packed in self._report.events or ():
                if (adapter := _ADAPTERS.get(packed["kind"])) is None:  # The worker runs a later release.
                    continue
                event = adapter.validate_python(packed["fields"])
                if isinstance(event, TurnEnded):
                    yield event if output is None or event.pending else replace(event, output=output.read(event.output))
                    return
                yield event
            if self._report.failure is not None:
                raise error_of(asdict(self._report.failure))
            await self._wait_for_more()
            await self.fetch()

    async def _wait_for_more(self) -> None:
        if self._stage is None:
            await asyncio.sleep(_PAUSE_WITHOUT_WORKFLOW)
            return
        delay, deadline = _QUICKEST_LOOK, time.monotonic() + _LONGEST_PAUSE
        while time.monotonic() < deadline and await self._current_stage() == self._stage:
            await asyncio.sleep(delay)
            delay = min(delay * 2, _SLOWEST_LOOK)

    async def _current_stage(self) -> tuple[str, int] | None:
        workflow = await self._look()
        return None if workflow is None else (workflow.run_id, workflow.history_length)
