import json
import subprocess
import sys
import weakref
from copy import deepcopy
from types import MappingProxyType

import pytest

from skills_di.errors import ModelError, UsageError
from skills_di.messages import ModelRequest, ToolDefinition, Usage
from skills_di.models import OpenAIChat, OpenAIResponses
from skills_di.models.default import DEFAULT_NAME, default_model
from skills_di.models.http import pool
from tests.models.asking import CLOSED, COUNT, answered, ask, user
from tests.support.fake_openai import script

OPTIONAL = ToolDefinition("maybe", "", MappingProxyType(CLOSED | {"required": []}))


async def test_a_turn_with_calls(fake, api, stream, transport):
    model = api("m", base_url=fake.url)
    history = [user(script([("count", {"n": 123456789}), ("count", "{}")]))]
    first = await ask(model, history, stream=stream, tools=[COUNT], system="Be brief.")
    assert [(call.name, call.arguments) for call in first.calls] == [("count", '{"n": 123456789}'), ("count", "{}")]
    assert (first.usage, first.truncated, first.native) == (Usage(1, 10, 5), False, None)
    second = await ask(model, history + answered(first, "ünï 😀"), stream=stream, tools=[COUNT])
    assert json.loads(second.text) == ["ünï 😀"] * 2


async def test_text_arrives_in_pieces(fake, api):
    pieces = []
    await api("m", base_url=fake.url).reply(ModelRequest(messages=[user("hello there")]), pieces.append)
    assert pieces == ["You said", ": hello ", "there"]


async def test_the_chat_body(fake):
    model = OpenAIChat("m", base_url=fake.url + "/", settings={"temperature": 1, "seed": 7})
    config = {"model": "other", "temperature": 0, "max_tokens": 9}
    await ask(model, system="Be brief.", tools=[COUNT, OPTIONAL], config=config)
    assert fake.requests[0].target == "/v1/chat/completions"
    count = {"name": "count", "description": "Count to n.", "parameters": CLOSED, "strict": True}
    maybe = {"name": "maybe", "description": "", "parameters": OPTIONAL.parameters}
    assert fake.requests[0].body == {
        "model": "other",
        "temperature": 0,
        "seed": 7,
        "max_completion_tokens": 9,
        "messages": [{"role": "system", "content": "Be brief."}, user("hi")],
        "tools": [{"type": "function", "function": count}, {"type": "function", "function": maybe}],
    }


async def test_the_responses_body(fake):
    model = OpenAIResponses("m", base_url=fake.url, settings={"text": {"verbosity": "low"}})
    config = {"temperature": 0, "max_tokens": 90}
    await ask(model, system="Be brief.", tools=[COUNT, OPTIONAL], config=config, output_schema=CLOSED)
    format = {"type": "json_schema", "name": "answer", "schema": CLOSED, "strict": True}
    assert fake.requests[0].body == {
        "model": "m",
        "temperature": 0,
        "max_output_tokens": 90,
        "store": False,
        "instructions": "Be brief.",
        "input": [user("hi")],
        "text": {"verbosity": "low", "format": format},
        "tools": [
            {"type": "function", "name": "count", "description": "Count to n.", "parameters": CLOSED, "strict": True},
            {
                "type": "function",
                "name": "maybe",
                "description": "",
                "parameters": OPTIONAL.parameters,
                "strict": False,
            },
        ],
    }


async def test_settings_choose_the_old_name_of_the_token_limit(fake):
    await ask(OpenAIChat("m", base_url=fake.url, settings={"max_tokens": 100}), config={"max_tokens": 9})
    assert fake.requests[0].body == {"model": "m", "max_tokens": 9, "messages": [user("hi")]}


async def test_settings_that_need_tools_or_a_stream_wait_for_them(fake):
    settings = {"tool_choice": "auto", "parallel_tool_calls": False, "stream_options": {"include_usage": False}}
    model = OpenAIChat("m", base_url=fake.url, settings=settings)
    await ask(model)
    await ask(model, tools=[COUNT], stream=True)
    assert [settings.keys() & request.body.keys() for request in fake.requests] == [set(), set(settings)]


@pytest.mark.parametrize(
    ("step", "tools", "formats"),
    [
        ("prose", [], [True]),
        ([("count", {})], [COUNT], [False]),
        ('{"n": 1}', [COUNT], [False]),
        ("prose", [COUNT], [False, True]),
    ],
)
async def test_a_response_format_never_shuts_tools_out(fake, stream, step, tools, formats):
    reply = await ask(
        OpenAIChat("m", base_url=fake.url), script(step), stream=stream, tools=tools, output_schema=CLOSED
    )
    format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": CLOSED, "strict": True}}
    assert [request.body.get("response_format") == format for request in fake.requests] == formats
    assert (reply.usage.requests, reply.usage.input_tokens) == (len(formats), 10 * len(formats))


async def test_the_hosted_api_gets_tools_and_a_format_together(fake):
    await ask(OpenAIChat("m", base_url=fake.url, dialect="openai"), tools=[COUNT], output_schema=CLOSED)
    assert [request.body.keys() >= {"tools", "response_format"} for request in fake.requests] == [True]


async def test_lone_surrogates_go_out_as_valid_text(fake, api):
    tool = ToolDefinition("t", "\udc00", MappingProxyType(CLOSED))
    reply = await ask(api("m", base_url=fake.url), "a\ud800b \ud83d\ude00 \x00", tools=[tool])
    assert reply.text == "You said: a\ufffdb 😀 \x00"


async def test_a_history_that_is_not_json_is_refused(fake, api):
    with pytest.raises(UsageError, match="must be JSON values: found a object"):
        await ask(api("m", base_url=fake.url), [user([{"type": "text", "text": object()}])])


async def test_any_chat_history_works_and_is_left_unchanged(fake, api):
    text = [{"type": "text", "text": "words"}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    call = {"id": "c", "type": "function", "function": {"name": "count", "arguments": "{}"}}
    history = [
        {"role": "developer", "content": text},
        {"role": "user", "name": "ada", "content": [*text, image, {"type": "file", "file": {"file_id": "f"}}]},
        {"role": "assistant", "content": text, "tool_calls": [call], "native": {"from": "elsewhere"}},
        {"role": "tool", "tool_call_id": "c", "content": text},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "no"}], "tool_calls": None},
        user(text),
    ]
    before = deepcopy(history)
    assert (await ask(api("m", base_url=fake.url), history)).text == "You said: words"
    assert history == before
    if api is OpenAIResponses:
        assert fake.requests[0].body["input"][1]["content"][1:] == [
            {"type": "input_image", "image_url": image["image_url"]["url"], "detail": "auto"},
            {"type": "input_file", "file_id": "f"},
        ]


async def test_an_encoding_lives_only_as_long_as_its_tool(fake, api):
    model = api("m", base_url=fake.url)
    # Each tool is freed before the next is made, which usually puts it at the same address.
    for name in ("first", "second", "third"):
        tool = ToolDefinition(name, "", CLOSED)
        await ask(model, tools=[tool])
        assert name in str(fake.requests[-1].body["tools"])
        alive = weakref.ref(tool)
        del tool
        assert alive() is None


async def test_credentials_come_from_the_arguments_then_the_environment(fake, transport, monkeypatch):
    await ask(OpenAIChat("m", base_url=fake.url))
    monkeypatch.setenv("OPENAI_API_KEY", "from-env\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-team: a:b")
    for key in (None, "given", ""):
        await ask(OpenAIChat("m", base_url=fake.url, api_key=key))
    keys = [request.headers.get("authorization") for request in fake.requests]
    assert keys == [None, "Bearer from-env", "Bearer given", None]
    assert fake.requests[1].headers.items() >= {"openai-organization": "org", "x-team": "a:b"}.items()


async def test_the_hosted_api_needs_a_key_before_any_connection(api, monkeypatch):
    monkeypatch.setattr(pool.Pool, "transport", lambda *_: pytest.fail("a connection was asked for"))
    with pytest.raises(ModelError, match=r"at api\.openai\.com: there is no API key\. Set OPENAI_API_KEY"):
        await ask(api("m"))


async def test_a_key_that_is_no_header_is_refused_unseen(fake):
    with pytest.raises(ModelError, match="Authorization header has a line break") as caught:
        await ask(OpenAIChat("m", base_url=fake.url, api_key="top\nsecret"))
    assert "secret" not in str(caught.value)
    assert not fake.requests


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"base_url": "localhost:8080"}, "http or https URL"),
        ({"base_url": "http://127.0.0.1:port"}, "http or https URL"),
        ({"settings": {"stream": True, "timeout": 3}}, "cannot hold stream, timeout"),
        ({"client": object()}, "takes an openai.AsyncOpenAI"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        OpenAIChat("m", **options)


async def test_the_default_model_follows_the_environment(fake, monkeypatch):
    assert repr(default_model(None)) == f"OpenAIResponses({DEFAULT_NAME!r})"
    monkeypatch.setenv("SKILLS_DI_MODEL", "local")
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    assert repr(default_model("named")) == "OpenAIChat('named')"
    await ask(default_model(None))
    assert fake.requests[0].body["model"] == "local"


def test_the_sdk_knows_the_default_model():
    from openai.types import ChatModel

    assert DEFAULT_NAME in ChatModel.__args__


@pytest.mark.slow
def test_making_a_model_imports_no_http_library():
    code = "import sys, skills_di.models as m; m.OpenAIChat('a'); m.AnthropicMessages('b'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "skills_di.models.openai.chat" in loaded
    assert not {"openai", "anthropic", "aiohttp", "httpx2"} & set(loaded)
