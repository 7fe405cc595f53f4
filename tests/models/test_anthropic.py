"""`AnthropicMessages`, against the scripted server that enforces Anthropic's rules."""

import asyncio
import json
from dataclasses import replace
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from skills_di import Implicit, SkillsAgent, view_action
from skills_di.agent.choice import server_of, vendor_of
from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, ToolDefinition, Usage
from skills_di.models import AnthropicMessages, OpenAIChat
from skills_di.models.default import default_model
from skills_di.models.http import pool
from tests.models.asking import CLOSED, COUNT, answered, ask, kept_native, user
from tests.support.fake_messages import events
from tests.support.fake_openai import FakeOpenAI, Raw, failure, named_events, script

CACHED = {"type": "ephemeral"}
claude_key = Implicit[str]("claude_key")


@pytest.fixture
def thinker():
    with FakeOpenAI(reasoning=True) as server:
        yield server


def played(reason, *content, stream=False):
    message = {"content": list(content), "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}}
    return named_events(*events(message, list)) if stream else Raw(message)


def text(words):
    return {"type": "text", "text": words}


def thoughts_in(request):
    return request.raw.count(b'"type":"thinking"')


async def test_the_body_and_the_headers(fake):
    model = AnthropicMessages("m", base_url=fake.url, api_key="k", settings={"output_config": {"effort": "low"}})
    await ask(model, system="Be brief.", tools=[COUNT], output_schema=CLOSED)
    (request,) = fake.requests
    assert (request.target, request.headers["x-api-key"]) == ("/v1/messages", "k")
    assert "authorization" not in request.headers
    assert request.body == {
        "model": "m",
        "max_tokens": 16384,
        "cache_control": CACHED,
        "system": [text("Be brief.") | {"cache_control": CACHED}],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": CLOSED}},
        "tools": [{"name": "count", "description": "Count to n.", "input_schema": CLOSED}],
        "messages": [user("hi")],
    }


@pytest.mark.parametrize(("mark", "marks"), [(None, 0), (CACHED | {"ttl": "1h"}, 2)])
async def test_caching_can_be_lengthened_or_switched_off(fake, mark, marks):
    await ask(AnthropicMessages("m", base_url=fake.url, settings={"cache_control": mark}), system="Be brief.")
    assert fake.requests[0].raw.count(b"cache_control") == fake.requests[0].raw.count(b"1h") == marks


async def test_a_tool_loop_sends_thinking_back_and_flags_errors(thinker, stream, transport):
    settings = {"thinking": {"type": "enabled", "budget_tokens": 20_000}}
    model = AnthropicMessages("m", base_url=thinker.url.removesuffix("/v1"), settings=settings)
    history = [user(script([("count", {"n": 123456789}), ("count", {})]))]
    first = await ask(model, history, stream=stream, tools=[COUNT])
    assert ([call.arguments for call in first.calls], first.usage) == ([{"n": 123456789}, {}], Usage(1, 10, 5))
    failed = {first.calls[1].id}
    second = await ask(model, history + answered(first, "ünï"), stream=stream, tools=[COUNT], failed_calls=failed)
    assert json.loads(second.text) == ["ünï"] * 2
    _, said, results = thinker.requests[1].body["messages"]
    assert [block["type"] for block in said["content"]] == ["thinking", "redacted_thinking", "tool_use", "tool_use"]
    assert said["content"][0]["thinking"].startswith("Thought number")
    assert [block.get("is_error") for block in results["content"]] == [None, True]


@pytest.mark.parametrize("change", ["prompt", "tools", "window"])
async def test_a_change_before_thinking_costs_one_refusal_and_later_thinking_is_kept(thinker, stream, change):
    history, parts = [], {"system": "One.", "tools": [COUNT]}
    for number in range(5):
        if number == 2 and change == "window":
            del history[:2]
        elif number == 2:
            parts |= {"system": "Two."} if change == "prompt" else {"tools": [replace(COUNT, name="other")]}
        history.append(user(f"question {number}"))
        # A new model each time, as in another process.
        history += answered(await ask(AnthropicMessages("m", base_url=thinker.url), history, stream=stream, **parts))
    assert [thoughts_in(request) for request in thinker.requests] == [0, 1, 1 if change == "window" else 2, 0, 1, 2]


async def test_another_models_call_is_continued_without_thinking(fake):
    history = [user(script([("count", {})]))]
    history += answered(await ask(OpenAIChat("m", base_url=fake.url), history))
    model = AnthropicMessages("m", base_url=fake.url, settings={"thinking": {"type": "enabled", "budget_tokens": 1024}})
    assert (await ask(model, history)).text == '["done"]'
    await ask(model)
    assert ["thinking" in request.body for request in fake.requests[1:]] == [True, False, True]


async def test_version_1_is_what_is_written_and_replayed(fake):
    native, model = kept_native("messages_v1"), AnthropicMessages("m", base_url=fake.url)
    thought, _, sealed, _ = native["content"]
    blocks = [thought, text("Looking."), sealed, {"type": "tool_use", "id": "c", "name": "t", "input": {"n": 1}}]
    history = [
        user("hi"),
        *answered(ModelReply(text="Looking.", calls=[ModelCall("c", "t", '{"n":1}')], native=native)),
    ]
    fake.inject(failure(400, "Invalid `signature` in `thinking` block"), played("tool_use", *blocks, thought))
    assert (await ask(model, history)).native == native
    assert fake.requests[0].body["messages"][1]["content"] == blocks


async def test_a_paused_reply_goes_on(fake, stream):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}}
    fake.inject(
        played("pause_turn", search, stream=stream),
        played("pause_turn", text("One, "), stream=stream),
        played("end_turn", text("two.")),
    )
    model = AnthropicMessages("m", base_url=fake.url)
    reply = await ask(model, stream=stream)
    assert (reply.text, reply.usage) == ("One, two.", Usage(3, 30, 15))
    assert fake.requests[2].body["messages"][1:] == [{"role": "assistant", "content": [search, text("One, ")]}]
    await ask(model, [user("hi"), *answered(reply), user("and?")])
    assert fake.requests[3].body["messages"][1]["content"] == [search, text("One, "), text("two.")]
    fake.inject(*[played("pause_turn", search)] * 11)
    with pytest.raises(ModelError, match="paused the reply more than 10 times"):
        await ask(model)


async def test_a_call_that_the_limit_cut_off_is_reported_as_it_came(fake):
    *begun, _, _, end, stop = events(
        played("max_tokens", {"type": "tool_use", "name": "t", "input": {"n": 1}}).body, list
    )
    fake.inject(named_events(*begun, end, stop))
    reply = await ask(AnthropicMessages("m", base_url=fake.url), stream=True)
    assert (reply.calls, reply.truncated) == ((ModelCall("", "t", '{"n": 1'),), True)


class Place(BaseModel):
    name: str = Field(min_length=1)
    kind: Literal["city", "town"] = "city"


class Trip(BaseModel):
    stops: list[Place] = Field(max_length=3)
    home: Place | None = Field(None, description="Where it ends.")


class Tree(BaseModel):
    children: list["Tree"] = []


Wide = create_model("Wide", **{f"field_{number}": (int, 0) for number in range(25)})


@pytest.mark.parametrize(
    ("output", "answer", "enforced"),
    [
        (Trip, {"stops": [{"name": "Oslo"}]}, True),
        (Tree, {"children": [{}]}, False),
        (Wide, {"field_3": 3}, False),
        (create_model("Counts", of=(dict[str, int], ...)), {"of": {"a": 1}}, False),
        (create_model("Anything", it=(Any, ...)), {"it": [1]}, False),
    ],
)
async def test_a_typed_answer_is_enforced_where_the_api_can(fake, output, answer, enforced):
    agent = SkillsAgent(model=AnthropicMessages("m", base_url=fake.url))
    assert await agent.answer(script(json.dumps(answer)), output=output) == output(**answer)
    assert ["output_config" in request.body for request in fake.requests] == [enforced]


async def test_a_tool_whose_root_is_a_choice_keeps_its_properties(fake):
    either = ToolDefinition("t", "", {"oneOf": [CLOSED, {"properties": {"name": {"type": "string"}}}]})
    await ask(AnthropicMessages("m", base_url=fake.url), tools=[either])
    assert list(fake.requests[0].body["tools"][0]["input_schema"]["properties"]) == ["n", "name"]


async def test_two_tenants_at_once_each_send_their_own_key():
    with FakeOpenAI(gather=2, reasoning=True) as fake:
        model = AnthropicMessages("m", base_url=fake.url, api_key=claude_key)
        agent = SkillsAgent(model=model, tools=[view_action(name="echo")(lambda word: word)])
        sessions = {name: agent.session(scopes=[claude_key.bind(f"key-of-{name}")]) for name in ("ann", "bob")}
        answers = [session.answer(script([("echo", {"word": name})])) for name, session in sessions.items()]
        assert await asyncio.gather(*answers) == ['["ann"]', '["bob"]']
    sent = sorted((r.headers["x-api-key"], b"ann" in r.raw, thoughts_in(r)) for r in fake.requests)
    assert sent == [(f"key-of-{name}", name == "ann", count) for name in sessions for count in (0, 1)]


@pytest.mark.parametrize(
    ("arguments", "of_operator"),
    [
        ({}, {"x-api-key", "authorization", "x-gate"}),
        ({"api_key": "mine"}, {"x-gate"}),
        ({"api_key": lambda: "theirs"}, {"x-gate"}),
        ({"api_key": lambda: ""}, {"x-gate"}),
        ({"base_url": ...}, set()),
    ],
)
async def test_the_operators_credentials_go_only_with_the_operators_settings(fake, monkeypatch, arguments, of_operator):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-gate: operator-gate")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, f"operator-{name}")
    await ask(AnthropicMessages("m", **{"base_url": lambda: fake.url} if "base_url" in arguments else arguments))
    headers = fake.requests[0].headers
    assert {name for name, value in headers.items() if "operator" in value} == of_operator
    assert "OPENAI" not in str(headers)


async def test_a_claude_name_means_anthropic_unless_a_gateway_is_set(monkeypatch):
    monkeypatch.setattr(pool.Pool, "transport", lambda *_: pytest.fail("a connection was asked for"))
    model = default_model("claude-sonnet-5")
    assert (vendor_of(model), server_of(model)) == ("anthropic", ("api.anthropic.com", 443))
    with pytest.raises(ModelError, match=r"there is no API key.*Set ANTHROPIC_API_KEY"):
        await ask(model)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1/v1")
    assert isinstance(default_model("claude-sonnet-5"), OpenAIChat)
