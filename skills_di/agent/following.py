"""Following a turn through its rows, and stopping it, from any process."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any

from skills_di import errors
from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.journal import Journal
from skills_di.agent.state.running import CLEAN_UP_SECONDS, RunningTurn, interruption
from skills_di.agent.state.transcript import is_question
from skills_di.agent.turns.narration import SUBJECTS, Narrator
from skills_di.agent.turns.outputs import Output
from skills_di.errors import ModelError, SkillsError, UsageError
from skills_di.events import ApprovalRequested, Event, TurnEnded
from skills_di.messages import Message, ToolCall, Usage

QUICKEST_POLL, SLOWEST_POLL = 0.05, 0.4
"""In seconds. A reader looks less often while nothing happens."""


def follow(conversation: AgentConversation, output: Output | None) -> AsyncIterator[Event]:
    """The latest turn of a conversation that is up to date. If it streams in this process, its own events are read."""
    latest, journal = conversation.latest, conversation.journal
    if latest is not None and latest.feed is not None and _is_current(latest, journal):
        return latest.feed.read()
    return _poll(TurnReader(conversation, output))


def _is_current(turn: RunningTurn, journal: Journal) -> bool:
    """If the store never learnt how it ended, another process can resume it without adding a row."""
    is_settled = journal.is_over or journal.failure is not None or bool(journal.pending())
    return turn.position is None or (turn.position == journal.position and is_settled)


async def _poll(reader: "TurnReader") -> AsyncIterator[Event]:
    delay = QUICKEST_POLL
    while True:
        before = reader.position
        for event in await reader.read():
            yield event
        if reader.has_ended:
            break
        if reader.position != before:
            delay = QUICKEST_POLL
        elif await reader.is_at_rest():
            break
        else:
            delay = min(delay * 2, SLOWEST_POLL)
        await asyncio.sleep(delay)
        await reader.conversation.refresh()
    for event in reader.ending():
        yield event


async def stop_elsewhere(conversation: AgentConversation) -> bool:
    """Ask another process to stop its turn, and wait a while for that. False if none is running one."""
    turn, deadline = conversation.journal.turns, time.monotonic() + CLEAN_UP_SECONDS
    if not await conversation.ask_to_stop():
        return False
    while conversation.journal.turns == turn and time.monotonic() < deadline and await conversation.is_running():
        await asyncio.sleep(QUICKEST_POLL)
        await conversation.refresh()
    return True


class TurnReader:
    """Reads one turn, even if another has begun since: the latest, or the one whose question is the row at `start`."""

    def __init__(self, conversation: AgentConversation, output: Output | None = None, start: int | None = None) -> None:
        self.conversation, self._output = conversation, output
        journal = conversation.journal
        if not journal.messages:
            raise UsageError("this session has no turn to follow. Begin one with start(text).")
        self._transcript = journal.transcript
        self.start = self.position = journal.transcript.places.get(journal.turn_start, 0) if start is None else start
        self._narrator = Narrator()
        self._last: Message = journal.messages[-1]
        self._failure: dict[str, Any] | None = None
        self._is_superseded = self._is_gone = False
        self._pending: list[ToolCall] = []
        self._usage = journal.usage

    @property
    def _is_answered(self) -> bool:
        return self._last["role"] == "assistant" and not self._last.get("tool_calls")

    @property
    def has_ended(self) -> bool:
        """False also for a turn that is paused or lost, which the rows cannot tell from one that is running."""
        return self._is_superseded or self._is_answered or self._failure is not None

    async def is_at_rest(self) -> bool:
        """True if no process holds the session, and there is nothing more to read."""
        if await self.conversation.is_running():
            return False
        await self.conversation.refresh()  # It may have committed more, and let go, since the last look.
        return self.conversation.journal.position == self.position

    async def read(self) -> list[Event]:
        """The events of the rows that the conversation has come to know since the last `read`."""
        journal, events = self.conversation.journal, list[Event]()
        if journal.transcript is not self._transcript or journal.transcript.is_dropped(self.start):
            self._is_superseded = self._is_gone = True
            return events
        start, self.position = self.position, journal.position
        self._pending, self._usage = copy.deepcopy(journal.pending()), journal.usage
        for position, row in await self.conversation.search((*SUBJECTS, rows.FAILURE), start):
            if self._transcript.is_dropped(position):
                continue
            if row.subject == "messages" and position > self.start and is_question(row.data):
                self._is_superseded = True
                break
            if row.subject == rows.FAILURE:
                self._failure = row.data if row.data["error"] else None
            elif row.subject == "messages" and row.data["role"] != "tool":
                self._last, self._failure = row.data, None
            events += self._narrator.tell([row], with_text=True)
        return events

    def ending(self) -> list[Event]:
        """The last events of a turn that has ended, or that nobody is running. Raises if it did not end well."""
        if self._is_answered and not self._is_gone:
            text = self._last.get("content") or ""
            return last_events(text if self._output is None else self._output.read(text), (), self._usage)
        if self._failure is not None:
            raise error_of(self._failure)
        if self._is_superseded:
            raise interruption("the session went on without it, or was deleted")
        if not self._pending:
            raise interruption("no process is running it")
        return last_events(None, self._pending, self._usage)


def last_events(answer: Any, pending: Iterable[ToolCall], usage: Usage) -> list[Event]:
    pending = tuple(pending)
    return [*map(ApprovalRequested, pending), TurnEnded(output=answer, pending=pending, usage=usage)]


def error_of(failure: dict[str, Any]) -> SkillsError:
    """The error that a stored failure stands for."""
    name, text = failure["error"], failure["message"]
    kind = getattr(errors, name) if name in errors.__all__ else None
    # These two take other arguments than a message.
    if kind is None or kind in (errors.MissingExtra, errors.ApprovalRequired):
        return SkillsError(text or f"the turn failed with {name}. The log of the process that ran it has the details.")
    error: SkillsError = kind(text, failure["status"]) if issubclass(kind, ModelError) else kind(text)
    return error
