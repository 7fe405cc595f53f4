"""Checking a history that a user supplies, and choosing how much of one the model is sent."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skills_di.errors import UsageError
from skills_di.limits import Limits
from skills_di.messages import Message

_ROLES = ("user", "assistant", "tool", "system", "developer")
ANSWER_AGAIN = "Answer again, with JSON alone:"
"""How our message begins when an answer did not fit `output=`. It has the user's role, but begins no turn."""


def is_question(message: Message) -> bool:
    content = message.get("content")
    return message["role"] == "user" and not (isinstance(content, str) and content.startswith(ANSWER_AGAIN))


def checked_history(history: Iterable[Mapping[str, Any]]) -> list[Message]:
    """A copy of the messages, if they are Chat Completions dicts in which each call has one result."""
    messages: list[Message] = []
    waiting: list[str] = []
    for index, message in enumerate(history):
        role = message.get("role") if type(message) is dict or isinstance(message, Mapping) else None
        if role not in _ROLES:
            raise UsageError(f"history[{index}] is not a dict with a role among {', '.join(_ROLES)}.")
        if role == "tool":
            if message.get("tool_call_id") not in waiting:
                raise UsageError(f"history[{index}] is a tool result that answers no open call.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif calls := message.get("tool_calls"):
            if not (isinstance(calls, list) and all(isinstance(c, dict) and type(c.get("id")) is str for c in calls)):
                raise UsageError(f"the tool_calls of history[{index}] are not a list of dicts, each with an id.")
            waiting = [call["id"] for call in calls]
        flat = len(message) == 2 and type(message.get("content")) is str
        messages.append({**message} if flat else copy.deepcopy({**message}))
    if waiting:
        raise UsageError(f"the history has no result for the tool call {waiting[0]!r}.")
    return messages


def window(messages: Sequence[Message], turn_start: int, limits: Limits) -> Sequence[Message]:
    """The latest whole turns that fit the limits. A call is never parted from its result.

    If the current turn alone is too long, its question and its latest steps are sent, and at least one step.
    """
    if limits.history_messages is None and limits.history_chars is None:
        return list(messages)
    question = messages[turn_start]
    count, chars = 1, _size(question)
    start = None
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if index != turn_start:
            count, chars = count + 1, chars + _size(message)
        if start is not None and (
            count > (limits.history_messages or count) or chars > (limits.history_chars or chars)
        ):
            break
        if index == 0 or (message["role"] != "tool" if index >= turn_start else is_question(message)):
            start = index
    assert start is not None
    return [question, *messages[start:]] if start > turn_start else messages[start:]


def _size(message: Message) -> int:
    content = message.get("content") or ""
    calls = message.get("tool_calls") or ()
    return len(str(content)) + sum(len(call["function"]["arguments"]) for call in calls if "function" in call)
