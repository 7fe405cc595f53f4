"""A history of Chat messages as Responses items, with the reasoning that Chat messages have no place for.

A reply's `native` is `{"version": 1, "author": "model@host", "output": [...]}`. Its `output` keeps reasoning items
whole, and only the place of each message and call: their content comes from the history, where the session may have
repaired it. Commentary that is no part of the history's text is kept as its place's `text`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from skills_di.messages import Message
from skills_di.models.history import filled, not_a_message, own_native, text_in
from skills_di.models.openai.chat_history import with_files

Item = dict[str, Any]

_VERSION = 1
_REASONING_KEYS = ("type", "id", "summary", "content", "encrypted_content")


def text_of(message: Item) -> str:
    return "".join(part["text"] for part in message["content"] if part["type"] == "output_text")


def is_commentary(item: Item) -> bool:
    return item.get("phase") == "commentary"


def answer_in(output: Sequence[Item]) -> list[Item]:
    """The messages that make the reply's text. Commentary does only if there is nothing else, as before a call."""
    messages = [item for item in output if item["type"] == "message"]
    return [item for item in messages if not is_commentary(item) and text_of(item)] or messages


def native_of(output: Sequence[Item], author: str) -> dict[str, Any] | None:
    """What must go back with this output in later requests, or None if its Chat message says it all."""
    kept: list[Item] = []
    answer = set(map(id, answer_in(output)))
    reasoned = False
    for item in output:
        # The server has stored nothing, so it can use only reasoning that carries its own content.
        if item["type"] == "reasoning" and item.get("encrypted_content"):
            kept.append(_pick(item, *_REASONING_KEYS))
            reasoned = True
        elif item["type"] in ("message", "function_call"):
            # An id ties an item to the reasoning before it, and is refused without that.
            kept.append(place := _pick(item, "type", "phase", "namespace", *(["id"] if reasoned else [])))
            if item["type"] == "message":
                place |= {"length": len(text_of(item))} if id(item) in answer else {"length": 0, "text": text_of(item)}
    while kept and kept[-1]["type"] == "reasoning":  # cut off by the token limit, and refused with nothing after it
        kept.pop()
    if any(item["type"] == "reasoning" or "phase" in item or "namespace" in item for item in kept):
        return {"version": _VERSION, "author": author, "output": kept}
    return None


def input_items(messages: Sequence[Message], author: str | None) -> list[Item]:
    """The history as input for the model `author`, which can read no other's reasoning. With None, there is none."""
    items: list[Item] = []
    for number, message in enumerate(messages):
        try:
            if (role := message["role"]) == "assistant":
                items += _assistant_items(message, author)
            elif role == "tool":
                output = _input_content(with_files(message))
                items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": output})
            else:
                items.append({"role": role, "content": _input_content(with_files(message))})
        except (LookupError, TypeError, AttributeError) as error:
            raise not_a_message(number, error) from error
    return items


def _assistant_items(message: Message, author: str | None) -> list[Item]:
    text = text_in(message["content"])
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    native = author and own_native(message, author, _VERSION)
    if native and (pairs := filled(native["output"], text, calls, "function_call")):
        return [_replayed(place, content) for place, content in pairs]
    return [{"type": "message", "role": "assistant", "content": text}, *calls] if text else calls


def _replayed(place: Item, content: Any) -> Item:
    if place["type"] != "message":
        return place | (content or {})
    said = place.get("text", content)
    item = _pick(place, "type", "phase", "id") | {"role": "assistant", "content": said}
    if "id" in item:
        item |= {"status": "completed", "content": [{"type": "output_text", "text": said, "annotations": []}]}
    return item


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
