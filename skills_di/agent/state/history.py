"""Checking a history that a user supplies."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from skills_di.errors import UsageError
from skills_di.messages import Message

_ROLES = ("user", "assistant", "tool", "system", "developer")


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
        if not flat:
            messages[-1].pop("files", None)  # Those stay with the session that they came from.
    if waiting:
        raise UsageError(f"the history has no result for the tool call {waiting[0]!r}.")
    return messages
