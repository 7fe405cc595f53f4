"""A history of Chat messages as Responses items, with the reasoning that Chat messages have no place for.

A reply's `native` is `{"version": 1, "author": "model@host", "output": [...]}`. Its `output` keeps reasoning items
whole, and only the place of each message and call: their content comes from the history, where the session may have
repaired it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skills_di.errors import UsageError
from skills_di.messages import Message

Item = dict[str, Any]

_VERSION = 1
_REASONING_KEYS = ("type", "id", "summary", "content", "encrypted_content")


def text_of(parts: Iterable[Item]) -> str:
    return "".join(part["text"] for part in parts if part["type"] == "output_text")


def native_of(output: Sequence[Item], author: str) -> dict[str, Any] | None:
    """What must go back with this output in later requests, or None if its Chat message says it all."""
    kept: list[Item] = []
    reasoned = False
    for item in output:
        # The server has stored nothing, so it can use only reasoning that carries its own content.
        if item["type"] == "reasoning" and item.get("encrypted_content"):
            kept.append(_pick(item, *_REASONING_KEYS))
            reasoned = True
        elif item["type"] in ("message", "function_call"):
            # An id ties an item to the reasoning before it, and is refused without that.
            place = _pick(item, "type", "phase", "id") if reasoned else _pick(item, "type", "phase")
            kept.append(place | {"length": len(text_of(item["content"]))} if item["type"] == "message" else place)
    while kept and kept[-1]["type"] == "reasoning":  # cut off by the token limit, and refused with nothing after it
        kept.pop()
    if any(item["type"] == "reasoning" or "phase" in item for item in kept):
        return {"version": _VERSION, "author": author, "output": kept}
    return None


def input_items(messages: Sequence[Message], author: str) -> list[Item]:
    """The history as input for the model `author`, which can read no other's reasoning."""
    items: list[Item] = []
    for number, message in enumerate(messages):
        try:
            if (role := message["role"]) == "assistant":
                items += _assistant_items(message, author)
            elif role == "tool":
                output = _input_content(message["content"])
                items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": output})
            else:
                items.append({"role": role, "content": _input_content(message["content"])})
        except (LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"message {number} of the history is not a Chat Completions message: {error!r}") from error
    return items


def _assistant_items(message: Message, author: str) -> list[Item]:
    text = message.get("content") or message.get("refusal") or ""
    if not isinstance(text, str):
        text = "".join(part[part["type"]] for part in text)
    calls = [
        {"type": "function_call", "call_id": call["id"], **_pick(call["function"], "name", "arguments")}
        for call in message.get("tool_calls") or ()
    ]
    native = message.get("native")
    if native and native.get("version") == _VERSION and native.get("author") == author:
        places = native["output"]
        same_text = sum(place.get("length", 0) for place in places) == len(text)
        if same_text and sum(place["type"] == "function_call" for place in places) == len(calls):
            return _replay(places, text, calls)
    return [{"type": "message", "role": "assistant", "content": text}, *calls] if text else calls


def _replay(places: Sequence[Item], text: str, calls: Sequence[Item]) -> list[Item]:
    items, next_calls = [], iter(calls)
    for place in places:
        if place["type"] == "message":
            said, text = text[: place["length"]], text[place["length"] :]
            item = _pick(place, "type", "phase", "id") | {"role": "assistant", "content": said}
            if "id" in item:
                item |= {"status": "completed", "content": [{"type": "output_text", "text": said, "annotations": []}]}
            items.append(item)
        else:
            items.append(place | next(next_calls) if place["type"] == "function_call" else place)
    return items


def _input_content(content: str | Sequence[Item]) -> str | list[Item]:
    return content if isinstance(content, str) else [_input_part(part) for part in content]


def _input_part(part: Item) -> Item:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            image = part["image_url"]
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part


def _pick(source: Mapping[str, Any], *keys: str) -> Item:
    return {key: source[key] for key in keys if source.get(key) is not None}
