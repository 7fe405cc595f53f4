"""From a history as it is stored or imported to one that the strictest server takes, on any API.

What a message becomes depends only on the messages before it, so one request is a prefix of the next.
"""

import hashlib
import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from skills_di.errors import UsageError
from skills_di.files import SHOWN_TYPES, File
from skills_di.messages import Message, ModelRequest
from skills_di.models.http.encoding import decode, encode

NO_REPLY: Message = {"role": "assistant", "content": "(No reply.)"}
NO_QUESTION: Message = {"role": "user", "content": "(No message.)"}
NOT_SHOWN = "(A file named here cannot be shown to you.)"

# The API's own keys, ours, and those that some servers document. An importer's ids and times are none of these.
_KEYS = frozenset(
    {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "audio", "function_call", "native"}
    | {"reasoning", "reasoning_content", "reasoning_details", "extra_content", "cache_control"}
)
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_compiled = lru_cache(maxsize=64)(re.compile)


def sendable(
    request: ModelRequest, *, call_id: str, user_never_after: Collection[str], files: bool = True
) -> tuple[str, list[Message]]:
    """The one system prompt, and the other messages, which must not be changed.

    They are Chat messages with three more keys: `native`, `is_error`, and `files`, now a list of the `File`s to show.
    Each call has an id of its own that fits the pattern `call_id`, a legal name, and a JSON object as its arguments.
    With any roles in `user_never_after`, the assistant never begins or speaks twice in a row either.
    """
    system = [request.system] if request.system else []
    messages: list[Message] = []
    calls = _Calls(call_id)
    last = "assistant"
    for number, message in enumerate(request.messages):
        try:
            role, content = message["role"], message.get("content")
            if role in ("system", "developer"):
                system.append(text_in(content))
                continue
            if len(message) != 2 or type(content) is not str:
                message = _cleaned(message, request, calls, files)
            if role == "assistant" and not (message["content"] or "tool_calls" in message):
                continue
        except (LookupError, TypeError, AttributeError) as error:
            raise not_a_message(number, error) from error
        # Something is put between them, because joining two messages would change one that is already cached.
        if role == "user" and last in user_never_after:
            messages.append(NO_REPLY)
        elif user_never_after and role == last == "assistant":
            messages.append(NO_QUESTION)
        messages.append(message)
        last = role
    return "\n\n".join(filter(None, system)), messages


def not_a_message(number: int, error: Exception) -> UsageError:
    return UsageError(f"message {number} of the history is not a Chat Completions message: {error!r}")


def text_in(content: str | Iterable[Mapping[str, Any]] | None) -> str:
    """The words of a message whose parts are all text or refusals."""
    return content if isinstance(content, str) else "".join(part[part["type"]] for part in content or ())


def base64_of(file: File) -> str:
    return b64encode(file.data).decode()


def own_native(message: Message, author: str, version: int) -> Mapping[str, Any] | None:
    """The message's `native`, if `author` wrote it in this version of its form. No model can read another's."""
    native = message.get("native")
    if isinstance(native, Mapping) and native.get("author") == author and native.get("version") == version:
        return native
    return None


def filled(
    places: Sequence[dict[str, Any]], text: str, calls: Sequence[Any], call_type: str
) -> list[tuple[dict[str, Any], Any]] | None:
    """Each place of a `native` with its share of the text, its call, or None. None if the message no longer fits.

    A `native` keeps only the `length` of a text and the position of a call. Their content comes from the history, where
    the session may have repaired it.
    """
    same_text = sum(place.get("length", 0) for place in places) == len(text)
    if not same_text or sum(place["type"] == call_type for place in places) != len(calls):
        return None
    pairs: list[tuple[dict[str, Any], Any]] = []
    start, next_calls = 0, iter(calls)
    for place in places:
        if "length" in place:
            pairs.append((place, text[start : start + place["length"]]))
            start += place["length"]
        else:
            pairs.append((place, next(next_calls) if place["type"] == call_type else None))
    return pairs


def is_object(text: str) -> bool:
    try:
        return isinstance(decode(text), dict)
    except ValueError:
        return False


class _Calls:
    """Repairs the calls of one history, and remembers which id each result must now have."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._taken: set[str] = set()
        self._waiting: dict[str, list[str]] = {}

    def repaired(self, call: Mapping[str, Any]) -> dict[str, Any]:
        given = id = call["id"]
        if id in self._taken or not _compiled(self._pattern).fullmatch(id):
            id = _short_id(id)
            while id in self._taken:
                id = _short_id(id)
        self._taken.add(id)
        self._waiting.setdefault(given, []).append(id)
        if "function" not in call:
            return {**call, "id": id}
        name, arguments = call["function"]["name"], call["function"].get("arguments")
        if not _LEGAL_NAME.fullmatch(name):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "unnamed"
        if isinstance(arguments, Mapping):
            arguments = encode(arguments).decode()
        elif not (isinstance(arguments, str) and is_object(arguments)):
            arguments = "{}"
        repaired = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        return repaired | {"extra_content": call["extra_content"]} if call.get("extra_content") else repaired

    def answered(self, given: str) -> str:
        waiting = self._waiting.get(given)
        return waiting.pop(0) if waiting else given


def _short_id(id: str) -> str:
    return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:9]


def _cleaned(message: Message, request: ModelRequest, calls: _Calls, show_files: bool) -> Message:
    cleaned = {key: value for key, value in message.items() if key in _KEYS and (value or value == "")}
    if "tool_calls" in cleaned:
        cleaned["tool_calls"] = [calls.repaired(call) for call in cleaned["tool_calls"]]
    cleaned.setdefault("content", cleaned.pop("refusal", None if "tool_calls" in cleaned else ""))
    if message["role"] == "tool":
        cleaned["tool_call_id"] = calls.answered(message["tool_call_id"])
        if message["tool_call_id"] in request.failed_calls:
            cleaned["is_error"] = True
    if wanted := [reference for reference in message.get("files") or () if reference["media_type"] in SHOWN_TYPES]:
        shown = [request.files[each["id"]] for each in wanted if show_files and each["id"] in request.files]
        if shown:
            cleaned["files"] = shown
        if len(shown) < len(wanted):
            cleaned["content"] = f"{text_in(cleaned['content'])}\n{NOT_SHOWN}"
    return cleaned
