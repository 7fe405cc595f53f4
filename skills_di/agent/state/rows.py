"""Encoding and decoding a session's rows. This is format version 1 of what stores keep.

| Subject | A row's data |
|---|---|
| `messages` | A Chat Completions message. A result may have `is_error`, and a reply `native`. |
| `tool_calls` | `id` (ours), `call_id` (the model's), `tool`, `arguments`, `version` |
| `tools` | `tools`: each one's `name` and `version` |
| `config` | Changed settings; null resets one |
| `table` | `name`, and the `rows` to append to that data table |
| `progress` | Private. Its `event` is `turn`, `usage`, `set`, `unset`, `request`, `asked`, `approved` or `started` |

A reader skips any subject or event that it does not know, so a later release can add some.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from skills_di.agent.loop import Status
from skills_di.agent.state.journal import UNSET, CallState, Journal, public
from skills_di.events import Event, ToolCalled, ToolReturned
from skills_di.messages import Message, ToolCall, Usage
from skills_di.records import Row
from skills_di.tools.results import Paused, Rows, ToolResult

_QUESTION_FIELDS = ("arguments", "version", "writes", "reason", "needs_result")


def message(data: Message) -> Row:
    return Row("messages", data)


def result(model_id: str, outcome: ToolResult) -> Row:
    data = {"role": "tool", "tool_call_id": model_id, "content": outcome.content}
    return Row("messages", data | {"is_error": True} if outcome.is_error else data)


def call(call_id: str, model_id: str, tool: str, arguments: dict[str, Any], version: str | None) -> Row:
    data = {"id": call_id, "call_id": model_id, "tool": tool, "arguments": arguments, "version": version}
    return Row("tool_calls", data)


def tools(listing: list[dict[str, str]]) -> Row:
    return Row("tools", {"tools": listing})


def config(settings: Mapping[str, Any]) -> Row:
    return Row("config", dict(settings))


def table(name: str, batch: Rows) -> Row:
    return Row("table", {"name": name, "rows": batch})


def turn(*, typed: bool) -> Row:
    return _event("turn", typed=True) if typed else _event("turn")


def usage(spent: Usage) -> Row:
    return _event("usage", requests=spent.requests, input_tokens=spent.input_tokens, output_tokens=spent.output_tokens)


def implicit(name: str, value: Any) -> Row:
    """A tool set an implicit. With `UNSET`, to a value that cannot be stored, so that no earlier one holds any more."""
    # The first release takes any event that it does not know to be about a call, and skips it if the call is null.
    return _event("unset", name=name, call=None) if value is UNSET else _event("set", name=name, value=value)


def request(request_id: str) -> Row:
    return _event("request", id=request_id)


def asked(paused: Paused) -> Row:
    question = asdict(paused.call)
    return _event("asked", call=paused.call.id, frozen=paused.frozen, **{f: question[f] for f in _QUESTION_FIELDS})


def approved(call_id: str) -> Row:
    return _event("approved", call=call_id, at=datetime.now(UTC).isoformat())


def started(call_id: str) -> Row:
    return _event("started", call=call_id)


def _event(event: str, /, **details: Any) -> Row:
    return Row("progress", {"event": event, **details})


def replay(rows: Iterable[Row], journal: Journal) -> None:
    """Tell the journal what each row says."""
    for subject, data in rows:
        if subject == "messages":
            journal.add_message(data)
        elif subject == "progress":
            _replay_event(data, journal)
        elif subject == "table":
            journal.tables.setdefault(data["name"], []).extend(data["rows"])
        elif subject in ("tool_calls", "tools", "config"):
            journal.records.setdefault(subject, []).append(data)
            if subject == "tool_calls":
                journal.add_call(data["id"], data["call_id"], data["tool"])
            elif subject == "tools":
                journal.listing = data["tools"]
            else:
                journal.configure(data)


def _replay_event(data: dict[str, Any], journal: Journal) -> None:
    match data["event"]:
        case "turn":
            journal.begin_turn(typed="typed" in data)
        case "usage":
            journal.usage += Usage(data["requests"], data["input_tokens"], data["output_tokens"])
        case "set":
            journal.implicits[data["name"]] = data["value"]
        case "unset":
            journal.implicits[data["name"]] = UNSET
        case "request":
            journal.add_request(data["id"])
        case "asked" | "approved" | "started" as event:
            if (state := journal.open_call(data["call"])) is not None:
                state.advance(Status(event), _question(state, data) if event == "asked" else None)


def _question(state: CallState, data: dict[str, Any]) -> Paused:
    fields = {name: data[name] for name in _QUESTION_FIELDS}
    return Paused(ToolCall(id=state.id, tool=state.tool, **fields), data["frozen"])


def as_published(rows: Iterable[Row]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows as subscribers see them: each as none, one or many rows of a public subject."""
    for subject, data in rows:
        if subject == "table":
            yield from ((data["name"], item) for item in data["rows"])
        elif subject != "progress":
            yield subject, public(data) if subject == "messages" else data


def as_events(rows: Iterable[Row], open_calls: Iterable[CallState]) -> Iterator[Event]:
    """The rows as a stream sees them. `open_calls` are those from before the rows."""
    calls = {state.model_id: (state.id, state.tool) for state in open_calls}
    for subject, data in rows:
        if subject == "tool_calls":
            calls[data["call_id"]] = data["id"], data["tool"]
            yield ToolCalled(id=data["id"], tool=data["tool"], arguments=copy.deepcopy(data["arguments"]))
        elif subject == "messages" and data.get("tool_call_id") in calls:
            call_id, tool = calls[data["tool_call_id"]]
            yield ToolReturned(id=call_id, tool=tool, content=data["content"], is_error="is_error" in data)
