"""A session's rows, and the state that follows from them. This is format version 1 of what stores keep.

| Subject | A row's data |
|---|---|
| `messages` | A Chat Completions message. A result may have `is_error`, and a reply `native`. |
| `tool_calls` | `id` (ours), `call_id` (the model's), `tool`, `arguments`, `version` |
| `tools` | `tools`: each one's `name` and `version` |
| `config` | Changed settings; null resets one |
| `table` | `name`, and the `rows` to append to that data table |
| `progress` | Private. `event` is `turn`, `usage`, `set`, `request`, or a call's `asked`, `approved` or `started` |

Results are stored in the order in which they came, and read in the order of their calls.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skills_di.agent.turns.loop import Status
from skills_di.messages import Message, ToolCall, Usage
from skills_di.records import Row
from skills_di.tools.calling.tables import Rows

NO_USAGE = Usage()
NEW_TURN = Row("progress", {"event": "turn"})
NEW_TYPED_TURN = Row("progress", {"event": "turn", "typed": True})
_PRIVATE_KEYS = ("native", "is_error")


@dataclass(slots=True)
class CallState:
    id: str
    call_id: str
    tool: str
    text: str
    """The arguments, as JSON."""
    status: Status = Status.NEW
    request: dict[str, Any] | None = None
    """The latest `asked` row."""
    approved: bool = False
    starts: int = 0
    result: Message | None = None

    def proposal(self) -> ToolCall:
        assert self.request is not None
        fields = {name: self.request[name] for name in ("arguments", "version", "writes", "reason", "needs_result")}
        return ToolCall(id=self.id, tool=self.tool, **fields)

    def status_row(self, status: Status, **details: Any) -> Row:
        return Row("progress", {"event": status.value, "call": self.id, **details})

    def result_row(self, content: str, is_error: bool) -> Row:
        message = {"role": "tool", "tool_call_id": self.call_id, "content": content}
        return Row("messages", message | {"is_error": True} if is_error else message)


def usage_row(usage: Usage) -> Row:
    counts = {"requests": usage.requests, "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return Row("progress", {"event": "usage", **counts})


def published(row: Row) -> Iterator[tuple[str, dict[str, Any]]]:
    """A stored row as users see it: none, one or many rows of a public subject."""
    if row.subject == "table":
        yield from ((row.data["name"], data) for data in row.data["rows"])
    elif row.subject != "progress":
        yield row.subject, public(row.data) if row.subject == "messages" else row.data


def public(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in _PRIVATE_KEYS}


class Journal:
    """Folds rows into state. It does no I/O."""

    def __init__(self, tables: dict[str, Rows]) -> None:
        self.tables = tables
        self.messages: list[Message] = []
        self.logged: dict[str, Rows] = {}
        """The rows of `tool_calls`, `tools` and `config`."""
        self.config: dict[str, Any] = {}
        self.calls: dict[str, CallState] = {}
        """The last reply's calls, by our id, until all have results."""
        self.call_ids: set[str] = set()
        self.requests: set[str] = set()
        """Ids of remote requests that have been applied, so that a repeat is not."""
        self.usage = NO_USAGE
        self.steps = 0
        self.turn_start = 0
        """The index of the message that began the latest turn."""
        self.typed = False
        """Whether the latest turn has an `output=`."""

    @property
    def awaits_reply(self) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] != "assistant"

    def unfinished(self) -> list[CallState]:
        return [call for call in self.calls.values() if call.result is None]

    def pending(self) -> list[ToolCall]:
        return [call.proposal() for call in self.calls.values() if call.status is Status.ASKED]

    def rows_of(self, subject: str) -> Rows:
        if subject == "messages":
            early = (call.result for call in self.calls.values() if call.result is not None)
            return [public(message) for message in (*self.messages, *early)]
        return self.logged.get(subject) or self.tables.get(subject, [])

    def start_from(self, messages: list[Message]) -> None:
        """The same as applying each of an earlier history's messages, but quicker."""
        self.messages += messages
        self.call_ids.update(call["id"] for m in messages if "tool_calls" in m for call in m["tool_calls"] or ())

    def apply(self, row: Row) -> None:
        subject, data = row
        if subject == "messages":
            self._message(data)
        elif subject == "progress":
            self._progress(data)
        elif subject == "table":
            self.tables.setdefault(data["name"], []).extend(data["rows"])
        else:
            self.logged.setdefault(subject, []).append(data)
            if subject == "config":
                self.config = {name: value for name, value in (self.config | data).items() if value is not None}
            elif subject == "tool_calls":
                # A reply and its calls are committed together, in the same order.
                text = self.messages[-1]["tool_calls"][len(self.calls)]["function"]["arguments"]
                self.calls[data["id"]] = CallState(data["id"], data["call_id"], data["tool"], text)

    def _message(self, message: Message) -> None:
        if message["role"] == "tool" and self.calls:
            self._result(message)
        elif message["role"] != "tool" or self._awaited(message):
            self.messages.append(message)
            if message["role"] == "assistant":
                self.steps += 1
                self.call_ids.update(call["id"] for call in message.get("tool_calls") or ())

    def _awaited(self, result: Message) -> bool:
        """True for a result in a history that the user gave. False for a late second result of a finished call."""
        for message in reversed(self.messages):
            if message["role"] != "tool":
                return any(call["id"] == result["tool_call_id"] for call in message.get("tool_calls") or ())
            if message["tool_call_id"] == result["tool_call_id"]:
                break
        return False

    def _result(self, message: Message) -> None:
        for call in self.calls.values():
            if call.call_id == message["tool_call_id"] and call.result is None:
                call.status, call.result = Status.DONE, public(message)
                break
        if not self.unfinished():
            self.messages += [call.result for call in self.calls.values() if call.result is not None]
            self.calls = {}

    def _progress(self, data: dict[str, Any]) -> None:
        event = data["event"]
        if event == "turn":
            self.steps, self.turn_start, self.typed = 0, len(self.messages), "typed" in data
        elif event == "usage":
            self.usage += Usage(data["requests"], data["input_tokens"], data["output_tokens"])
        elif event == "request":
            self.requests.add(data["id"])
        elif event != "set" and (call := self.calls.get(data["call"])) is not None and call.result is None:
            call.status = Status(event)
            call.request = data if call.status is Status.ASKED else call.request
            call.approved |= call.status is Status.APPROVED
            call.starts += call.status is Status.STARTED
