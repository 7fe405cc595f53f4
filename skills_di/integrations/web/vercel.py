"""The UI message stream of Vercel's AI SDK, which `useChat` speaks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from skills_di.agent.hosting import Exchange, Part, Verdict
from skills_di.events import ToolCalled, ToolReturned
from skills_di.integrations.web import submissions as given
from skills_di.integrations.web.failures import Failure
from skills_di.integrations.web.protocols import Protocol
from skills_di.integrations.web.submissions import Given, Submission
from skills_di.integrations.web.writers import Address, Chunk, Writer
from skills_di.messages import ToolCall
from skills_di.tools.hosting import denial

_DENIED = f"Error: {denial('')}"
_OURS = "skillsDi"
"""The key under which a call's `providerMetadata` has its `parent`, and a policy's `reason` for asking."""


def _read(body: dict[str, Any]) -> Submission:
    submission = Submission(given.read_chat_id(body.get("id"), "id"))
    if (trigger := body.get("trigger", "submit-message")) not in ("submit-message", "regenerate-message"):
        raise given.bad("`trigger` must be submit-message or regenerate-message")
    target = None if body.get("messageId") is None else given.read_id(body["messageId"], "messageId")
    messages = body.get("messages") if body.get("message") is None else [body["message"]]
    if messages is None and trigger == "submit-message":
        raise given.bad("The body has neither `messages` nor `message`")
    last = given.last_message(given.objects(messages, "messages"))
    if last.get("role") == "user":
        submission.message_id = given.id_or_new(last.get("id"), "the message's id")
        submission.message = [_read_part(part) for part in given.parts_in(last.get("parts"), "parts")]
    if trigger == "regenerate-message":
        submission.regenerate = [each for each in (target, submission.message_id) if each is not None]
    elif submission.message_id is None:
        submission.verdicts = list(_read_verdicts(given.objects(last.get("parts"), "parts")))
    else:
        submission.again = target == submission.message_id
    return submission


def _read_part(part: dict[str, Any]) -> Given:
    if part.get("type") == "text":
        return given.read_text(part.get("text"), "text")
    if part.get("type") == "file":
        return given.file_at(part.get("url"), part.get("mediaType"), part.get("filename"))
    return ""


def _read_verdicts(parts: list[dict[str, Any]]) -> Iterator[Verdict]:
    for part in parts:
        if part.get("state") == "approval-responded":
            if not isinstance(approval := part.get("approval"), dict):
                raise given.bad("`approval` must be an object")
            yield given.read_verdict(approval.get("id"), approval.get("approved"), approval.get("reason"))


class _Writer(Writer):
    _is_in_step = False

    def begin(self, history: Sequence[Exchange] | None = None) -> None:
        self._add({"type": "start", "messageId": self.exchange.reply_id})

    def skip(self) -> None:
        super().skip()
        self._is_in_step = False

    def _begin_step(self) -> None:
        self._end_step()
        self._is_in_step = True
        self._add({"type": "start-step"})

    def _end_step(self) -> None:
        if self._is_in_step:
            self._is_in_step = False
            self._add({"type": "finish-step"})

    def _begin_text(self) -> None:
        self._add({"type": "text-start", "id": self._step_id})

    def _text(self, text: str) -> None:
        self._add({"type": "text-delta", "id": self._step_id, "delta": text})

    def _end_text(self) -> None:
        self._add({"type": "text-end", "id": self._step_id})

    def _called(self, call: ToolCalled) -> None:
        self._input(call, call.arguments)

    def _input(self, call: ToolCalled, arguments: dict[str, Any], reason: str = "") -> None:
        chunk: Chunk = {
            "type": "tool-input-available",
            "toolCallId": call.id,
            "toolName": call.tool,
            "input": arguments,
        }
        if call.parent or reason:
            ours = {key: value for key, value in (("parent", call.parent), ("reason", reason)) if value}
            chunk["providerMetadata"] = {_OURS: ours}
        self._add(chunk)

    def _returned(self, result: ToolReturned) -> None:
        if not result.is_error:
            self._add({"type": "tool-output-available", "toolCallId": result.id, "output": _value(result.content)})
        elif result.id in self.exchange.asked and result.content.startswith(_DENIED):
            self._add({"type": "tool-output-denied", "toolCallId": result.id})
        else:
            self._add({"type": "tool-output-error", "toolCallId": result.id, "errorText": result.content})
        for file in result.files:
            self._add({"type": "file", "mediaType": file["media_type"], "url": self.address.url_of(file)})

    def _progressed(self, report: Chunk) -> None:
        self._add({"type": "data-progress", "data": report, "transient": True})

    def _handed_off(self, handoff: Chunk) -> None:
        self._add({"type": "data-handoff", "data": handoff})

    def _finished(self, asked: Sequence[ToolCall]) -> None:
        for call in asked:
            # The user decides on the arguments as they will run, which may not be as the model wrote them.
            if call.reason or call.arguments != self._open[call.id].arguments:
                self._input(self._open[call.id], call.arguments, call.reason)
            self._add({"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id})
        self._end_step()
        self._add({"type": "finish", "finishReason": "tool-calls" if self._open else "stop"})

    def _stopped(self) -> None:
        self._end_step()
        self._add({"type": "abort"})

    def _failed(self, failure: Failure) -> None:
        self._end_step()
        self._add({"type": "error", "errorText": failure.text})


def _value(content: str) -> Any:
    """An object or a list is sent as one. Anything else stays text, since `42` may have been either."""
    if content.startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(content, allow_inf_nan=False)
    return content


def _messages(history: Sequence[Exchange], address: Address) -> list[Chunk]:
    messages: list[Chunk] = []
    for exchange in history:
        parts = [_question_part(part, address) for part in exchange.question]
        messages.append({"id": exchange.id, "role": "user", "parts": parts})
        if not exchange.is_running:
            messages.append(_reply(exchange, address))
    return messages


def _question_part(part: Part, address: Address) -> Chunk:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    name = {"filename": part["name"]} if part["name"] else {}
    return {"type": "file", "mediaType": part["media_type"], "url": address.url_of(part), **name}


def _reply(exchange: Exchange, address: Address) -> Chunk:
    """The message that a client makes of the reply's stream."""
    parts: list[Chunk] = []
    message: Chunk = {"id": exchange.reply_id, "role": "assistant", "parts": parts}
    calls: dict[str, Chunk] = {}
    for chunk in _Writer(exchange, address).retell():
        match kind := chunk["type"]:
            case "start-step":
                parts.append({"type": "step-start"})
            case "text-delta":
                parts.append({"type": "text", "text": chunk["delta"], "state": "done"})
            case "file" | "data-handoff":
                parts.append(chunk)
            case "abort":
                message["metadata"] = {"stopped": True}
            case "error":
                message["metadata"] = {"error": chunk["errorText"]}
            case _ if kind.startswith("tool-"):
                if (key := chunk["toolCallId"]) not in calls:
                    parts.append(calls.setdefault(key, {"type": f"tool-{chunk['toolName']}", "toolCallId": key}))
                calls[key] |= _changes(chunk, key in exchange.asked)
    return message


def _changes(chunk: Chunk, was_asked: bool) -> Chunk:
    key, state = chunk["toolCallId"], chunk["type"].removeprefix("tool-")
    if state == "approval-request":
        return {"state": "approval-requested", "approval": {"id": key}}
    changes = {"state": state} | {name: chunk[name] for name in ("input", "output", "errorText") if name in chunk}
    if "providerMetadata" in chunk:
        changes["callProviderMetadata"] = chunk["providerMetadata"]
    if was_asked and state != "input-available":
        changes["approval"] = {"id": key, "approved": state != "output-denied"}
    return changes


VERCEL = Protocol(
    read=_read,
    writer=_Writer,
    messages=_messages,
    headers=[(b"x-vercel-ai-ui-message-stream", b"v1")],
    farewell=b"data: [DONE]\n\n",
)
