"""A session's rows as a person sees them: each question, with the events of all that answered it."""

from dataclasses import dataclass, field
from typing import TypeAlias

from skills_di.agent.following import error_of
from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.running import interruption
from skills_di.agent.state.transcript import is_question
from skills_di.agent.turns.narration import SUBJECTS, Narrator
from skills_di.agent.turns.reviews import DECIDED
from skills_di.errors import TurnInterrupted
from skills_di.events import Event, TurnEnded
from skills_di.files import FileReference, mention
from skills_di.messages import Message, ToolCall, Usage
from skills_di.records import Row

Part: TypeAlias = str | FileReference
BETWEEN_TURNS = TurnEnded(output=None, pending=(), usage=Usage())
_SUBJECTS = (*SUBJECTS, "progress", rows.FAILURE, rows.LABEL)


@dataclass(slots=True)
class Exchange:
    """One turn, with any that followed it only to tell the outcome of a review."""

    id: str
    """The question's."""
    reply_id: str
    question: list[Part] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """Text, calls, results and handoffs, with a `TurnEnded` between two turns."""
    last_turn: int = 0
    """The index of the first event of its last turn."""
    asked: set[str] = field(default_factory=set)
    """The calls about which the user has been asked."""
    pending: list[ToolCall] = field(default_factory=list)
    error: Exception | None = None
    """What it ended with."""
    is_running: bool = False

    def begin_turn(self) -> None:
        self.events.append(BETWEEN_TURNS)
        self.last_turn, self.error = len(self.events), None


def unlabelled_id(position: int) -> str:
    """For a question that no front end asked. A position is never used twice, even after a rewind."""
    return f"skills-di-row-{position}"


async def read_exchanges(conversation: AgentConversation, start: int = 0) -> list[Exchange]:
    """Those whose rows are at `start` or later. They say nothing yet of what is pending or running."""
    transcript, narrator, exchanges = conversation.journal.transcript, Narrator(), list[Exchange]()
    found = dict(await conversation.search(_SUBJECTS, start))
    for position, row in found.items():
        if transcript.is_dropped(position):
            continue
        if row.subject == "messages" and is_question(row.data):
            if (after := found.get(position + 1)) is not None and after.subject == rows.LABEL:
                exchanges.append(Exchange(after.data["name"], after.data["reply"], _parts_of(row.data)))
            elif exchanges and row.data["content"] == DECIDED:
                exchanges[-1].begin_turn()
            else:
                exchanges.append(Exchange(unlabelled_id(position), f"reply-{position}", _parts_of(row.data)))
        elif exchanges:
            exchanges[-1].events += narrator.tell([row], with_text=True)
            _note(row, exchanges[-1])
    return exchanges


def _note(row: Row, exchange: Exchange) -> None:
    if row.subject == rows.FAILURE:
        exchange.error = error_of(row.data) if row.data["error"] else None
    while row.subject == rows.INNER:
        _, row = rows.unwrapped(row.data)
    if row.subject == "progress" and row.data["event"] == "asked":
        exchange.asked.add(row.data["call"])


async def latest_exchange(conversation: AgentConversation) -> Exchange | None:
    """It reads only that exchange's rows."""
    while True:
        transcript = conversation.journal.transcript
        for index in sorted(transcript.places, reverse=True):
            message = transcript.messages[index - transcript.skipped]
            if is_question(message) and message["content"] != DECIDED:
                return last_of(await read_exchanges(conversation, transcript.places[index]))
        if not transcript.skipped:
            return last_of(await read_exchanges(conversation))
        await conversation.load_earlier()


def last_of(exchanges: list[Exchange]) -> Exchange | None:
    return exchanges[-1] if exchanges else None


def _parts_of(question: Message) -> list[Part]:
    """The text and files that were sent. The stored text has a line in the place of each file."""
    text, parts = question.get("content") or "", list[Part]()
    if isinstance(text, list):  # A history that was imported may have these.
        text = "\n".join(str(part.get("text", "")) for part in text if isinstance(part, dict))
    for reference in question.get("files", ()):
        before, found, after = text.partition(mention(reference))
        if found:
            parts.append(before.removesuffix("\n"))
            text = after.removeprefix("\n")
        parts.append(reference)
    return [part for part in (*parts, text) if part]


def was_cancelled(error: BaseException) -> bool:
    """True if someone stopped the turn, and False if it failed or lost its process."""
    return isinstance(error, TurnInterrupted) and str(error) == str(interruption(None))
