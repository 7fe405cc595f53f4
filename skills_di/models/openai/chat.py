"""The Chat Completions API."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from skills_di.messages import Message, ModelCall, ModelReply, ModelRequest, ToolDefinition
from skills_di.models.http.encoding import BodyEncoder, decode, expect
from skills_di.models.openai.strict import is_strict
from skills_di.models.served.endpoint import Endpoint
from skills_di.models.served.model import ServedModel
from skills_di.models.served.reader import ReplyReader, check_not_refused, model_call, usage_of


class OpenAIChat(ServedModel):
    """A model on the Chat Completions API, which llama.cpp, vLLM, Ollama and most gateways also serve."""

    _path = "/chat/completions"

    async def _ask(
        self, endpoint: Endpoint, request: ModelRequest, on_text: Callable[[str], None] | None
    ) -> ModelReply:
        if request.output_schema is None or not request.tools or endpoint.hosted:
            return await super()._ask(endpoint, request, on_text)
        # llama.cpp holds every token to the response format, which leaves no way to call a tool. So the format is
        # sent only once the model has chosen to answer, and has not answered in JSON of its own accord.
        free = await super()._ask(endpoint, replace(request, output_schema=None), None)
        if free.calls or _is_object(free.text):
            if on_text is not None and free.text:
                on_text(free.text)
            return free
        held = await super()._ask(endpoint, request, on_text)
        return replace(held, usage=free.usage + held.usage)

    def _body(self, endpoint: Endpoint, request: ModelRequest, fields: dict[str, Any]) -> bytes:
        messages = [_without_native(message) if "native" in message else message for message in request.messages]
        fields["messages"] = [{"role": "system", "content": request.system}, *messages] if request.system else messages
        if (limit := request.config.get("max_tokens")) is not None:
            # Reasoning models refuse the old name, and some servers know no other: settings say which is wanted.
            fields["max_tokens" if "max_tokens" in fields else "max_completion_tokens"] = limit
        if "stream" in fields:
            fields.setdefault("stream_options", {"include_usage": True})
        else:
            fields.pop("stream_options", None)
        if (schema := request.output_schema) is not None:
            described = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
            fields["response_format"] = {"type": "json_schema", "json_schema": described}
        return _encode_body(fields, request.tools)

    def _reader(self, endpoint: Endpoint, fields: dict[str, Any], on_text: Callable[[str], None] | None) -> ReplyReader:
        return _ChatReader(on_text)


def _is_object(text: str) -> bool:
    try:
        return isinstance(decode(text), dict)
    except ValueError:
        return False


def _without_native(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != "native"}


def _describe(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function | {"strict": True} if is_strict(tool.parameters) else function}


_encode_body = BodyEncoder(_describe)


@dataclass(slots=True)
class _Draft:
    """A tool call whose parts are still arriving."""

    id: object = None
    name: object = None
    arguments: list[Any] = field(default_factory=list)

    def is_followed_by(self, id: object, name: object, arguments: object) -> bool:
        """True if a part with this draft's index begins another call: some servers give all calls index 0."""
        if id and self.id and id != self.id:
            return True
        # Others repeat the id and name in every part, so a name alone proves nothing.
        return bool(name and self.name and (name != self.name or (arguments and self._is_whole())))

    def _is_whole(self) -> bool:
        if not self.arguments or not str(self.arguments[-1]).rstrip().endswith("}"):
            return False
        return not isinstance(arguments := self._joined(), str) or _is_object(arguments)

    def _joined(self) -> Any:
        return "".join(self.arguments) if all(isinstance(part, str) for part in self.arguments) else self.arguments[-1]

    def call(self) -> ModelCall:
        return model_call(self.id, self.name, self._joined())


class _ChatReader(ReplyReader):
    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        super().__init__(on_text)
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._drafts: list[_Draft] = []
        self._at_index: dict[object, _Draft] = {}
        self._finish: object = None
        self._usage: object = None

    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        choice = document["choices"][0]
        self._usage, self._finish = document.get("usage"), choice.get("finish_reason")
        self._add_text(message := choice["message"])
        calls = [
            model_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
            for call in message.get("tool_calls") or ()
        ]
        return self._reply(calls)

    def read_event(self, event: dict[str, Any]) -> str:
        self._usage = event.get("usage") or self._usage
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self._finish = choice.get("finish_reason") or self._finish
                delta = choice.get("delta") or {}
                for part in delta.get("tool_calls") or ():
                    self._add_call_part(part)
                return self._add_text(delta)
        return ""

    def streamed(self) -> ModelReply | None:
        return self._reply([draft.call() for draft in self._drafts]) if self._finish or self.ended else None

    def _add_text(self, message: dict[str, Any]) -> str:
        if refusal := message.get("refusal"):
            self._refusal.append(expect(str, refusal))
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        self._text.append(text := expect(str, content))
        return text

    def _add_call_part(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        id, name, arguments = part.get("id"), function.get("name"), function.get("arguments")
        draft = self._at_index.get(index := part.get("index") or 0)
        if draft is None or draft.is_followed_by(id, name, arguments):
            draft = self._at_index[index] = _Draft()
            self._drafts.append(draft)
        draft.id, draft.name = draft.id or id, draft.name or name
        if arguments:
            draft.arguments.append(arguments)

    def _reply(self, calls: list[ModelCall]) -> ModelReply:
        check_not_refused("".join(self._refusal), filtered=self._finish == "content_filter")
        usage = usage_of(self._usage, "prompt_tokens", "completion_tokens")
        return ModelReply(text="".join(self._text), calls=tuple(calls), usage=usage, truncated=self._finish == "length")
