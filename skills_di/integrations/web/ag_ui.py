"""AG-UI, the Agent-User Interaction protocol."""

from collections.abc import Sequence
from typing import Any

from skills_di.agent.hosting import Exchange, Part, Verdict
from skills_di.events import ToolCalled, ToolReturned
from skills_di.integrations.web import submissions as given
from skills_di.integrations.web.failures import Failure
from skills_di.integrations.web.protocols import Protocol
from skills_di.integrations.web.submissions import Given, Submission
from skills_di.integrations.web.writers import Address, Chunk, Writer
from skills_di.json_values import to_json_text
from skills_di.messages import ToolCall

_MEDIA = ("image", "audio", "video")
_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


def _read(body: dict[str, Any]) -> Submission:
    # The protocol has no word for editing or regenerating. A client sends a message's id again, in a new run.
    submission = Submission(given.read_chat_id(body.get("threadId"), "threadId"), again=body.get("runId") is not None)
    submission.run = given.id_or_new(body.get("runId"), "runId")
    submission.verdicts = [_read_verdict(entry) for entry in given.objects(body.get("resume"), "resume")]
    if body.get("messages") is None and not submission.verdicts:
        raise given.bad("The body has no `messages`")
    if (last := given.last_message(given.objects(body.get("messages"), "messages"))).get("role") == "user":
        submission.message_id = given.id_or_new(last.get("id"), "the message's id")
        if isinstance(content := last.get("content"), str):
            submission.message = [given.read_text(content, "content")]
        else:
            submission.message = [_read_part(part) for part in given.parts_in(content, "content")]
    return submission


def _read_part(part: dict[str, Any]) -> Given:
    name = metadata.get("filename") if isinstance(metadata := part.get("metadata"), dict) else None
    match part:
        case {"type": "text"}:
            return given.read_text(part.get("text"), "text")
        case {"source": {"type": "data"} as source}:
            return given.file_of(source.get("value"), source.get("mimeType"), name)
        case {"source": dict(source)}:
            return given.file_at(source.get("value"), source.get("mimeType"), name)
        case {"type": "binary", "data": data}:  # The form before version 1.
            return given.file_of(data, part.get("mimeType"), part.get("filename"))
        case {"type": "binary"}:
            return given.file_at(part.get("url"), part.get("mimeType"), part.get("filename"))
    raise given.bad("A part of `content` must be text, or a file with a `source`")


def _read_verdict(entry: dict[str, Any]) -> Verdict:
    match entry:
        case {"status": "cancelled"}:
            return given.read_verdict(entry.get("interruptId"), False, None)
        case {"status": "resolved", "payload": dict(payload)}:
            return given.read_verdict(entry.get("interruptId"), payload.get("approved"), payload.get("reason"))
    raise given.bad('An entry of `resume` is cancelled, or resolved with a payload such as {"approved": true}')


class _Writer(Writer):
    def _run(self, kind: str, **more: Any) -> None:
        self._add({"type": kind, "threadId": self.address.chat_id, "runId": self.address.run, **more})

    def begin(self, history: Sequence[Exchange] | None = None) -> None:
        self._run("RUN_STARTED")
        if history is not None:
            self._add({"type": "MESSAGES_SNAPSHOT", "messages": _messages(history, self.address)})

    def _begin_text(self) -> None:
        self._add({"type": "TEXT_MESSAGE_START", "messageId": self._step_id, "role": "assistant"})

    def _text(self, text: str) -> None:
        self._add({"type": "TEXT_MESSAGE_CONTENT", "messageId": self._step_id, "delta": text})

    def _end_text(self) -> None:
        self._add({"type": "TEXT_MESSAGE_END", "messageId": self._step_id})

    def _called(self, call: ToolCalled) -> None:
        start: Chunk = {"toolCallId": call.id, "toolCallName": call.tool, "parentMessageId": self._step_id}
        if call.parent is not None:
            start["metadata"] = {"parent": call.parent}
        self._add({"type": "TOOL_CALL_START", **start})
        self._add({"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": to_json_text(call.arguments)})
        self._add({"type": "TOOL_CALL_END", "toolCallId": call.id})

    def _returned(self, result: ToolReturned) -> None:
        content = _content([result.content, *result.files], self.address)
        chunk: Chunk = {"messageId": f"{result.id}-result", "toolCallId": result.id, "role": "tool", "content": content}
        if result.is_error:
            chunk["metadata"] = {"isError": True}
        self._add({"type": "TOOL_CALL_RESULT", **chunk})

    def _progressed(self, report: Chunk) -> None:
        self._add({"type": "CUSTOM", "name": "progress", "value": report})

    def _handed_off(self, handoff: Chunk) -> None:
        self._add({"type": "CUSTOM", "name": "handoff", "value": handoff})

    def _finished(self, asked: Sequence[ToolCall]) -> None:
        outcome = {"type": "interrupt", "interrupts": list(map(_interrupt, asked))} if asked else {"type": "success"}
        self._run("RUN_FINISHED", outcome=outcome)

    def _stopped(self) -> None:
        self._run("RUN_FINISHED", outcome={"type": "cancelled"})

    def _failed(self, failure: Failure) -> None:
        self._add({"type": "RUN_ERROR", "message": failure.text, "code": failure.code})


def _interrupt(call: ToolCall) -> Chunk:
    return {
        "id": call.id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": call.reason or f"Allow `{call.tool}`?",
        "responseSchema": _DECISION,
        "metadata": {"toolName": call.tool, "arguments": call.arguments},
    }


def _content(parts: Sequence[Part], address: Address) -> str | list[Chunk]:
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return [_content_part(part, address) for part in parts]


def _content_part(part: Part, address: Address) -> Chunk:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = part["media_type"].partition("/")[0]
    source = {"type": "url", "value": address.url_of(part), "mimeType": part["media_type"]}
    name = {"metadata": {"filename": part["name"]}} if part["name"] else {}
    return {"type": kind if kind in _MEDIA else "document", "source": source, **name}


def _messages(history: Sequence[Exchange], address: Address) -> list[Chunk]:
    messages: list[Chunk] = []
    for exchange in history:
        messages.append({"id": exchange.id, "role": "user", "content": _content(exchange.question, address)})
        if not exchange.is_running:
            messages += _reply(_Writer(exchange, address).retell())
    return messages


def _reply(chunks: list[Chunk]) -> list[Chunk]:
    """The messages that a client makes of a reply's stream."""
    messages: dict[str, Chunk] = {}
    calls: dict[str, Chunk] = {}

    def assistant(key: str) -> Chunk:
        return messages.setdefault(key, {"id": key, "role": "assistant"})

    for chunk in chunks:
        metadata = {"metadata": chunk["metadata"]} if "metadata" in chunk else {}
        match chunk["type"]:
            case "TEXT_MESSAGE_CONTENT":
                message = assistant(chunk["messageId"])
                message["content"] = message.get("content", "") + chunk["delta"]
            case "TOOL_CALL_START":
                function = calls[chunk["toolCallId"]] = {"name": chunk["toolCallName"]}
                call = {"id": chunk["toolCallId"], "type": "function", "function": function, **metadata}
                assistant(chunk["parentMessageId"]).setdefault("toolCalls", []).append(call)
            case "TOOL_CALL_ARGS":
                calls[chunk["toolCallId"]]["arguments"] = chunk["delta"]
            case "TOOL_CALL_RESULT":
                fields = {name: chunk[name] for name in ("role", "toolCallId", "content")}
                messages[chunk["messageId"]] = {"id": chunk["messageId"], **fields, **metadata}
    return list(messages.values())


AG_UI = Protocol(read=_read, writer=_Writer, messages=_messages, sends_snapshots=True)
