import json

import pytest

from skills_di.errors import UsageError
from skills_di.messages import ModelRequest, ToolDefinition
from skills_di.testing import ScriptedModel, assert_hidden

SECRET = 'pä"ss\nword'


async def sent(**parts):
    model = ScriptedModel("ok", "ok")
    await model.reply(ModelRequest(messages=[{"role": "user", "content": "hello"}]))
    await model.reply(ModelRequest(**{"messages": [], **parts}))
    return model


def result(content):
    return {"messages": [{"role": "tool", "tool_call_id": "c", "content": content}]}


@pytest.mark.parametrize(
    "parts",
    [
        {"system": f"the key is {SECRET}."},
        result(SECRET),
        result(json.dumps({"key": SECRET})),
        result(json.dumps(SECRET, ensure_ascii=False)),
        result(json.dumps([json.dumps(SECRET)])),
        result([{"type": "text", "text": SECRET}]),
        {"tools": [ToolDefinition("t", SECRET, {})]},
        {"tools": [ToolDefinition("t", "", {"properties": {SECRET: {}}})]},
        {"config": {"model": SECRET}},
        {"output_schema": {"enum": [SECRET]}},
    ],
)
async def test_finds_a_value_anywhere(parts):
    model = await sent(**parts)
    assert_hidden(model, "absent")
    with pytest.raises(AssertionError, match="reached the model in request 2"):
        assert_hidden(model, "absent", SECRET)


async def test_finds_a_number_and_says_where():
    model = await sent(tools=[ToolDefinition("t", "", {"default": 4711})])
    with pytest.raises(AssertionError, match=r"tools\[0\].parameters.default"):
        assert_hidden(model, 4711)


async def test_digits_in_a_call_id_are_no_leak():
    asked = {"role": "assistant", "tool_calls": [{"id": "call_42", "function": {"name": "t", "arguments": "{}"}}]}
    assert_hidden(await sent(messages=[asked, {"role": "tool", "tool_call_id": "call_42", "content": ""}]), 42)


async def test_never_passes_without_checking():
    with pytest.raises(AssertionError, match="no request"):
        assert_hidden(ScriptedModel(), SECRET)
    with pytest.raises(UsageError):
        assert_hidden(await sent())
