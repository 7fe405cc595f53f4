"""Other tests trust the scripted server to refuse what the hosted API would."""

import pytest

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, ToolDefinition
from tests.models.asking import CLOSED, answered, ask, user
from tests.support.api_rules import Refused, read_chat


def exchange(id="c", name="t", arguments="{}"):
    return answered(ModelReply(calls=[ModelCall(id, name, arguments)]))


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        (exchange()[:1], "no result follows"),
        ([exchange()[0], user("well?"), exchange()[1]], "no result follows"),
        (exchange()[1:], "answers no open call"),
        (exchange() * 2, "is repeated"),
        (exchange(id=""), "has no id"),
        (exchange(name="math.sum"), "illegal name"),
        (exchange(arguments='{"n": '), "not JSON text"),
        (exchange(arguments={}), "not JSON text"),
    ],
)
async def test_refuses_a_bad_history(fake, api, history, complaint):
    with pytest.raises(ModelError, match=f"HTTP 400.*{complaint}"):
        await ask(api("m", base_url=fake.url), [user("hi"), *history])


async def test_refuses_an_illegal_tool_name(fake, api):
    with pytest.raises(ModelError, match="illegal name"):
        await ask(api("m", base_url=fake.url), tools=[ToolDefinition("a b", "", CLOSED)])


def test_refuses_unknown_keys_and_unearned_strictness():
    with pytest.raises(Refused, match="native"):
        read_chat({"model": "m", "messages": [user("hi") | {"native": {}}]})
    tool = {"function": {"name": "t", "strict": True, "parameters": CLOSED | {"required": []}}}
    with pytest.raises(Refused, match="must be required"):
        read_chat({"model": "m", "messages": [user("hi")], "tools": [tool]})
