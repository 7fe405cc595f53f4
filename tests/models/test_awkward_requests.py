"""Bills of replies that cannot be used, and requests that a server refuses as they stand. The server is scripted."""

from base64 import b64encode

import pytest

from skills_di import SkillsAgent, Tool, view_action
from skills_di.errors import ModelError
from skills_di.models import AnthropicMessages, OpenAIChat, OpenAIResponses
from tests.serving.office import collect, picture
from tests.support.api_rules import require
from tests.support.fake_openai import FakeOpenAI, Raw, failure, script

USAGE = {"input_tokens": 500, "output_tokens": 9}


def chat(text, reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": reason}
    return Raw({"choices": [choice], "usage": {"prompt_tokens": 500, "completion_tokens": 9}})


def message(reason):
    return Raw({"content": [{"type": "text", "text": "So"}], "stop_reason": reason, "usage": USAGE})


REFUSED = Raw({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}], "usage": USAGE})


@pytest.mark.parametrize(
    ("api", "replies", "charged"),
    [
        (OpenAIChat, [chat("So", "content_filter")], 1),
        (OpenAIChat, [chat("Not JSON."), failure(401)], 1),
        (OpenAIResponses, [REFUSED], 1),
        (AnthropicMessages, [message("refusal")], 1),
        (AnthropicMessages, [message("pause_turn"), failure(401)], 1),
        (AnthropicMessages, [message("pause_turn"), message("refusal")], 2),
        (AnthropicMessages, [message("pause_turn")] * 11, 11),
    ],
)
async def test_tokens_that_a_server_reported_are_billed_though_the_request_failed(api, replies, charged):
    bills, tools = [], [view_action(name="look")(lambda: 1)]
    with FakeOpenAI() as fake:
        fake.inject(*replies)
        async with SkillsAgent(
            model=api("any", base_url=fake.url), tools=tools, on_usage=lambda row: bills.append(row)
        ) as agent:
            with pytest.raises(ModelError):
                await agent.answer("Which?", output=int)
    assert [(row["input_tokens"], bool(row["error"])) for row in bills] == [(500 * charged, True)]


async def test_names_of_arguments_that_messages_refuses_are_mapped_both_ways():
    names = ["filter[name]", "$top", "größe", "x" * 70, "plain"]
    schema = {"type": "object", "properties": {name: {} for name in names}, "required": names}
    tool = Tool.from_schema({"name": "find", "parameters": schema}, lambda arguments: list(arguments))
    with FakeOpenAI() as fake:
        async with SkillsAgent(model=AnthropicMessages("any", base_url=fake.url), tools=[tool]) as agent:
            await agent.answer("Hello")
            sent = fake.requests[0].body["tools"][0]["input_schema"]
            events = await collect(agent.session().stream(script([("find", dict.fromkeys(sent["required"], 1))])))
    assert list(sent["properties"]) == sent["required"]
    assert (list(events[0].arguments), events[1].is_error) == (names, False)
    assert list(fake.requests[-1].body["messages"][1]["content"][0]["input"]) == sent["required"]


async def test_a_picture_that_failed_its_turn_does_not_take_later_ones_with_it():
    bad, good = picture(b"bad"), picture(b"good")
    with FakeOpenAI(rule=lambda body: require(b64encode(bad.data).decode() not in repr(body), "bad image")) as fake:
        async with SkillsAgent(model=OpenAIChat("any", base_url=fake.url)) as agent:
            with pytest.raises(ModelError, match="bad image"):
                await agent.answer(["What is this?", bad])
            await agent.answer(["Try this.", good])
            await agent.answer("And its colour?")
    assert b64encode(good.data) in fake.requests[-1].raw
