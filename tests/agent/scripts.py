"""A scripted model that takes its script from the question, so that one serves any number of sessions."""

import asyncio
import json

from skills_di import Implicit
from skills_di.messages import ModelCall, ModelReply
from tests.support.api_rules import read_chat

tenant = Implicit[int]("tenant", identity=True)


class Follower:
    """The question is a list of replies, each a list of [tool, arguments]. The answer lists the turn's results."""

    name = "scripted"

    async def reply(self, request, on_text=None):
        assert_valid(request.messages)
        await asyncio.sleep(0)
        start = max(i for i, message in enumerate(request.messages) if message["role"] == "user")
        question, *turn = request.messages[start:]
        steps = json.loads(question["content"])[sum(message["role"] == "assistant" for message in turn) :]
        if steps:
            return ModelReply(calls=[ModelCall("", name, arguments) for name, arguments in steps[0]])
        return ModelReply(text=json.dumps([message["content"] for message in turn if message["role"] == "tool"]))


def assert_valid(messages):
    """Raises if the hosted API would refuse this history."""
    read_chat({"model": "any", "messages": [*messages, {"role": "user", "content": "next"}]})


def step(*calls):
    """One reply. A call is a tool's name, or (name, arguments)."""
    return [(call, {}) if isinstance(call, str) else call for call in calls]


async def ask(session, *steps):
    return json.loads(await session.answer(json.dumps(steps)))
