"""The Chat Completions API."""

from dataclasses import replace
from typing import Any

from skills_di.errors import ModelError
from skills_di.messages import ModelReply, ToolDefinition
from skills_di.models.history import is_object
from skills_di.models.http.encoding import BodyEncoder, encode
from skills_di.models.openai.chat_history import chat_messages
from skills_di.models.openai.chat_reader import ChatReader
from skills_di.models.openai.strict import is_strict
from skills_di.models.openai.vendor import OPENAI
from skills_di.models.replies import billed
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.model import ServedModel


class OpenAIChat(ServedModel):
    """A model on the Chat Completions API, which llama.cpp, vLLM, Ollama and most gateways also serve."""

    _vendor, _path = OPENAI, "/chat/completions"

    async def _answer(self, attempt: Attempt) -> ModelReply:
        request, dialect = attempt.request, attempt.dialect
        if dialect.max_tools is not None and len(request.tools) > dialect.max_tools:
            raise ModelError(
                f"{len(request.tools)} tools are offered, and this server takes at most {dialect.max_tools}. "
                "Offer fewer, with when= or skillsets.ToolSearch."
            )
        holds = request.output_schema is not None and dialect.output_format != "none"
        if not (holds and request.tools) or dialect.format_with_tools:
            return await self._exchange(attempt)
        # llama.cpp holds every token to the response format, which leaves no way to call a tool. So the format is
        # sent only once the model has chosen to answer, and has not answered in JSON of its own accord.
        free = await self._exchange(replace(attempt, request=replace(request, output_schema=None), on_text=None))
        if free.calls or is_object(free.text):
            if attempt.on_text is not None and free.text:
                attempt.on_text(free.text)
            return free
        try:
            held = await self._exchange(attempt)
        except ModelError as error:
            billed(error, free.usage)
            raise
        return replace(held, usage=free.usage + held.usage)

    def _body(self, attempt: Attempt, fields: dict[str, Any]) -> bytes:
        request, dialect = attempt.request, attempt.dialect
        system, messages = attempt.history()
        # Reasoning models refuse the old name, and some servers know no other. Settings may say which is wanted.
        limit_key = "max_tokens" if "max_tokens" in fields else dialect.token_limit
        if (limit := request.config.get("max_tokens")) is not None:
            fields.pop("max_completion_tokens", None)
            fields[limit_key] = limit
        if "stream" in fields and dialect.stream_options:
            fields.setdefault("stream_options", {"include_usage": True})
        else:
            fields.pop("stream_options", None)
        if (schema := request.output_schema) is not None and dialect.output_format == "json_schema":
            described = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
            fields["response_format"] = {"type": "json_schema", "json_schema": described}
        elif schema is not None and dialect.output_format == "json_object":
            fields["response_format"] = {"type": "json_object"}
            # This format is refused unless the prompt asks for JSON.
            if "json" not in system.lower():
                system = f"{system}\n\nAnswer in JSON that fits this schema: {encode(schema).decode()}".lstrip()
        return _encode_body(fields, request.tools, "messages", chat_messages(system, messages, attempt))

    def _reader(self, attempt: Attempt) -> ChatReader:
        return ChatReader(attempt)


def _describe(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function | {"strict": True} if is_strict(tool.parameters) else function}


_encode_body = BodyEncoder(_describe)
