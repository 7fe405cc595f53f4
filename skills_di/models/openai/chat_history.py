"""A history as Chat Completions messages, with its files and with the reasoning that the model wants back.

A reply's `native` is `{"version": 1, "author": "chat:model@host", "message": {...}, "calls": [{...}]}`: the fields that
the dialect replays, of the message and of each of its calls.
"""

from collections.abc import Sequence
from typing import Any

from skills_di.files import PDF, File
from skills_di.messages import Message
from skills_di.models.history import NO_REPLY, base64_of, own_native
from skills_di.models.served.attempt import Attempt

Fields = dict[str, Any]

_VERSION = 1
_OUR_KEYS = frozenset({"native", "files", "is_error"})
# What Google documents for a call that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def native_of(of_message: Fields, of_calls: Sequence[Fields], attempt: Attempt) -> dict[str, Any] | None:
    if not (of_message or any(of_calls)):
        return None
    return {"version": _VERSION, "author": f"chat:{attempt.author}", "message": of_message, "calls": list(of_calls)}


def chat_messages(system: str, history: Sequence[Message], attempt: Attempt) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": system}] if system else []
    of_results: list[Fields] = []
    for message in history:
        role = message["role"]
        if of_results and role != "tool":
            messages += _shown_after_results(of_results, attempt)
            of_results = []
        if len(message) == 2:
            messages.append(message)
            continue
        sent = {key: value for key, value in message.items() if key not in _OUR_KEYS}
        if role == "assistant":
            _add_reasoning(sent, own_native(message, f"chat:{attempt.author}", _VERSION), attempt)
        elif "files" in message and role == "tool":
            whose = {"type": "text", "text": f"The files in the result of call {message['tool_call_id']}:"}
            of_results += [whose, *map(file_part, message["files"])]
        elif "files" in message:
            sent["content"] = with_files(message)
        messages.append(sent)
    return messages + _shown_after_results(of_results, attempt) if of_results else messages


def with_files(message: Message) -> Any:
    """The message's content, with its files as further parts."""
    content = message["content"]
    if "files" not in message:
        return content
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*parts, *map(file_part, message["files"])]


def file_part(file: File) -> Fields:
    url = f"data:{file.media_type};base64,{base64_of(file)}"
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name or "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _shown_after_results(parts: list[Fields], attempt: Attempt) -> list[Message]:
    """A result can hold only text, and nothing may come between the results of one reply."""
    shown = {"role": "user", "content": parts}
    return [NO_REPLY, shown] if attempt.dialect.reply_after_results else [shown]


def _add_reasoning(sent: Message, native: Any, attempt: Attempt) -> None:
    dialect, calls = attempt.dialect, sent.get("tool_calls", [])
    if native and attempt.replays and len(native["calls"]) == len(calls):
        for target, fields in zip([sent, *calls], [native["message"], *native["calls"]], strict=True):
            target.update((key, value) for key, value in fields.items() if key in dialect.replayed)
    if calls and dialect.calls_need_reasoning:
        sent.setdefault("reasoning_content", "")
    if calls and dialect.calls_need_signature and not any("extra_content" in each for each in (sent, *calls)):
        calls[0]["extra_content"] = _NO_SIGNATURE
