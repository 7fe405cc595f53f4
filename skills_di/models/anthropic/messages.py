"""The Messages API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skills_di.errors import ModelError
from skills_di.messages import ModelReply, ToolDefinition, Usage
from skills_di.models.anthropic.blocks import TOOL_USE_ID, turns_of
from skills_di.models.anthropic.reader import PAUSES, MessagesReader
from skills_di.models.anthropic.schemas import enforceable, input_schema
from skills_di.models.http.encoding import BodyEncoder
from skills_di.models.replies import billed
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.model import ServedModel
from skills_di.models.served.vendor import Vendor

_MOST_PAUSES = 10
_CACHED = {"type": "ephemeral"}


class AnthropicMessages(ServedModel):
    """A model on Anthropic's Messages API. It marks the prompt for caching, and resends earlier thinking."""

    _path = "/v1/messages"
    _vendor = Vendor(
        name="anthropic",
        hosted_url="https://api.anthropic.com",
        client="anthropic.AsyncAnthropic",
        key_header="X-Api-Key",
        # The API keeps each version as it was. Compatible servers speak this one, and the recorded replies are of it.
        headers={"Anthropic-Version": "2023-06-01"},
        token_variable="ANTHROPIC_AUTH_TOKEN",
    )

    async def _answer(self, attempt: Attempt) -> ModelReply:
        usage = Usage()
        for _ in range(_MOST_PAUSES + 1):
            try:
                reply = await self._exchange(attempt)
            except ModelError as error:
                if attempt.begun:
                    billed(error, usage)
                raise
            usage += reply.usage
            if reply.finish_reason not in PAUSES or reply.native is None:
                return replace(reply, usage=usage) if attempt.begun else reply
            attempt = replace(attempt, begun=reply.native["begun"])
        raise billed(ModelError(f"the server paused the reply more than {_MOST_PAUSES} times."), usage)

    def _body(self, attempt: Attempt, fields: dict[str, Any]) -> bytes:
        request, dialect = attempt.request, attempt.dialect
        system, messages = attempt.history(TOOL_USE_ID)
        if not attempt.thinks:
            fields.pop("thinking", None)
        if (limit := request.config.get("max_tokens")) is not None:
            fields["max_tokens"] = limit
        elif "max_tokens" not in fields:
            budget = thinking.get("budget_tokens", 0) if isinstance(thinking := fields.get("thinking"), Mapping) else 0
            fields["max_tokens"] = dialect.default_max_tokens + budget
        # The request's own mark follows the conversation's end and changes no message. The mark on the system prompt
        # lets other conversations share the tools and the prompt.
        if (mark := fields.pop("cache_control", _CACHED)) and dialect.cache_control:
            fields["cache_control"] = mark
            if system.strip():
                fields["system"] = [{"type": "text", "text": system, "cache_control": mark}]
        elif system.strip():
            fields["system"] = system
        wanted = request.output_schema if dialect.output_format == "json_schema" else None
        if wanted is not None and (schema := enforceable(wanted)) is not None:
            format = {"type": "json_schema", "schema": schema}
            fields["output_config"] = {**fields.get("output_config", {}), "format": format}
        return _encode_body(fields, request.tools, "messages", turns_of(messages, attempt))

    def _reader(self, attempt: Attempt) -> MessagesReader:
        return MessagesReader(attempt)


def _describe(tool: ToolDefinition) -> dict[str, Any]:
    # Never `strict`: the API limits strict schemas across a whole request, and the session validates anyway.
    return {"name": tool.name, "description": tool.description, "input_schema": input_schema(tool.parameters)}


_encode_body = BodyEncoder(_describe)
