"""The Responses API, used without state on the server."""

from typing import Any

from skills_di.errors import ModelError
from skills_di.messages import ModelReply, ToolDefinition
from skills_di.models.http.encoding import BodyEncoder, expect
from skills_di.models.http.failures import error_text
from skills_di.models.openai.items import answer_in, input_items, is_commentary, native_of, text_of
from skills_di.models.openai.strict import is_strict
from skills_di.models.openai.usage import usage_of
from skills_di.models.openai.vendor import OPENAI
from skills_di.models.replies import is_cut_off, label, model_call
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.model import ServedModel
from skills_di.models.served.reader import ReplyReader


class OpenAIResponses(ServedModel):
    """A model on the Responses API. It asks the server to store nothing, and resends earlier reasoning."""

    _vendor, _path = OPENAI, "/responses"

    def _body(self, attempt: Attempt, fields: dict[str, Any]) -> bytes:
        request = attempt.request
        fields.setdefault("store", False)
        system, messages = attempt.history(".{1,64}", user_follows_results=True)
        items = input_items(messages, attempt.author if attempt.replays else None)
        if system and (attempt.dialect.developer_item or not request.system):
            items.insert(0, {"role": "developer" if attempt.dialect.developer_item else "system", "content": system})
        elif system:
            fields["instructions"] = system
        if (limit := request.config.get("max_tokens")) is not None:
            fields["max_output_tokens"] = limit
        if (schema := request.output_schema) is not None:
            format = {"type": "json_schema", "name": "answer", "schema": schema, "strict": is_strict(schema)}
            fields["text"] = {**fields.get("text", {}), "format": format}
        return _encode_body(fields, request.tools, "input", items)

    def _reader(self, attempt: Attempt) -> ReplyReader:
        limit = attempt.request.config.get("max_tokens") or self._settings.get("max_output_tokens")
        return _ResponsesReader(attempt, limit)


def _describe(tool: ToolDefinition) -> dict[str, Any]:
    described = {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
    # Left out, `strict` means true here, and the server would make optional parameters required.
    return described | {"strict": is_strict(tool.parameters)}


_encode_body = BodyEncoder(_describe)


class _ResponsesReader(ReplyReader):
    def __init__(self, attempt: Attempt, limit: int | None) -> None:
        super().__init__(attempt)
        self._limit = limit
        self._in_commentary = False
        """Commentary is not streamed, because only the reply's end shows whether an answer takes its place."""
        self._items: list[Any] = []
        self._reply: ModelReply | None = None

    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        status = document.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise ModelError(f"the response is {status}: {error_text(document.get('error') or 'no details')}")
        # Some servers do not repeat, in the last event, the items that they have streamed.
        output = expect(list, document.get("output") or self._items)
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        reason = label((document.get("incomplete_details") or {}).get("reason")) or status
        usage = usage_of(document.get("usage"), "input_tokens", "output_tokens")
        cut_off = is_cut_off(reason, usage, "".join(part["refusal"] for part in parts if part["type"] == "refusal"))
        calls = [item for item in output if item["type"] == "function_call"]
        # llama.cpp calls every response complete and has no field to say otherwise, so there only the count tells.
        at_limit = "incomplete_details" not in document and usage.output_tokens == self._limit
        return ModelReply(
            text="".join(text_of(item) for item in answer_in(output)),
            calls=tuple(model_call(call.get("call_id"), call.get("name"), call.get("arguments")) for call in calls),
            usage=usage,
            truncated=cut_off or status == "incomplete" or at_limit,
            native=native_of(output, self._attempt.author),
            id=label(document.get("id")),
            model=label(document.get("model")),
            finish_reason=reason,
        )

    def read_event(self, event: dict[str, Any]) -> str:
        match event.get("type"):
            case "response.output_text.delta":
                return "" if self._in_commentary else expect(str, event["delta"])
            case "response.output_item.added":
                self._in_commentary = is_commentary(event["item"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._reply = self.read_whole({"status": kind.removeprefix("response."), **event["response"]})
                self.ended = True
        return ""

    def streamed(self) -> ModelReply | None:
        return self._reply
