"""Encoding and decoding a session's rows. This is format version 1 of what stores keep.

| Subject | A row's data |
|---|---|
| `messages` | A Chat Completions message. A result may have `is_error`, a reply `native`, and others `files` |
| `tool_calls` | `id` (ours), `call_id` (the model's), `tool`, `arguments`, `version` |
| `tools` | `tools`: each one's `name` and `version` |
| `config` | Changed settings; null resets one |
| `table` | `name`, and the `rows` to append to that data table |
| `model_requests` | `model`, `agent`, `time`, `duration`, the token counts of `Usage`, `error` |
| `progress` | Its `event` is `turn`, `usage`, `set`, `unset`, `request`, `asked`, `approved` or `started` |
| `turn_failure` | `error` (a class's name), `message`, `status`, `at`. A null `error` means that the turn was resumed |
| `turn_rewind` | `keep` messages with `chars` characters, the `start` of the rest's rows, the new `turn_start` |
| `turn_label` | The `name` that a front end gave the question just before it, the id of its `reply`, and the `run` |
| `turn_summary` | `text`, which stands for the messages before the index `end` |
| `turn_handoff` | `route`, the handoff tools that lead to the session's agent from now on, and that `agent`'s name |
| `call_review` | A review's `id`. Its `event` is `asked`, `decided`, `called`, `postponed`, `closed` or `reopened` |
| `call_inner` | A row, as `subject` and `data`, of the agent that one `attempt` at the open `call` is asking |

A reader skips any subject or event that it does not know, so a later release can add some. The first release does so
only for subjects, and for events whose `call` is null.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from skills_di.agent.loop import Status
from skills_di.agent.state.journal import UNSET, CallState, Journal, OpenReview, Route, Summary
from skills_di.files import File, reference_to
from skills_di.messages import Message, ToolCall, Usage
from skills_di.records import Row
from skills_di.timestamps import timestamp
from skills_di.tools.results import Paused, Rows, ToolResult

REQUESTS, FAILURE, REWIND, SUMMARY = "model_requests", "turn_failure", "turn_rewind", "turn_summary"
HANDOFF, REVIEW, INNER = "turn_handoff", "call_review", "call_inner"
LABEL = "turn_label"
_QUESTION_FIELDS = ("arguments", "version", "writes", "reason", "needs_result")
_TOKEN_PARTS = ("cached_tokens", "reasoning_tokens", "cache_write_tokens")


def message(data: Message) -> Row:
    return Row("messages", data)


def question(text: str, files: Sequence[File] = ()) -> Row:
    data: Message = {"role": "user", "content": text}
    return Row("messages", data | {"files": list(map(reference_to, files))} if files else data)


def result(model_id: str, outcome: ToolResult) -> Row:
    data: Message = {"role": "tool", "tool_call_id": model_id, "content": outcome.content}
    if outcome.files:
        data["files"] = list(map(reference_to, outcome.files))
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


def model_request(model: str, agent: str, began: str, duration: float, spent: Usage, error: str | None) -> Row:
    return Row(
        REQUESTS,
        {
            "model": model,
            "agent": agent,
            "time": began,
            "duration": duration,
            "input_tokens": spent.input_tokens,
            "output_tokens": spent.output_tokens,
            "cached_tokens": spent.cached_tokens,
            "reasoning_tokens": spent.reasoning_tokens,
            "cache_write_tokens": spent.cache_write_tokens,
            "error": error,
        },
    )


def turn(*, typed: bool) -> Row:
    return _event("turn", typed=True) if typed else _event("turn")


def usage(spent: Usage) -> Row:
    data = {
        "event": "usage",
        "requests": spent.requests,
        "input_tokens": spent.input_tokens,
        "output_tokens": spent.output_tokens,
    }
    if spent.cached_tokens or spent.reasoning_tokens or spent.cache_write_tokens:
        data.update((part, getattr(spent, part)) for part in _TOKEN_PARTS)
    return Row("progress", data)


def is_spending(row: Row) -> bool:
    return row.subject == REQUESTS or (row.subject == "progress" and row.data["event"] == "usage")


def implicit(name: str, value: Any) -> Row:
    """A tool set an implicit. With `UNSET`, to a value that cannot be stored, so that no earlier one holds any more."""
    return _event("unset", name=name, call=None) if value is UNSET else _event("set", name=name, value=value)


def request(request_id: str) -> Row:
    return _event("request", id=request_id)


def asked(paused: Paused) -> Row:
    shown = asdict(paused.call)
    fields = {name: shown[name] for name in _QUESTION_FIELDS}
    return _event("asked", call=paused.call.id, frozen=paused.frozen, at=_now(), seconds=paused.seconds, **fields)


def approved(call_id: str) -> Row:
    return _event("approved", call=call_id, at=_now())


def started(call_id: str) -> Row:
    return _event("started", call=call_id)


def failure(error: str, text: str, status: int | None) -> Row:
    return Row(FAILURE, {"error": error, "message": text, "status": status, "at": _now()})


def resumed() -> Row:
    return Row(FAILURE, {"error": None, "at": _now()})


def rewind(keep: int, chars: int, start: int, turn_start: int) -> Row:
    return Row(REWIND, {"keep": keep, "chars": chars, "start": start, "turn_start": turn_start, "at": _now()})


def label(question_id: str, reply_id: str, run: str | None) -> Row:
    return Row(LABEL, {"name": question_id, "reply": reply_id, "run": run})


def summary(text: str, end: int) -> Row:
    return Row(SUMMARY, {"text": text, "end": end})


def handoff(route: Route, agent: str) -> Row:
    return Row(HANDOFF, {"route": list(route), "agent": agent})


def review_asked(paused: Paused) -> Row:
    shown = paused.call
    details = {"tool": shown.tool, "arguments": shown.arguments, "version": shown.version, "why": shown.reason}
    return Row(REVIEW, {"event": "asked", "id": shown.id, "frozen": paused.frozen, **details})


def review_decided(review_id: str, status: str, reason: str) -> Row:
    return Row(REVIEW, {"event": "decided", "id": review_id, "status": status, "reason": reason})


def review_called(review: OpenReview, call_id: str) -> Row:
    """The call that the rows before this one made is the review's, and carries its outcome to the model."""
    return Row(REVIEW, {"event": "called", "id": review.id, "call": call_id, "after": review.after})


def review_reopened(review: OpenReview) -> Row:
    """Its outcome was rewound, so the next turn tells that again."""
    return Row(REVIEW, {"event": "reopened", **review._asdict()})


def review_closed(review_id: str) -> Row:
    return Row(REVIEW, {"event": "closed", "id": review_id})


def review_postponed(review_id: str, call_id: str) -> Row:
    """The review's call is about to be closed before it has started, so a later turn makes it again."""
    return Row(REVIEW, {"event": "postponed", "id": review_id, "call": call_id})


def claim(outer: CallState, attempt: str) -> Row:
    """From here on, only this attempt at the call writes the rows inside it."""
    return inside(outer, Row("claim", {}), attempt)


def inside(outer: CallState, row: Row, attempt: str | None = None) -> Row:
    return Row(INNER, {"call": outer.id, "attempt": attempt or outer.attempt, "subject": row.subject, "data": row.data})


def unwrapped(data: dict[str, Any]) -> tuple[str, Row]:
    """The call and the row that `inside` was given."""
    return data["call"], Row(data["subject"], data["data"])


def files_inside(row: Row) -> list[dict[str, Any]]:
    """The references in a message, however many calls it is inside."""
    while row.subject == INNER:
        row = unwrapped(row.data)[1]
    return list(row.data.get("files", ())) if row.subject == "messages" else []


def _event(event: str, /, **details: Any) -> Row:
    return Row("progress", {"event": event, **details})


def _now() -> str:
    return timestamp(time.time_ns())


def replay(rows: Iterable[Row], journal: Journal) -> None:
    """Tell the journal what each row says."""
    for subject, data in rows:
        if subject == "messages":
            journal.add_message(data)
        elif subject == "progress":
            _replay_event(data, journal)
        elif subject != REQUESTS:
            _replay_other(subject, data, journal)
        journal.position += 1


def _replay_other(subject: str, data: dict[str, Any], journal: Journal) -> None:
    if subject == "tool_calls":
        journal.add_call(data["id"], data["call_id"], data["tool"])
    elif subject == "tools":
        journal.listing = data["tools"]
    elif subject == "config":
        journal.configure(data)
    elif subject == "table":
        journal.tables.setdefault(data["name"], []).extend(data["rows"])
        journal.tables_end = journal.position + 1
    elif subject == FAILURE:
        journal.failure = data if data["error"] else None
    elif subject == REWIND:
        journal.rewind(data["keep"], data["chars"], data["start"], data["turn_start"])
    elif subject == SUMMARY:
        journal.summary = Summary(data["text"], data["end"])
    elif subject == HANDOFF:
        journal.handoffs.append((len(journal.transcript), tuple(data["route"])))
    elif subject == REVIEW:
        _replay_review(data, journal)
    elif subject == INNER and (state := journal.open_call(data["call"])) is not None:
        state.inner = state.inner or Journal({})
        if data["subject"] == "claim":
            state.attempt = data["attempt"]
        elif data["attempt"] == state.attempt:
            replay([unwrapped(data)[1]], state.inner)


def _replay_event(data: dict[str, Any], journal: Journal) -> None:
    match data["event"]:
        case "turn":
            journal.begin_turn(typed="typed" in data)
        case "usage":
            journal.add_usage(data)
        case "set":
            journal.implicits[data["name"]] = data["value"]
        case "unset":
            journal.implicits[data["name"]] = UNSET
        case "request":
            journal.add_request(data["id"])
        case "asked" if (state := journal.open_call(data["call"])) is not None:
            state.advance(Status.ASKED, _question(state, data))
            state.asked_at = data.get("at")
        case "approved" | "started" as event if (state := journal.open_call(data["call"])) is not None:
            state.advance(Status(event), None)
            if event == "started":
                journal.has_written = True
                journal.reviews.pop(state.review or "", None)  # Whatever comes of it, it must not be called again.


def _question(state: CallState, data: dict[str, Any]) -> Paused:
    fields = {name: data[name] for name in _QUESTION_FIELDS}
    return Paused(ToolCall(id=state.id, tool=state.tool, **fields), data["frozen"], seconds=data.get("seconds"))


def _replay_review(data: dict[str, Any], journal: Journal) -> None:
    key, review = data["id"], journal.reviews.get(data["id"])
    match data["event"]:
        case "asked" if review is None and (state := journal.open_call(key)) is not None:
            fields = {name: data[name] for name in ("id", "tool", "arguments", "frozen", "version", "why")}
            journal.reviews[key] = OpenReview(**fields, route=list(state.route), after=len(journal.transcript))
        case "decided" if review is not None:
            journal.reviews[key] = review._replace(status=data["status"], reason=data["reason"])
        case "called" if review is not None and (state := journal.open_call(data["call"])) is not None:
            journal.steps -= state is next(iter(journal.calls.values()))  # No model made this reply.
            shown = ToolCall(
                id=state.id, tool=state.tool, arguments=review.arguments, version=review.version, writes=True
            )
            state.route, state.question = tuple(review.route), Paused(shown, review.frozen)
            if review.status == "approved":
                state.is_approved, state.review = True, key
        case "postponed" if (state := journal.open_call(data["call"])) is not None:
            state.review = None
        case "reopened":
            journal.reviews[key] = OpenReview(*(data[name] for name in OpenReview._fields))
        case "closed":
            journal.reviews.pop(key, None)
