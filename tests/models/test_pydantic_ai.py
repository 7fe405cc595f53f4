"""pydantic-ai's models as ours: its real clients against the scripted server, and its own scripted model."""

import json
import traceback
from base64 import b64encode

import pytest
from pydantic import BaseModel

from skills_di import SkillsAgent, view_action
from skills_di.agent.choice import server_of, vendor_of
from skills_di.errors import ModelError, UsageError
from skills_di.messages import ModelRequest, Usage
from skills_di.models import AnthropicMessages, Fallback, OpenAIChat
from tests.models.asking import COUNT, answered, ask, kept_native, user
from tests.models.test_histories import CHART, PAPER, PHOTO, SHOWN, with_files
from tests.support.fake_openai import FakeOpenAI, Raw, failure, script, sse
from tests.support.services import free_port

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")]

KEY = "sk-not-a-real-key"


def as_model(*given, **options):
    from skills_di.integrations.pydantic_ai import as_model

    return as_model(*given, **options)


@pytest.fixture
async def bridged():
    """Makes a model on one of pydantic-ai's clients."""
    import anthropic
    import openai
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    clients = []

    def make(url, api="chat", **options):
        if api == "messages":
            clients.append(anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key=KEY, max_retries=0))
            provider = AnthropicProvider(anthropic_client=clients[-1])
            return as_model(AnthropicModel("claude-sonnet-4-5", provider=provider), **options)
        clients.append(openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0))
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        return as_model(kind("gpt-5", provider=OpenAIProvider(openai_client=clients[-1])), **options)

    yield make
    for client in clients:
        await client.close()


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_tool_loop_with_reasoning(bridged, api, stream):
    with FakeOpenAI(reasoning=True) as fake:
        model, history = bridged(fake.url, api), [user(script([("count", {"n": 1}), ("count", {"n": 2})]))]
        first = await ask(model, history, stream=stream, tools=[COUNT], system="Be brief.")
        history += json.loads(json.dumps(answered(first)))
        second = await ask(model, history, stream=stream, tools=[COUNT], system="Be brief.")
    assert (json.loads(second.text), second.usage) == (["done"] * 2, Usage(1, 10, 5))
    assert b"Be brief." in fake.requests[1].raw
    assert {"chat": b"", "responses": b"opaque", "messages": b"Thought number"}[api] in fake.requests[1].raw


async def test_one_history_moves_between_its_models_and_ours(bridged):
    with FakeOpenAI(reasoning=True) as fake:
        ours = [AnthropicMessages("m", base_url=fake.url), OpenAIChat("m", base_url=fake.url)]
        history = [user("unanswered"), user(script(*[[("count", {"n": 1})]] * 4))]
        for model in (ours[0], bridged(fake.url, "responses"), ours[1], bridged(fake.url, "messages"), ours[0]):
            history += answered(await ask(model, history, tools=[COUNT]))
    assert json.loads(history[-1]["content"]) == ["done"] * 4


async def test_files_errors_and_settings_pass_through(bridged, fake):
    model = bridged(fake.url, "messages", settings={"max_tokens": 50, "stop_sequences": ["END"]})
    await ask(model, with_files(), files=SHOWN, failed_calls={"b"}, config={"max_tokens": 9})
    (request,) = fake.requests
    assert all(b64encode(file.data) in request.raw for file in (PHOTO, CHART, PAPER))
    results = [block for block in request.body["messages"][2]["content"] if block["type"] == "tool_result"]
    assert [block["is_error"] for block in results] == [False, True]
    assert (request.body["max_tokens"], request.body["stop_sequences"]) == (9, ["END"])
    assert (vendor_of(model), server_of(model)[0]) == ("anthropic", "127.0.0.1")


@pytest.mark.parametrize("tools", [[], [view_action(name="look")(lambda: 1)]])
async def test_a_typed_answer(bridged, fake, tools):
    class City(BaseModel):
        name: str

    agent = SkillsAgent(model=bridged(fake.url), tools=tools)
    assert await agent.answer(script('{"name": "Oslo"}'), output=City) == City(name="Oslo")
    assert ("response_format" in fake.requests[0].body) == (not tools)


async def test_usage_and_the_token_limit_are_reported(bridged, fake):
    usage = {"prompt_tokens": 100, "completion_tokens": 9, "total_tokens": 109}
    usage |= {"prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens_details": {"reasoning_tokens": 4}}
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hal"}, "finish_reason": "length"}
    head = {"id": "r", "created": 1, "model": "gpt-5-exact", "object": "chat.completion"}
    fake.inject(Raw(head | {"choices": [choice], "usage": usage}))
    reply = await ask(bridged(fake.url))
    assert (reply.usage, reply.truncated, reply.id, reply.model) == (Usage(1, 100, 9, 80, 4), True, "r", "gpt-5-exact")


async def test_every_failure_is_a_model_error_without_the_key(bridged, fake, stream):
    fake.inject(failure(401, f"Bad key: {KEY}"))
    with pytest.raises(ModelError, match=r"model `gpt-5` of openai.*Bad key: \[hidden]") as caught:
        await ask(bridged(fake.url), stream=stream)
    assert caught.value.status == 401
    assert KEY not in "".join(traceback.format_exception(caught.value))
    fake.inject(sse(end="drop"))
    model = Fallback(bridged(f"http://127.0.0.1:{free_port()}/v1"), bridged(fake.url), bridged(fake.url))
    assert (await ask(model, stream=stream)).text == "You said: hi"


async def test_an_error_in_on_text_is_the_callers_own(bridged, fake):
    with pytest.raises(KeyError, match="You said"):
        await bridged(fake.url).reply(ModelRequest(messages=[user("hi")]), {}.__getitem__)


async def test_version_1_is_what_is_written_and_replayed():
    from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = [
        ThinkingPart("Hmm.", signature="signed", provider_name="google"),
        TextPart("Looking."),
        ToolCallPart("t", "{}", "c", provider_name="google", provider_details={"thought_signature": "c2ln"}),
    ]
    seen = []

    def scripted(messages, info):
        seen.append(messages)
        return ModelResponse(parts, provider_name="google")

    model = as_model(FunctionModel(scripted, model_name="m"))
    reply = await ask(model)
    assert reply.native == kept_native("pydantic_ai_v1")
    await ask(model, [user("hi"), *answered(reply)])
    assert seen[1][1].parts == parts


async def test_misuse_is_refused():
    with pytest.raises(UsageError, match="takes a pydantic-ai model or its name, not a function"):
        as_model(lambda: "test")
    with pytest.raises(UsageError, match="cannot make this model"):
        as_model("no-such-model")
    with pytest.raises(UsageError, match="cannot be renamed"):
        await ask(as_model("test"), config={"model": "other"})
