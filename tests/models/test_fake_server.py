"""Other tests trust the scripted server to refuse what the hosted API would."""

import pytest

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, ToolDefinition
from skills_di.models.openai.items import input_items
from tests.models.asking import CLOSED, answered, ask, user
from tests.support.anthropic_rules import read_messages
from tests.support.api_rules import Refused, read_chat, read_responses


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
def test_refuses_a_bad_history(history, complaint):
    with pytest.raises(Refused, match=complaint):
        read_chat({"model": "m", "messages": [user("hi"), *history]})
    with pytest.raises(Refused, match=complaint):
        read_responses({"model": "m", "input": input_items([user("hi"), *history], None)})


USE = {"type": "tool_use", "id": "c", "name": "t", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "done"}
TEXT = {"type": "text", "text": "words"}


def turns(said, given):
    return {"messages": [user("hi"), {"role": "assistant", "content": said}, user(given)]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"stream_options": {}}, "Extra inputs"),
        ({"messages": [{"role": "system", "content": "hi"}]}, "roles"),
        ({"messages": [user(" ")]}, "non-whitespace"),
        (turns([USE], [TEXT]), "no result follows"),
        (turns([USE], [TEXT, RESULT]), "results come first"),
        (turns([USE | {"id": "a.b"}], [RESULT]), "should match pattern"),
        (turns([USE | {"input": "{}"}], [RESULT]), "valid dictionary"),
        (turns([{"type": "thinking", "thinking": "", "signature": "forged"}, TEXT], "and?"), "different conversation"),
        (turns([USE], [RESULT]) | {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "Expected `thinking`"),
        ({"system": [TEXT | {"cache_control": {"type": "ephemeral"}}] * 5}, "maximum of 4"),
        ({"tools": [{"name": "t", "input_schema": CLOSED | {"anyOf": []}}]}, "at the top level"),
        ({"output_config": {"format": {"type": "json_schema", "schema": CLOSED | {"minProperties": 1}}}}, "keyword"),
    ],
)
def test_refuses_what_anthropic_would(change, complaint):
    body, headers = {"model": "m", "max_tokens": 2000, "messages": [user("hi")]}, {"anthropic-version": "2023-06-01"}
    assert read_messages(body, headers).question == "hi"
    with pytest.raises(Refused, match=complaint):
        read_messages(body | change, headers)


async def test_refuses_an_illegal_tool_name(fake, any_api):
    with pytest.raises(ModelError, match="illegal name"):
        await ask(any_api("m", base_url=fake.url), tools=[ToolDefinition("a b", "", CLOSED)])


def test_refuses_unknown_keys_and_unearned_strictness():
    with pytest.raises(Refused, match="native"):
        read_chat({"model": "m", "messages": [user("hi") | {"native": {}}]})
    tool = {"function": {"name": "t", "strict": True, "parameters": CLOSED | {"required": []}}}
    with pytest.raises(Refused, match="must be required"):
        read_chat({"model": "m", "messages": [user("hi")], "tools": [tool]})
