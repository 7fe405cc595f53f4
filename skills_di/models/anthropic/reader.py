"""Reading a Messages reply, streamed or whole."""

from contextlib import suppress
from typing import Any

from skills_di.messages import ModelCall, ModelReply, Usage
from skills_di.models.anthropic.arguments import as_declared
from skills_di.models.anthropic.blocks import Block, native_of
from skills_di.models.http.encoding import decode, expect
from skills_di.models.replies import count, is_cut_off, label, model_call
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.reader import ReplyReader

PAUSES = ("pause_turn", "compaction")
"""After these the reply is not over, and its `native` is only `{"begun": the blocks so far}`."""

_FIELD_OF_DELTA = {
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


class MessagesReader(ReplyReader):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._said_before = len(_text_of(attempt.begun))
        self._message: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._blocks: dict[object, Block] = {}
        self._pieces: dict[tuple[object, str], list[str]] = {}
        """By a block's index and the name of its field."""

    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        blocks = [*map(dict, self._attempt.begun), *expect(list, document["content"])]
        reason, refusal = label(document.get("stop_reason")), ""
        if reason == "refusal":
            refusal = (document.get("stop_details") or {}).get("explanation") or _text_of(blocks) or "no reason given"
        self.paused = reason in PAUSES
        calls = [block for block in blocks if block["type"] == "tool_use"]
        usage = _usage_of(document.get("usage"))
        return ModelReply(
            text=_text_of(blocks),
            calls=tuple(map(self._call_in, calls)),
            usage=usage,
            truncated=is_cut_off(reason, usage, refusal),
            native={"begun": blocks} if self.paused else native_of(blocks, self._attempt),
            id=label(document.get("id")),
            model=label(document.get("model")),
            finish_reason=reason,
        )

    def _call_in(self, block: Block) -> ModelCall:
        name = block.get("name")
        return model_call(block.get("id"), name, as_declared(block.get("input"), name, self._attempt.request.tools))

    def read_event(self, event: dict[str, Any]) -> str:
        match event.get("type"):
            case "content_block_delta":
                return self._add(event["index"], event["delta"])
            case "content_block_start":
                block = self._blocks[event["index"]] = expect(dict, event["content_block"])
                return expect(str, block.get("text") or "") if block["type"] == "text" else ""
            case "message_start":
                self._update(event["message"], event["message"].get("usage"))
            case "message_delta":
                self._update(event["delta"], event.get("usage"))
            case "message_stop":
                self.ended = True
        return ""

    def streamed(self) -> ModelReply | None:
        if not (self.ended or self._message.get("stop_reason")):
            return None
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = text  # If it is broken, the session tells the model so.
                with suppress(ValueError):
                    block["input"] = decode(text)
        return self.read_whole(self._message | {"content": list(self._blocks.values()), "usage": self._usage})

    def _add(self, index: object, delta: dict[str, Any]) -> str:
        if (kind := delta["type"]) == "text_delta":
            self._pieces.setdefault((index, "text"), []).append(text := expect(str, delta["text"]))
            return text
        if field := _FIELD_OF_DELTA.get(kind):
            self._pieces.setdefault((index, field), []).append(expect(str, delta[field] or ""))
        elif kind == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        return ""

    def _update(self, fields: dict[str, Any], usage: object) -> None:
        self._message.update(expect(dict, fields))
        if isinstance(usage, dict):  # Each count is the total so far.
            self._usage.update((key, value) for key, value in usage.items() if value)


def _text_of(blocks: Any) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _usage_of(usage: object) -> Usage:
    """This API leaves what the cache read and wrote out of `input_tokens`."""
    cached, stored = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    output = count(usage, "output_tokens")
    thinking = min(count(usage, "output_tokens_details", "thinking_tokens"), output)
    return Usage(1, count(usage, "input_tokens") + cached + stored, output, cached, thinking, stored)
