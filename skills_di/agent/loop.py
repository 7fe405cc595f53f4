"""The one loop. Blocking, streamed, resumed and durable turns all run it.

Two tasks take turns until neither is woken. *Chat* is woken when the last message awaits a reply, and *tools* when a
call has no result. The next step follows from the rows alone, and every effect (the model, tools, the store, the clock,
ids) is behind `TurnIO`. So the loop is deterministic, and can start from any rows that were ever committed.
"""

import asyncio
import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from skills_di.errors import LimitExceeded


class Status(enum.StrEnum):
    NEW = "new"
    ASKED = "asked"
    APPROVED = "approved"
    STARTED = "started"
    DONE = "done"


@dataclass(slots=True)
class OpenCall:
    """A call with no result yet."""

    id: str
    status: Status
    exclusive: bool
    """It waits for the calls before it, and holds those after it."""
    writes: bool


@dataclass(slots=True)
class Progress:
    """What the rows say of the turn. It holds no content, so it stays small however long the session is."""

    calls: Sequence[OpenCall]
    awaits_reply: bool
    steps: int
    """The model's replies in this turn so far."""
    has_outcomes: bool = False
    """Reviews have been decided, so the next chat makes their calls again and asks no model."""


class TurnIO(Protocol):
    async def progress(self) -> Progress: ...

    async def chat(self) -> None:
        """Make one model request, and commit the reply."""

    async def call(self, call_id: str, *, run: bool) -> Status:
        """Take a call as far as it can go, and commit that. Without `run`, go no further than asking for approval."""


async def run_turn(io: TurnIO, max_steps: int) -> bool:
    """Run until nothing changes. True if the model has answered, and False if a call waits for a decision."""
    while True:
        progress = await io.progress()
        if progress.calls:
            if not await _run_calls(io, progress.calls):
                return False
        elif not progress.awaits_reply:
            return True
        elif progress.steps >= max_steps and not progress.has_outcomes:
            raise LimitExceeded(f"the model made {max_steps} requests without answering. See max_steps=.")
        else:
            await io.chat()


async def _run_calls(io: TurnIO, calls: Sequence[OpenCall]) -> bool:
    """True if every call now has its result."""
    if len(calls) == 1:
        return await io.call(calls[0].id, run=True) is Status.DONE
    waiting = False
    for group in _groups(calls):
        statuses = await _together(io, group, run=not waiting)
        waiting = waiting or any(status is not Status.DONE for status in statuses)
        # Calls behind one that waits are only looked at, so that a person decides on a whole reply at once. That ends
        # at a write which has not run, since it may change what the calls after it would be given.
        if any(call.writes and status is Status.NEW for call, status in zip(group, statuses, strict=True)):
            break
    return not waiting


def _groups(calls: Sequence[OpenCall]) -> Iterator[list[OpenCall]]:
    group: list[OpenCall] = []
    for call in calls:
        if group and (call.exclusive or group[-1].exclusive):
            yield group
            group = []
        group.append(call)
    yield group


async def _together(io: TurnIO, group: list[OpenCall], *, run: bool) -> list[Status]:
    if len(group) == 1:
        return [await io.call(group[0].id, run=run)]
    # Every call ends before any failure is raised, so that no sibling's result is lost.
    outcomes = await asyncio.gather(*(io.call(call.id, run=run) for call in group), return_exceptions=True)
    statuses = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        statuses.append(outcome)
    return statuses
