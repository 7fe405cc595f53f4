"""`Journal`: the state that follows from a session's rows. It does no I/O, and `rows.replay` feeds it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from skills_di.agent.loop import Status
from skills_di.agent.state.transcript import Transcript, public
from skills_di.messages import Message, ToolCall, Usage
from skills_di.tools.results import Paused, Table

UNSET: Any = object()
"""Stands for a value that a tool set and no store could keep."""
_USAGE_FIELDS = tuple(field.name for field in fields(Usage))
_REMEMBERED_REQUESTS = 32
"""A request is delivered again only while its workflow runs, and a session has one of those at a time."""

Route = tuple[str, ...]
"""The handoff tools that lead from a session's first agent to another. It is empty for the first itself."""


@dataclass(slots=True)
class CallState:
    id: str
    model_id: str
    """The id that the history knows it by."""
    tool: str
    arguments: str
    route: Route = ()
    """To the agent whose model made it."""
    status: Status = Status.NEW
    question: Paused | None = None
    """What was last asked about it."""
    asked_at: str | None = None
    is_approved: bool = False
    review: str | None = None
    """The id of the review that approved it."""
    starts: int = 0
    """How often it has begun to write."""
    result: Message | None = None
    inner: "Journal | None" = None
    """That of the agent which it calls, if that agent may pause."""
    attempt: str | None = None
    """The token of the attempt that last claimed `inner`. Rows under any other are from one that was given up."""

    @property
    def is_paused(self) -> bool:
        """True if a person has been asked about it, or about a call inside it, and that call has not started."""
        if self.status in (Status.ASKED, Status.APPROVED):
            return True
        return self.inner is not None and any(call.is_paused for call in self.inner.open_calls())

    def advance(self, status: Status, question: Paused | None) -> None:
        self.status = status
        self.question = question or self.question
        self.is_approved |= status is Status.APPROVED
        self.starts += status is Status.STARTED


class OpenReview(NamedTuple):
    """A call that went to review, until the model has been told the outcome. All its fields are JSON."""

    id: str
    tool: str
    arguments: dict[str, Any]
    """As they were shown."""
    frozen: dict[str, Any]
    """As they will run."""
    version: str
    why: str
    route: list[str]
    after: int
    """How many messages there were, with the reply that made the call."""
    status: str = "waiting"
    reason: str = ""


class Summary(NamedTuple):
    text: str
    end: int
    """The index of the first message that it does not cover."""


class Journal:
    def __init__(self, tables: dict[str, Table]) -> None:
        self.position = 0
        """How many rows it follows from."""
        self.tables = tables
        self.tables_end = 0
        """The position after the last row of a table that it was fed."""
        self.transcript = Transcript()
        self.messages = self.transcript.messages
        """Those that are loaded, which always include the latest turn's."""
        self.config: dict[str, Any] = {}
        self.listing: list[dict[str, str]] | None = None
        """The tools that were last offered."""
        self.implicits: dict[str, Any] = {}
        """What tools have set, as JSON or `UNSET`, until the conversation takes it over."""
        self.calls: dict[str, CallState] = {}
        """The last reply's calls, by our id, until all have results."""
        self.requests: dict[str, int] = {}
        """For the latest remote requests that were applied, the turn that each was part of."""
        self.reviews: dict[str, OpenReview] = {}
        self.handoffs: list[tuple[int, Route]] = []
        """Each change of agent, with the number of messages before it."""
        self.summary: Summary | None = None
        self.spent = dict.fromkeys(_USAGE_FIELDS, 0)
        """The fields of `usage`. Most turns never ask for that, and a frozen value is slow to make."""
        self.turns = 0
        self.turn_start = 0
        """The index of the message that began the latest turn."""
        self.tokens_before_turn = 0
        self.steps = 0
        """The model's replies in the latest turn."""
        self.typed = False
        """Whether the latest turn has an `output=`."""
        self.has_written = False
        """Whether a write has started in the latest turn."""
        self.failure: dict[str, Any] | None = None
        """The row that says how the latest turn failed, until the session goes on."""

    @property
    def usage(self) -> Usage:
        return Usage(**self.spent)

    @property
    def tokens(self) -> int:
        return self.spent["input_tokens"] + self.spent["output_tokens"]

    @property
    def awaits_reply(self) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] != "assistant"

    @property
    def is_over(self) -> bool:
        return not (self.calls or self.awaits_reply)

    @property
    def route(self) -> Route:
        """To the agent that has the session now."""
        return self.handoffs[-1][1] if self.handoffs else ()

    @property
    def turn_messages(self) -> list[Message]:
        return self.transcript.since(self.turn_start)

    def open_call(self, call_id: str) -> CallState | None:
        call = self.calls.get(call_id)
        return call if call is not None and call.result is None else None

    def open_calls(self) -> list[CallState]:
        return [call for call in self.calls.values() if call.result is None]

    def asked(self) -> Iterator[tuple[tuple[CallState, ...], CallState]]:
        """Each call that waits for a decision, at any depth, after the calls that it is inside."""
        for call in self.calls.values():
            if call.question is not None and call.status is Status.ASKED:
                yield (), call
            elif call.inner is not None and call.result is None:
                yield from (((call, *around), inner) for around, inner in call.inner.asked())

    def pending(self) -> list[ToolCall]:
        return [call.question.call for _, call in self.asked() if call.question] if self.calls else []

    def public_messages(self) -> list[Message]:
        """The loaded messages, and the results that wait for those of earlier calls."""
        early = (call.result for call in self.calls.values() if call.result is not None)
        return [public(message) for message in (*self.messages, *early)]

    def begin_turn(self, *, typed: bool) -> None:
        self.turns += 1
        self.steps, self.turn_start, self.typed = 0, len(self.transcript), typed
        self.tokens_before_turn, self.has_written, self.failure = self.tokens, False, None

    def rewind(self, keep: int, chars: int, start: int, turn_start: int) -> None:
        self.transcript.cut(keep, chars, start, self.position)
        self.begin_turn(typed=False)
        self.turn_start, self.calls = turn_start, {}
        self.handoffs = [handoff for handoff in self.handoffs if handoff[0] <= keep]
        self.reviews = {key: review for key, review in self.reviews.items() if review.after <= keep}
        if self.summary is not None and self.summary.end > keep:
            self.summary = None

    def add_usage(self, counts: Mapping[str, Any]) -> None:
        spent = self.spent
        for name, count in counts.items():
            if name in spent:
                spent[name] += count

    def add_request(self, request_id: str) -> None:
        self.requests[request_id] = self.turns
        if len(self.requests) > _REMEMBERED_REQUESTS:
            del self.requests[next(iter(self.requests))]

    def is_turn_of(self, request_id: str) -> bool:
        """True if the latest turn is the one that this request began or resumed."""
        return self.requests.get(request_id) == self.turns

    def configure(self, changes: Mapping[str, Any]) -> None:
        self.config = {name: value for name, value in {**self.config, **changes}.items() if value is not None}

    def add_call(self, call_id: str, model_id: str, tool: str) -> None:
        # A reply and its calls are committed together, in the same order.
        arguments = self.messages[-1]["tool_calls"][len(self.calls)]["function"]["arguments"]
        self.calls[call_id] = CallState(call_id, model_id, tool, arguments, self.route)

    def add_message(self, message: Message) -> None:
        role = message["role"]
        if role == "tool" and self.calls:
            self._add_result(message)
        elif role != "tool" or self.transcript.awaits(message):
            self.transcript.add(message, self.position)
            self.steps += role == "assistant"
            self.failure = None

    def _add_result(self, message: Message) -> None:
        """Results are stored in the order in which they came, and join the history in the order of their calls."""
        for call in self.calls.values():
            if call.model_id == message["tool_call_id"] and call.result is None:
                call.status, call.result = Status.DONE, public(message)
                if call.review is not None:
                    self.reviews.pop(call.review, None)
                if "is_error" in message:
                    self.transcript.failed.add(call.model_id)
                break
        if not self.open_calls():
            for call in self.calls.values():
                self.transcript.add(call.result or {}, self.position)
            self.calls = {}
