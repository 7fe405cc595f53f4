"""Turning a model's reply, whatever is wrong with it, into rows that make a valid history."""

import re
from collections.abc import Mapping
from typing import Any

from skills_di.agent.state.journal import CallState, usage_row
from skills_di.errors import ToolError
from skills_di.limits import Limits
from skills_di.messages import Message, ModelReply
from skills_di.records import Row
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.options import LEGAL_NAME
from skills_di.tools.results import to_json_text
from skills_di.tools.schemas.arguments import read_arguments
from skills_di.tools.tool import Tool

_USABLE_ID = re.compile(r"[\x21-\x7e]{1,64}")


def reply_rows(reply: ModelReply, used_ids: set[str], tools: Mapping[str, Tool], limits: Limits) -> list[Row]:
    """The message, its calls, and results for the calls that cannot run at all."""
    message: Message = {"role": "assistant", "content": (reply.text or None) if reply.calls else reply.text}
    if reply.native is not None:
        message["native"] = reply.native
    rows, refusals, taken = [Row("messages", message)], [], set()
    for index, call in enumerate(reply.calls):
        ours, name = new_call_id(), call.name if isinstance(call.name, str) else ""
        usable = isinstance(call.id, str) and _USABLE_ID.fullmatch(call.id)
        call_id = call.id if usable and call.id not in used_ids and call.id not in taken else f"call_{ours}"
        taken.add(call_id)
        arguments: dict[str, Any] = {}
        try:
            if index >= limits.calls_per_reply:
                raise ToolError(f"A reply may make at most {limits.calls_per_reply} calls, so this one did not run.")
            if reply.truncated and index == len(reply.calls) - 1:
                raise ToolError("The token limit cut this call off, so it did not run. Send it again, shorter.")
            arguments = read_arguments(call.arguments, limits)
        except ToolError as error:
            refusals.append(CallState(ours, call_id, name, "").result_row(f"Error: {error}", is_error=True))
        # Servers refuse a history that holds broken JSON or an illegal name, even their own model's.
        function = {"name": _replayable(name), "arguments": to_json_text(arguments)}
        message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
        version = tools[name].version if name in tools else None
        data = {"id": ours, "call_id": call_id, "tool": name[:200], "arguments": arguments, "version": version}
        rows.append(Row("tool_calls", data))
    return [*rows, *refusals, usage_row(reply.usage)]


def _replayable(name: str) -> str:
    return name if LEGAL_NAME.fullmatch(name) else re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "unnamed"
