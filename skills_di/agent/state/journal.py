"""`Journal`: the state that follows from a session's rows. It does no I/O, and `rows.replay` feeds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skills_di.agent.loop import Status
from skills_di.messages import Message, ToolCall, Usage
from skills_di.tools.results import Paused, Rows

UNSET: Any = object()
"""Stands for a value that a tool set and no store could keep."""
_NO_USAGE = Usage()
_PRIVATE_KEYS = ("native", "is_error")


@dataclass(slots=True)
class CallState:
    id: str
    model_id: str
    """The id that the history knows it by."""
    tool: str
    arguments: str
    status: Status = Status.NEW
    question: Paused | None = None
    """What was last asked about it."""
    is_approved: bool = False
    starts: int = 0
    """How often it has begun to write."""
    result: Message | None = None

    def advance(self, status: Status, question: Paused | None) -> None:
        self.status = status
        self.question = question or self.question
        self.is_approved |= status is Status.APPROVED
        self.starts += status is Status.STARTED


def public(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in _PRIVATE_KEYS}


class Journal:
    def __init__(self, tables: dict[str, Rows]) -> None:
        self.tables = tables
        self.messages: list[Message] = []
        self.records: dict[str, Rows] = {}
        """The rows of `tool_calls`, `tools` and `config`."""
        self.config: dict[str, Any] = {}
        self.listing: list[dict[str, str]] | None = None
        """The tools that were last offered."""
        self.implicits: dict[str, Any] = {}
        """What tools have set, as JSON or `UNSET`, until the conversation takes it over."""
        self.calls: dict[str, CallState] = {}
        """The last reply's calls, by our id, until all have results."""
        self.model_ids: set[str] = set()
        self.requests: dict[str, int] = {}
        """For each remote request that has been applied, the turn that it was part of."""
        self.usage = _NO_USAGE
        self.turns = 0
        self.steps = 0
        """The model's replies in the latest turn."""
        self.turn_start = 0
        """The index of the message that began the latest turn."""
        self.typed = False
        """Whether the latest turn has an `output=`."""

    @property
    def awaits_reply(self) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] != "assistant"

    def open_call(self, call_id: str) -> CallState | None:
        call = self.calls.get(call_id)
        return call if call is not None and call.result is None else None

    def open_calls(self) -> list[CallState]:
        return [call for call in self.calls.values() if call.result is None]

    def pending(self) -> list[ToolCall]:
        return [call.question.call for call in self.calls.values() if call.question and call.status is Status.ASKED]

    def rows_of(self, subject: str) -> Rows:
        if subject == "messages":
            early = (call.result for call in self.calls.values() if call.result is not None)
            return [public(message) for message in (*self.messages, *early)]
        return self.records.get(subject) or self.tables.get(subject, [])

    def begin_turn(self, *, typed: bool) -> None:
        self.turns += 1
        self.steps, self.turn_start, self.typed = 0, len(self.messages), typed

    def add_request(self, request_id: str) -> None:
        self.requests[request_id] = self.turns

    def is_turn_of(self, request_id: str) -> bool:
        """True if the latest turn is the one that this request began or resumed."""
        return self.requests.get(request_id) == self.turns

    def configure(self, changes: Mapping[str, Any]) -> None:
        self.config = {name: value for name, value in {**self.config, **changes}.items() if value is not None}

    def add_history(self, messages: list[Message]) -> None:
        """The same as adding each message of a checked history, but quicker."""
        self.messages += messages
        self.model_ids.update(call["id"] for m in messages if "tool_calls" in m for call in m["tool_calls"] or ())

    def add_call(self, call_id: str, model_id: str, tool: str) -> None:
        # A reply and its calls are committed together, in the same order.
        arguments = self.messages[-1]["tool_calls"][len(self.calls)]["function"]["arguments"]
        self.calls[call_id] = CallState(call_id, model_id, tool, arguments)

    def add_message(self, message: Message) -> None:
        if message["role"] == "tool" and self.calls:
            self._add_result(message)
        elif message["role"] != "tool" or self._is_awaited(message):
            self.messages.append(message)
            if message["role"] == "assistant":
                self.steps += 1
                self.model_ids.update(call["id"] for call in message.get("tool_calls") or ())

    def _is_awaited(self, result: Message) -> bool:
        """True for a result in a history that the user gave. False for a late second result of a finished call."""
        for message in reversed(self.messages):
            if message["role"] != "tool":
                return any(call["id"] == result["tool_call_id"] for call in message.get("tool_calls") or ())
            if message["tool_call_id"] == result["tool_call_id"]:
                break
        return False

    def _add_result(self, message: Message) -> None:
        """Results are stored in the order in which they came, and join the history in the order of their calls."""
        for call in self.calls.values():
            if call.model_id == message["tool_call_id"] and call.result is None:
                call.status, call.result = Status.DONE, public(message)
                break
        if not self.open_calls():
            self.messages += [call.result for call in self.calls.values() if call.result is not None]
            self.calls = {}
