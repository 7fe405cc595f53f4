"""A history of Chat messages as turns of content blocks, with the thinking that Chat messages have no place for.

A reply's `native` is `{"version": 1, "author": "messages:model@host", "content": [...]}`. Its `content` keeps thinking
and the server's own blocks whole, and only the place of each text and call.

The newest models bind thinking to all that came before it, and refuse it once the prompt, the tools or the window have
changed. The request is then repeated without thinking, and its reply's `native` gets `"restart": true`. No later
request sends the thinking from before that reply, so a change costs one refusal, and later thinking stays valid.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from skills_di.errors import UsageError
from skills_di.files import PDF, File
from skills_di.messages import Message
from skills_di.models.anthropic.arguments import as_sent
from skills_di.models.history import NO_QUESTION, NO_REPLY, base64_of, filled, not_a_message, own_native, text_in
from skills_di.models.http.encoding import decode
from skills_di.models.served.attempt import Attempt

Block = dict[str, Any]

TOOL_USE_ID = "[A-Za-z0-9_-]+"
_VERSION = 1
_THINKING = ("thinking", "redacted_thinking")


def native_of(blocks: Sequence[Block], attempt: Attempt) -> dict[str, Any] | None:
    """What must go back with these blocks in later requests, or None if their Chat message says it all."""
    if attempt.replays and all(block["type"] in ("text", "tool_use") for block in blocks):
        return None
    places = [_place(block) for block in blocks]
    while places and places[-1]["type"] in _THINKING:  # cut off by the token limit, and refused with nothing after it
        places.pop()
    native = {"version": _VERSION, "author": f"messages:{attempt.author}", "content": places}
    return native if attempt.replays else native | {"restart": True}


def _place(block: Block) -> Block:
    match block["type"]:
        case "text":
            cited = {"citations": block["citations"]} if block.get("citations") else {}
            return {"type": "text", "length": len(block["text"]), **cited}
        case "tool_use":
            return {"type": "tool_use"}
    return block


def turns_of(messages: Sequence[Message], attempt: Attempt) -> list[Message]:
    author = f"messages:{attempt.author}"
    natives = {
        number: native
        for number, message in enumerate(messages)
        if "native" in message and (native := own_native(message, author, _VERSION))
    }
    thinks_from = max((number for number, native in natives.items() if native.get("restart")), default=0)
    turns: list[Message] = []
    results: list[Block] | None = None
    for number, message in enumerate(messages):
        # Most of a long history is plain text, which goes as it is.
        if len(message) == 2 and type(content := message["content"]) is str and content and not content.isspace():
            turns.append(message)
            results = None
            continue
        role = message["role"]
        try:
            if role == "tool":
                if results is None:
                    turns.append({"role": "user", "content": (results := [])})
                results.append(_result(message))
                continue
            results = None
            if role == "assistant":
                blocks = _said(message, natives.get(number), attempt.replays and number >= thinks_from)
                turns.append({"role": role, "content": blocks} if blocks else NO_REPLY)
            else:
                turns.append({"role": role, "content": blocks} if (blocks := _given(message)) else NO_QUESTION)
        except (LookupError, TypeError, AttributeError) as error:
            raise not_a_message(number, error) from error
    return [*turns, {"role": "assistant", "content": attempt.begun}] if attempt.begun else turns


def _said(message: Message, native: Mapping[str, Any] | None, with_thinking: bool) -> list[Block]:
    text = text_in(message["content"])
    calls = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": as_sent(decode(call["function"]["arguments"])),
        }
        for call in message.get("tool_calls", ())
    ]
    if not (pairs := native and filled(native["content"], text, calls, "tool_use")):
        return [*_text(text), *calls]
    blocks: list[Block] = []
    for place, content in pairs:
        if place["type"] == "text":
            cited = {"citations": place["citations"]} if "citations" in place else {}
            blocks += [block | cited for block in _text(content)]
        elif with_thinking or place["type"] not in _THINKING:
            blocks.append(content or place)
    return blocks


def _result(message: Message) -> Block:
    result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    plain = isinstance(message["content"], str) and "files" not in message
    result["content"] = message["content"] if plain and message["content"].strip() else _given(message) or "(Nothing.)"
    return result | {"is_error": True} if "is_error" in message else result


def _given(message: Message) -> list[Block]:
    content = message["content"]
    said = _text(content) if isinstance(content, str) else [block for part in content for block in _blocks(part)]
    return [*said, *map(_file, message.get("files", ()))]


def _text(text: str) -> list[Block]:
    """The API refuses a block that is blank."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _file(file: File) -> Block:
    source = {"type": "base64", "media_type": file.media_type, "data": base64_of(file)}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def _blocks(part: Block) -> list[Block]:
    """An imported message's part."""
    match part:
        case {"type": "text", "text": text}:
            return _text(text)
        case {"type": "image_url", "image_url": {"url": url}}:
            return [{"type": "image", "source": _source(url)}]
        case {"type": "file", "file": {"file_data": url}}:
            return [{"type": "document", "source": _source(url)}]
        case {"type": "file" | "input_audio" as kind}:
            return _text(f"(A part of type {kind} cannot be shown to you.)")
        case {"type": str()}:
            return [part]
    raise UsageError("a part of a message's content must be a dict with a type.")


def _source(url: str) -> Block:
    head, is_inline, data = url.partition(";base64,")
    if is_inline and head.startswith("data:"):
        return {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
    return {"type": "url", "url": url}
