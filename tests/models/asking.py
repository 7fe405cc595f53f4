"""Short ways to write a request and a history."""

import json
from pathlib import Path

from skills_di.files import reference_to
from skills_di.messages import ModelRequest, ToolDefinition

CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
COUNT = ToolDefinition("count", "Count to n.", CLOSED)


def user(content):
    return {"role": "user", "content": content}


async def ask(model, question="hi", *, stream=False, **parts):
    """The reply to a question or a history. If streamed, its pieces must add up to its text."""
    pieces = []
    messages = [user(question)] if isinstance(question, str) else question
    reply = await model.reply(ModelRequest(messages=messages, **parts), pieces.append if stream else None)
    assert "".join(pieces) == (reply.text if stream else "")
    return reply


def answered(reply, result="done"):
    """The messages that a session adds for a reply."""
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.calls
        ]
    if reply.native:
        message["native"] = reply.native
    return [message, *({"role": "tool", "tool_call_id": call.id, "content": result} for call in reply.calls)]


def attached(message, *files):
    """The message as a session stores it when it has files."""
    return message | {"files": [reference_to(file) for file in files]}


def kept_native(name):
    return json.loads(Path(__file__).with_name(f"native_{name}.json").read_text())
