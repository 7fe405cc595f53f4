"""Each vendor's differences, chosen by host, by name, by the user or by a refusal. The server is scripted."""

import copy
import json
import pickle
import re

import pytest

from skills_di import SkillsAgent, view_action
from skills_di.errors import DeclarationError, ModelError, UsageError
from skills_di.messages import ModelCall, ModelReply, ToolDefinition
from skills_di.models import AnthropicMessages, Dialect, OpenAIChat, OpenAIResponses
from skills_di.models.default import DEFAULT_NAME, default_model
from skills_di.models.dialects import FullDialect, dialect_for
from tests.models.asking import CLOSED, COUNT, answered, ask, user
from tests.support.api_rules import require
from tests.support.fake_openai import FakeOpenAI, Raw, failure, script, sse

FINE = Raw({"choices": [{"message": {"content": "ok"}}]})
FOREIGN = [user("hi"), *answered(ModelReply(calls=[ModelCall("call_" + "x" * 50, "t", "{}")]))]
USE_RESPONSES = "Function tools are not supported in /v1/chat/completions. To use function tools, use /v1/responses."


@pytest.mark.parametrize(
    ("server", "vendor"),
    [
        ("eu.api.openai.com:443", "openai"),
        ("acme.openai.azure.com:443", "openai"),
        ("api.deepseek.com:443", "deepseek"),
        ("generativelanguage.googleapis.com:443", "gemini"),
        ("us-east1-aiplatform.googleapis.com:443", "gemini"),
        ("api.groq.com:443", "groq"),
        ("codestral.mistral.ai:443", "mistral"),
        ("localhost:11434", "ollama"),
        ("127.0.0.1:11434", "ollama"),
        ("openrouter.ai:443", "openrouter"),
        ("api.cerebras.ai:443", "cerebras"),
        ("api.z.ai:443", "zai"),
    ],
)
def test_a_host_chooses_its_vendors_dialect(server, vendor):
    assert dialect_for(server, "m") == dialect_for("gateway:80", "m", vendor) != FullDialect()


@pytest.mark.parametrize("name", ["m", "deepseek-r1:8b", "deepseek/deepseek-chat", "gpt-oss-120b", "claude-sonnet-4-5"])
def test_any_other_server_is_spoken_to_plainly(name):
    assert dialect_for("api.deepseek.com.example:443", name) == FullDialect()


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "deepseek-chat"},
        {"name": "mistral-large-latest"},
        {"name": "magistral-small"},
        {"name": "m", "dialect": "ollama"},
        {"name": "m", "dialect": Dialect(token_limit="max_tokens")},
    ],
)
async def test_some_read_only_the_old_token_limit(fake, arguments):
    await ask(OpenAIChat(**arguments, base_url=fake.url), config={"max_tokens": 9})
    assert fake.requests[0].body == {"model": arguments["name"], "max_tokens": 9, "messages": [user("hi")]}


async def test_deepseek_gets_a_json_object_and_reasoning_on_every_call(fake):
    fake.inject(FINE)
    await ask(OpenAIChat("deepseek-reasoner", base_url=fake.url), FOREIGN, output_schema=CLOSED)
    system, _, said, _ = (body := fake.requests[0].body)["messages"]
    assert (body["response_format"], said["reasoning_content"]) == ({"type": "json_object"}, "")
    assert system["content"].startswith('Answer in JSON that fits this schema: {"type"')


@pytest.mark.parametrize(("vendor", "pattern"), [("mistral", "[A-Za-z0-9]{9}"), ("openai", ".{1,40}")])
async def test_ids_fit_the_vendor_and_stay_the_same(fake, vendor, pattern):
    for _ in range(2):
        await ask(OpenAIChat("m", base_url=fake.url, dialect=vendor), FOREIGN)
    assert re.fullmatch(pattern, fake.requests[0].body["messages"][2]["tool_call_id"])
    assert fake.requests[0].raw == fake.requests[1].raw


async def test_too_many_tools_are_refused_unsent_only_where_the_limit_is_known(fake):
    tools = [ToolDefinition(f"t{number}", "", CLOSED) for number in range(129)]
    with pytest.raises(ModelError, match=r"129 tools are offered.*at most 128.*ToolSearch"):
        await ask(OpenAIChat("gpt-5", base_url=fake.url), tools=tools)
    await ask(OpenAIChat("gpt-5", base_url=fake.url), tools=tools[1:])
    fake.inject(FINE)
    await ask(OpenAIChat("m", base_url=fake.url), tools=tools)
    assert [len(request.body["tools"]) for request in fake.requests] == [128, 129]


async def test_the_default_family_gets_its_prompt_where_it_is_cached(fake):
    await ask(OpenAIResponses(DEFAULT_NAME, base_url=fake.url), system="Be brief.")
    assert fake.requests[0].body["input"] == [{"role": "developer", "content": "Be brief."}, user("hi")]
    assert "instructions" not in fake.requests[0].body


@pytest.mark.parametrize(("name", "sent"), [("claude-sonnet-4-5", True), ("claude-opus-5", False)])
async def test_the_newest_claudes_take_no_temperature(fake, name, sent):
    await ask(AnthropicMessages(name, base_url=fake.url), config={"temperature": 0})
    assert ("temperature" in fake.requests[0].body) == sent


@pytest.mark.parametrize(
    ("api", "complaint", "gone", "come"),
    [
        (OpenAIChat, "Unsupported value: 'temperature' does not support 0 with this model.", "temperature", ""),
        (OpenAIResponses, "Unsupported parameter: 'temperature'.", "temperature", ""),
        (AnthropicMessages, "`temperature` is deprecated for this model.", "temperature", ""),
        (OpenAIChat, "max_completion_tokens: Extra inputs are not permitted", "max_completion", '"max_tokens":9'),
        (OpenAIChat, "Unrecognized request argument supplied: stream_options", "stream_options", ""),
        (OpenAIChat, "This response_format type is unavailable now", "json_schema", "json_object"),
        (AnthropicMessages, "cache_control: Extra inputs are not permitted", "cache_control", ""),
        (AnthropicMessages, "'m' does not support output format.", "output_config", ""),
        (OpenAIChat, "The `reasoning_content` in the thinking mode must be passed back.", "", "reasoning_content"),
        (OpenAIChat, "Function call is missing a thought_signature", "", "skip_thought_signature_validator"),
        (OpenAIChat, "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.", "xxx", ""),
        (OpenAIChat, "Invalid 'messages[1].tool_calls[0].id': string too long.", "xxx", ""),
    ],
)
async def test_an_unknown_server_shows_its_dialect_by_one_refusal(fake, api, complaint, gone, come, caplog):
    fine = Raw(FINE.body | {"content": [{"type": "text", "text": "ok"}]})
    fake.inject(failure(400, complaint), *[fine] * 2 * (api is not OpenAIResponses))
    model = api("m", base_url=fake.url)
    for _ in range(2):
        await ask(model, FOREIGN, stream=True, config={"temperature": 0, "max_tokens": 9}, output_schema=CLOSED)
    refused, second, third = (request.raw.decode() for request in fake.requests)
    assert second == third
    assert not gone or (gone in refused and gone not in second)
    assert not come or (come in second and come not in refused)
    assert [complaint in record.message for record in caplog.records] == [True]


async def test_a_schema_that_is_refused_costs_no_other_request_its_format(fake):
    fake.inject(failure(400, "Invalid schema for response_format 'answer': 'oneOf' is not permitted."))
    model = OpenAIChat("m", base_url=fake.url)
    for _ in range(2):
        await ask(model, output_schema=CLOSED)
    assert [b"json_schema" in request.raw for request in fake.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("complaint", "requests"), [("temperature must be at most 2", 1), ("temperature is not supported", 2)]
)
async def test_nothing_is_learned_from_a_request_that_never_succeeds(fake, complaint, requests):
    fake.inject(*[failure(400, complaint)] * requests)
    model = OpenAIChat("m", base_url=fake.url, settings={"temperature": 3})
    with pytest.raises(ModelError, match=complaint) as caught:
        await ask(model)
    await ask(model)
    assert (type(caught.value), len(fake.requests)) == (ModelError, requests + 1)
    assert fake.requests[-1].body["temperature"] == 3


def bad_call(generation):
    return {
        "error": {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": generation}
    }


@pytest.mark.parametrize(
    "generation", ['{"name": "count", "arguments": {"n": "many"}}', '<function=count>{"n": "many"}</function>']
)
async def test_the_model_is_told_of_a_call_that_groq_refused(fake, generation):
    @view_action
    def count(n: int):
        raise AssertionError("it ran")

    fake.inject(Raw(bad_call(generation), 400))
    (result,) = json.loads(await SkillsAgent(model=OpenAIChat("m", base_url=fake.url), tools=[count]).answer(script()))
    assert "integer" in result
    fake.inject(sse(bad_call(generation)))
    assert (await ask(OpenAIChat("m", base_url=fake.url), stream=True)).calls[0].name == "count"


async def test_a_refused_call_that_cannot_be_read_is_asked_for_once_more(fake):
    model, refusal = OpenAIChat("m", base_url=fake.url), Raw(bad_call("count(many)"), 400)
    fake.inject(refusal, FINE, refusal, refusal)
    assert (await ask(model)).text == "ok"
    with pytest.raises(ModelError, match="Failed to call a function"):
        await ask(model)
    assert len(fake.requests) == 4


async def test_a_named_model_moves_to_responses_when_told_to(stream, monkeypatch):
    with FakeOpenAI(rule=lambda body: require("tools" not in body, USE_RESPONSES)) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
        model = default_model(None)
        for tools in ([], [COUNT], [COUNT]):
            assert (await ask(model, tools=tools, stream=stream)).text == "You said: hi"
        with pytest.raises(ModelError, match="use /v1/responses"):
            await ask(OpenAIChat("m"), tools=[COUNT])
    paths = [request.target.rpartition("/")[2] for request in fake.requests]
    assert paths == ["completions", "completions", "responses", "responses", "completions"]


async def test_a_server_with_only_chat_keeps_working(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    model = default_model(None)
    fake.inject(failure(400, USE_RESPONSES), failure(404))
    with pytest.raises(ModelError, match="Function tools are not supported"):
        await ask(model, tools=[COUNT])
    await ask(model)
    assert fake.requests[-1].target == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: OpenAIChat("m", dialect="deep"), UsageError, "one of anthropic, cerebras, deepseek"),
        (lambda: OpenAIChat("m", dialect=lambda: "groq"), DeclarationError, "not a loader"),
        (lambda: Dialect(token_limit="limit"), UsageError, "token_limit is"),
        (lambda: Dialect(output_format="xml"), UsageError, "output_format is"),
        (lambda: Dialect(call_id="["), UsageError, "not a regular expression"),
    ],
)
def test_a_bad_dialect_is_refused_at_once(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_a_given_dialect_changes_only_the_fields_that_it_sets():
    detected = dialect_for("api.mistral.ai:443", "m")
    assert dialect_for("api.mistral.ai:443", "m", Dialect(files=False)) == detected._replace(files=False) != detected
    assert dialect_for("api.mistral.ai:443", "m", Dialect(stream_options=True)).stream_options is True


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses, AnthropicMessages])
def test_a_model_can_be_copied_and_pickled(kind):
    model = kind("m", base_url="http://127.0.0.1:9", api_key="key", dialect=Dialect(files=False))
    assert repr(copy.deepcopy(model)) == repr(pickle.loads(pickle.dumps(model))) == repr(model)
