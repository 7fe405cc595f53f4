"""Turning a model's reply, whatever is wrong with it, into rows that make a valid history."""

import re
from typing import Any

from skills_di.agent.state import rows
from skills_di.errors import ToolError
from skills_di.injection.running.threads import Outcome
from skills_di.json_values import to_json_text
from skills_di.messages import Message, ModelReply
from skills_di.records import Row
from skills_di.tools.calling.current import new_call_id, random_call_id
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.offer import Offer
from skills_di.tools.options import LEGAL_NAME
from skills_di.tools.schemas.arguments import read_arguments

_USABLE_ID = re.compile(r"[\x21-\x7e]{1,64}")


def read_reply(
    reply: ModelReply, used_ids: set[str], offer: Offer, frame: Frame
) -> tuple[list[Row], dict[str, Attempt]]:
    """The rows of the message and its calls; and the calls that cannot run at all, by their ids in the history."""
    limits = frame.limits
    message: Message = {"role": "assistant", "content": (reply.text or None) if reply.calls else reply.text}
    # One call past the limit is kept, to carry the refusal of them all. What the model wants back would name the rest.
    calls = reply.calls[: limits.calls_per_reply + 1]
    if reply.native is not None and len(calls) == len(reply.calls):
        message["native"] = reply.native
    new, broken, taken = [rows.message(message)], {}, set()
    for index, call in enumerate(calls):
        name = call.name if isinstance(call.name, str) else ""
        is_usable = isinstance(call.id, str) and _USABLE_ID.fullmatch(call.id)
        model_id = (
            call.id if is_usable and call.id not in used_ids and call.id not in taken else f"call_{random_call_id()}"
        )
        taken.add(model_id)
        arguments: dict[str, Any] = {}
        try:
            if index >= limits.calls_per_reply:
                raise ToolError(_too_many(limits.calls_per_reply, len(reply.calls)))
            if reply.truncated and index == len(reply.calls) - 1:
                raise ToolError("The token limit cut this call off, so it did not run. Send it again, shorter.")
            arguments = read_arguments(call.arguments, limits)
            call_id = new_call_id(frame, name, arguments)
        except ToolError as error:
            call_id = random_call_id()
            broken[model_id] = Attempt(call_id, name, arguments, settled=Outcome(error=error))
        # Servers refuse a history that holds broken JSON or an illegal name, even their own model's.
        function = {"name": _replayable(name), "arguments": to_json_text(arguments)}
        message.setdefault("tool_calls", []).append({"id": model_id, "type": "function", "function": function})
        tool = offer.get(name)
        version = tool.version if tool and tool.name in offer.tools else None
        new.append(rows.call(call_id, model_id, name[:200], arguments, version))
    return new, broken


def _too_many(limit: int, made: int) -> str:
    rest = f" Nor did the {made - limit - 1:,} after it." if made > limit + 1 else ""
    return f"A reply may make at most {limit} calls, so this one did not run.{rest}"


def _replayable(name: str) -> str:
    return name if LEGAL_NAME.fullmatch(name) else re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "unnamed"
