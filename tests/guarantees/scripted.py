"""Scripted models that add each request to a cell's record of what went out."""

import json
from dataclasses import replace

from skills_di.messages import ModelCall, ModelReply
from tests.agent.scripts import Follower

HANDOFF = "transfer_to_specialist"


def question(name, *calls):
    """What makes a `Scripted` model call one tool, in one reply, with each of these sets of arguments."""
    return json.dumps([[(name, arguments) for arguments in calls]])


class Scripted(Follower):
    """Makes the calls in its `question`, and answers with the JSON list of their results."""

    def __init__(self, sent):
        self._sent = sent
        self.schemas = {}

    async def reply(self, request, on_text=None):
        self._sent.append(repr(request))
        self.schemas |= {tool.name: tool.parameters for tool in request.tools}
        return await super().reply(replace(request, messages=[*_as_scripts(request.messages)]), on_text)


def _as_scripts(messages):
    """Without a handoff, which is no step of the question. Any other text from the user asks for no calls."""
    handoffs = set()
    for message in messages:
        ids = {call["id"] for call in message.get("tool_calls") or () if call["function"]["name"] == HANDOFF}
        handoffs |= ids
        if message["role"] == "user" and not message["content"].startswith("[["):
            yield message | {"content": "[]"}
        elif not ids and message.get("tool_call_id") not in handoffs:
            yield message


class ScriptedUsher:
    """Hands every session off."""

    name = "scripted"

    async def reply(self, request, on_text=None):
        return ModelReply(calls=[ModelCall("", HANDOFF, "{}")])


class ScriptedRelay:
    """Passes its question to the tool `inner`, and answers with the result."""

    name = "scripted"

    def __init__(self, sent):
        self._sent = sent

    async def reply(self, request, on_text=None):
        self._sent.append(repr(request))
        last = request.messages[-1]
        if last["role"] == "user":
            return ModelReply(calls=[ModelCall("", "inner", json.dumps({"note": last["content"]}))])
        return ModelReply(text=f"It said: {last['content']}")


class ScriptedEcho:
    """Answers with its system prompt."""

    name = "scripted"

    def __init__(self, sent):
        self._sent = sent

    async def reply(self, request, on_text=None):
        self._sent.append(repr(request))
        return ModelReply(text=request.system)
