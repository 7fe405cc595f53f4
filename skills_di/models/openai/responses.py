"""The Responses API, used without state on the server."""

from collections.abc import Callable
from typing import Any

from skills_di.errors import ModelError
from skills_di.messages import ModelReply, ModelRequest, ToolDefinition
from skills_di.models.http.encoding import BodyEncoder, expect
from skills_di.models.http.failures import error_text
from skills_di.models.openai.items import input_items, native_of, text_of
from skills_di.models.openai.strict import is_strict
from skills_di.models.served.endpoint import Endpoint
from skills_di.models.served.model import ServedModel
from skills_di.models.served.reader import ReplyReader, check_not_refused, model_call, usage_of


class OpenAIResponses(ServedModel):
    """A model on the Responses API. It asks the server to store nothing, and sends reasoning back itself."""

    _path = "/responses"

    def _body(self, endpoint: Endpoint, request: ModelRequest, fields: dict[str, Any]) -> bytes:
        fields.setdefault("store", False)
        fields["input"] = input_items(request.messages, _author(fields["model"], endpoint))
        if request.system:
            fields["instructions"] = request.system
        if (limit := request.config.get("max_tokens")) is not None:
            fields["max_output_tokens"] = limit
        if (schema := request.output_schema) is not None:
            format = {"type": "json_schema", "name": "answer", "schema": schema, "strict": is_strict(schema)}
            fields["text"] = {**fields.get("text", {}), "format": format}
        return _encode_body(fields, request.tools)

    def _reader(self, endpoint: Endpoint, fields: dict[str, Any], on_text: Callable[[str], None] | None) -> ReplyReader:
        return _ResponsesReader(on_text, _author(fields["model"], endpoint), fields.get("max_output_tokens"))


def _author(name: str, endpoint: Endpoint) -> str:
    return f"{name}@{endpoint.host}"


def _describe(tool: ToolDefinition) -> dict[str, Any]:
    described = {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
    # Left out, `strict` means true here, and the server would make optional parameters required.
    return described | {"strict": is_strict(tool.parameters)}


_encode_body = BodyEncoder(_describe)


class _ResponsesReader(ReplyReader):
    def __init__(self, on_text: Callable[[str], None] | None, author: str, limit: int | None) -> None:
        super().__init__(on_text)
        self._author, self._limit = author, limit
        self._items: list[Any] = []
        self._reply: ModelReply | None = None

    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        status = document.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise ModelError(f"the response is {status}: {error_text(document.get('error') or 'no details')}")
        # Some servers do not repeat, in the last event, the items that they have streamed.
        output = expect(list, document.get("output") or self._items)
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        check_not_refused(
            "".join(part["refusal"] for part in parts if part["type"] == "refusal"),
            filtered=(document.get("incomplete_details") or {}).get("reason") == "content_filter",
        )
        calls = [item for item in output if item["type"] == "function_call"]
        usage = usage_of(document.get("usage"), "input_tokens", "output_tokens")
        # llama.cpp calls every response complete and has no field to say otherwise, so there only the count tells.
        at_limit = "incomplete_details" not in document and usage.output_tokens == self._limit
        return ModelReply(
            text=text_of(parts),
            calls=tuple(model_call(call.get("call_id"), call.get("name"), call.get("arguments")) for call in calls),
            usage=usage,
            truncated=status == "incomplete" or at_limit,
            native=native_of(output, self._author),
        )

    def read_event(self, event: dict[str, Any]) -> str:
        match event.get("type"):
            case "response.output_text.delta":
                return expect(str, event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._reply = self.read_whole({"status": kind.removeprefix("response."), **event["response"]})
                self.ended = True
        return ""

    def streamed(self) -> ModelReply | None:
        return self._reply
