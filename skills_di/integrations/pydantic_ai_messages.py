"""Our history as pydantic-ai's messages, and its response as our reply.

A reply's `native` is `{"version": 1, "author": "pydantic-ai:vendor:model", "provider": ..., "parts": [...]}`. It keeps
thinking whole, and of each text and call only its place and what the vendor attached to it, such as a signature.
"""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from skills_di._extras import needs_extra
from skills_di.messages import Message, ModelReply, ModelRequest, Usage
from skills_di.models.history import filled, not_a_message, own_native, sendable, text_in
from skills_di.models.replies import is_cut_off, label, model_call

with needs_extra("Using a model of pydantic-ai", "pydantic-ai"):
    from pydantic_ai import messages as theirs

_VERSION = 1
_ATTACHED = ("id", "provider_name", "provider_details")


def messages_for(request: ModelRequest, author: str) -> list[theirs.ModelMessage]:
    system, history = sendable(request, call_id="[A-Za-z0-9_-]{1,64}", user_never_after=("user", "tool"))
    messages: list[theirs.ModelMessage] = []
    names: dict[str, str] = {}
    parts: list[theirs.ModelRequestPart] = []
    for number, message in enumerate(history):
        try:
            if message["role"] == "assistant":
                names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls", ())}
                messages += [theirs.ModelRequest(parts), _response(message, own_native(message, author, _VERSION))]
                parts = []
            elif message["role"] == "tool":
                id = message["tool_call_id"]
                outcome: Any = "failed" if "is_error" in message else "success"
                parts.append(theirs.ToolReturnPart(names[id], _content(message), id, outcome=outcome))
            else:
                parts.append(theirs.UserPromptPart(_content(message)))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise not_a_message(number, error) from error
    return [*messages, theirs.ModelRequest(parts, instructions=system or None)]


def reply_from(response: theirs.ModelResponse, author: str) -> ModelReply:
    texts = [part for part in response.parts if isinstance(part, theirs.TextPart)]
    calls = [part for part in response.parts if isinstance(part, theirs.ToolCallPart)]
    used = response.usage
    thinking = min(used.output_reasoning_tokens or used.details.get("reasoning_tokens", 0), used.output_tokens)
    usage = Usage(1, used.input_tokens, used.output_tokens, used.cache_read_tokens, thinking, used.cache_write_tokens)
    return ModelReply(
        text="".join(part.content for part in texts),
        calls=tuple(model_call(call.tool_call_id, call.tool_name, call.args) for call in calls),
        usage=usage,
        truncated=is_cut_off(response.finish_reason, usage),
        native=_native_of(response, author),
        id=label(response.provider_response_id),
        model=label(response.model_name),
        finish_reason=response.finish_reason,
    )


def _content(message: Message) -> Any:
    content = message["content"]
    if isinstance(content, str) and "files" not in message:
        return content
    said = [content] if isinstance(content, str) else list(map(_imported_part, content))
    return [*said, *(theirs.BinaryContent(file.data, media_type=file.media_type) for file in message.get("files", ()))]


def _imported_part(part: Mapping[str, Any]) -> Any:
    match part:
        case {"type": "text", "text": text}:
            return text
        case {"image_url": {"url": url}} | {"file": {"file_data": url}} if url.startswith("data:"):
            return theirs.BinaryContent.from_data_uri(url)
        # For some vendors pydantic-ai would download it, and the library never fetches a URL for a file.
        case {"image_url": {"url": url}}:
            return f"(An image at {url} cannot be shown to you.)"
    return f"(A part of type {part['type']} cannot be shown to you.)"


def _native_of(response: theirs.ModelResponse, author: str) -> dict[str, Any] | None:
    places: list[dict[str, Any]] = []
    for part in response.parts:
        place: dict[str, Any]
        if isinstance(part, theirs.TextPart):
            place = {"type": "text", "length": len(part.content)}
        elif isinstance(part, theirs.ToolCallPart):
            place = {"type": "call"}
        elif isinstance(part, theirs.ThinkingPart):
            place = {"type": "thinking", "content": part.content, "signature": part.signature}
        else:
            continue
        places.append(place | {key: value for key in _ATTACHED if (value := getattr(part, key)) is not None})
    if not any(place["type"] == "thinking" or place.get("provider_details") for place in places):
        return None
    parts = to_jsonable_python(places, bytes_mode="base64", serialize_unknown=True)
    return {"version": _VERSION, "author": author, "provider": response.provider_name, "parts": parts}


def _response(message: Message, native: Mapping[str, Any] | None) -> theirs.ModelResponse:
    text, calls = text_in(message["content"]), message.get("tool_calls", [])
    if native is None or (pairs := filled(native["parts"], text, calls, "call")) is None:
        native, pairs = {}, [({"type": "text"}, text), *(({"type": "call"}, call) for call in calls)]
    parts: list[theirs.ModelResponsePart] = []
    for place, content in pairs:
        attached = {key: place[key] for key in _ATTACHED if key in place}
        if place["type"] == "thinking":
            parts.append(theirs.ThinkingPart(place["content"], signature=place["signature"], **attached))
        elif place["type"] == "call":
            function = content["function"]
            parts.append(theirs.ToolCallPart(function["name"], function["arguments"], content["id"], **attached))
        elif content:
            parts.append(theirs.TextPart(content, **attached))
    return theirs.ModelResponse(parts, provider_name=native.get("provider"))
