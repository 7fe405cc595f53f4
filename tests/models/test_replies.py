import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, ModelRequest, Usage
from skills_di.models import AnthropicMessages, OpenAIChat, OpenAIResponses
from skills_di.models.dialects import FullDialect
from skills_di.models.http.sse import EventSplitter
from skills_di.models.served.attempt import Attempt
from tests.models.asking import ask
from tests.support.fake_openai import Raw, sse


def choice(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


def delta(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def part(id=None, name=None, arguments=None, index=0):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def said(text="hi", kind="output_text", key="text"):
    return {"type": "message", "content": [{"type": kind, key: text}]}


def incomplete(reason, *output):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": output}


async def reply_from(fake, api, response, stream=False, **parts):
    fake.inject(response if isinstance(response, Raw) else Raw(response))
    return await ask(api("m", base_url=fake.url), stream=stream, **parts)


async def test_ids_and_arguments_pass_through_for_the_session_to_repair(fake):
    sent = [(None, ""), ("x", {"n": 1}), ("x", '{"n": '), (7, None)]
    expected = tuple(ModelCall(id if id == "x" else "", "t", arguments) for id, arguments in sent)
    chat = choice(tool_calls=[{"id": id, "function": {"name": "t", "arguments": arguments}} for id, arguments in sent])
    output = [{"type": "function_call", "call_id": id, "name": "t", "arguments": arguments} for id, arguments in sent]
    assert await reply_from(fake, OpenAIChat, chat) == ModelReply(calls=expected)
    assert await reply_from(fake, OpenAIResponses, {"output": output}) == ModelReply(calls=expected)


@pytest.mark.parametrize(
    ("parts", "calls"),
    [
        pytest.param(
            [part("a", "t", "{"), part("b", "u", "[", 1), part(arguments="}"), part(arguments="]", index=1)],
            ["a t {}", "b u []"],
            id="interleaved",
        ),
        pytest.param(
            [part("a", "t"), part(arguments="{}"), part("b", "t"), part(arguments="[]")],
            ["a t {}", "b t []"],
            id="all at index 0",
        ),
        pytest.param([part("a", "t", "{}", None), part("b", "t", "{}", None)], ["a t {}", "b t {}"], id="no index"),
        pytest.param([part("a", "t", "{}"), part("a", "t", "{}", 1)], ["a t {}", "a t {}"], id="one id, two indexes"),
        pytest.param(
            [part("", "t", "{}"), part("", "t", "{ }"), part("", "u")], [" t {}", " t { }", " u "], id="no ids"
        ),
        pytest.param(
            [part("a", "t", '{"n":{}'), part("a", "t", "}"), part("a", "t", "")], ['a t {"n":{}}'], id="name repeated"
        ),
        pytest.param([part("a", "t", {"n": 1})], ["a t {'n': 1}"], id="an object"),
    ],
)
async def test_streamed_calls_are_put_together(fake, parts, calls):
    reply = await reply_from(fake, OpenAIChat, sse({"choices": []}, {}, *parts, "[DONE]"), stream=True)
    assert [f"{call.id} {call.name} {call.arguments}" for call in reply.calls] == calls


@pytest.mark.parametrize(
    ("api", "response"),
    [
        (OpenAIChat, choice("length", content="hi")),
        (OpenAIChat, sse(delta(content="hi"), delta("length"))),
        (OpenAIChat, choice("model_length", content="hi")),
        (AnthropicMessages, {"stop_reason": "max_tokens", "content": [{"type": "text", "text": "hi"}]}),
        (
            AnthropicMessages,
            {"stop_reason": "model_context_window_exceeded", "content": [{"type": "text", "text": "hi"}]},
        ),
        (OpenAIResponses, incomplete("max_output_tokens", said())),
        (OpenAIResponses, sse({"type": "response.incomplete", "response": {"output": [said()]}})),
        (OpenAIResponses, {"status": "completed", "output": [said()], "usage": {"output_tokens": 20}}),
    ],
)
async def test_the_token_limit_is_reported(fake, api, response):
    reply = await reply_from(fake, api, response, stream=True, config={"max_tokens": 20})
    assert (reply.text, reply.truncated) == ("hi", True)


@pytest.mark.parametrize(
    ("api", "response"),
    [
        (
            OpenAIChat,
            choice(content=[{"type": "thinking"}, {"type": "text", "text": "hi"}]) | {"usage": {"prompt_tokens": "?"}},
        ),
        (OpenAIChat, Raw(f": ping\r\n\r\ndata:{json.dumps(delta('stop', content='hi'))}")),
        (OpenAIChat, sse(delta(content="hi"), "[DONE]", end="drop")),
        (OpenAIChat, sse(delta(content="hi"), "[DONE]", end="hang")),
        (
            OpenAIResponses,
            sse(
                {"type": "new.event"},
                {"type": "response.output_item.done", "item": said()},
                {"type": "response.completed", "response": {"output": []}},
            ),
        ),
    ],
)
async def test_a_usable_reply_is_not_lost_to_a_quirk(fake, api, response, monkeypatch):
    monkeypatch.setattr("skills_di.models.http.bodies._DRAIN_SECONDS", 0.01)
    assert await reply_from(fake, api, response, stream=True) == ModelReply(text="hi", usage=Usage(1))


async def test_an_emoji_split_between_events_is_no_error(fake):
    response = sse(delta(content="\ud83d"), delta("stop", content="\ude00"))
    assert (await reply_from(fake, OpenAIChat, response, stream=True)).text == "\ud83d\ude00"


@pytest.mark.parametrize(
    ("api", "response", "complaint"),
    [
        (OpenAIChat, choice(refusal="I will not."), "refused: I will not."),
        (OpenAIChat, sse(delta(refusal="I will"), delta("stop", refusal=" not.")), "refused: I will not."),
        (OpenAIChat, choice("content_filter", content="Well"), "content filter"),
        (OpenAIChat, choice("error", content="The dose is 1"), r"gave up.*\(error\)"),
        (OpenAIChat, choice("insufficient_system_resource", content="1"), "gave up"),
        (OpenAIChat, sse(delta(content="The dose is 1"), delta("abort"), "[DONE]"), "gave up"),
        (OpenAIChat, choice("function_call_filter: MALFORMED_FUNCTION_CALL"), "gave up.*MALFORMED"),
        (OpenAIChat, {"choices": [{"message": {"content": "1"}, "error": {"message": "gone"}}]}, "error: gone"),
        (OpenAIChat, Raw({"error": {"message": "Provider error", "metadata": {"raw": "no room"}}}, 400), "no room"),
        (OpenAIChat, Raw([{"error": {"message": "Bad key"}}], 400), "HTTP 400: Bad key$"),
        (AnthropicMessages, {"stop_reason": "refusal", "content": []}, "refused: no reason given"),
        (AnthropicMessages, {"stop_reason": "schema_enforcement_failed", "content": []}, "gave up"),
        (AnthropicMessages, {"stop_reason": "end_turn", "content": []}, "neither text nor tool calls"),
        (AnthropicMessages, sse({"type": "message_start", "message": {}}), "stream ended before"),
        (AnthropicMessages, sse({"type": "error", "error": {"message": "Overloaded"}}), "error: Overloaded"),
        (OpenAIChat, choice(content=" \n"), "neither text nor tool calls.$"),
        (OpenAIChat, choice("length", content=None), "raise max_tokens"),
        (OpenAIChat, choice(content=5), "malformed.*expected str"),
        (OpenAIChat, choice(tool_calls=[{"function": {}}]), "call has no name"),
        (OpenAIChat, {"choices": []}, "malformed"),
        (OpenAIChat, {"error": {"message": "overloaded"}}, "reported an error: overloaded"),
        (OpenAIChat, sse(delta(content="Hal")), "stream ended before"),
        (OpenAIChat, sse(delta(content="Hal"), {"error": "out of memory"}), "out of memory"),
        (OpenAIChat, sse("{broken"), "malformed.*{broken"),
        (OpenAIChat, Raw("<html>\n\x1b[2JSign in</html>"), r"malformed.*<html> \[2JSign in"),
        (OpenAIChat, Raw("[" * 100_000), "malformed.*nested too deeply"),
        (OpenAIChat, Raw(b"\xff\xfe\xfd"), "malformed"),
        (OpenAIResponses, Raw(""), "malformed"),
        (OpenAIResponses, {"output": [said("No.", "refusal", "refusal")]}, "refused: No."),
        (OpenAIResponses, incomplete("content_filter", said()), "content filter"),
        (OpenAIResponses, incomplete("max_output_tokens", {"type": "reasoning"}), "raise max_tokens"),
        (OpenAIResponses, {"status": "queued"}, "is queued"),
        (OpenAIResponses, sse({"type": "response.output_text.delta", "delta": "Hal"}, "[DONE]"), "stream ended before"),
        (OpenAIResponses, sse({"type": "error", "message": "slow down"}), "slow down"),
        (OpenAIResponses, sse({"type": "response.failed", "response": {"error": {"message": "oops"}}}), "failed: oops"),
    ],
)
async def test_an_unusable_reply_says_why_and_the_model_goes_on(fake, api, response, complaint):
    with pytest.raises(ModelError, match=rf"^model `m` at 127.0.0.1:\d+: .*{complaint}") as caught:
        await reply_from(fake, api, response, stream=True)
    assert len(str(caught.value)) < 1100
    assert (await ask(api("m", base_url=fake.url))).text == "You said: hi"


def mutants(value):
    """Copies of a JSON value with one part missing or of another type."""
    yield from (None, 7, "x", [], [None], {}, True)
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: mutant} for mutant in mutants(value[key]))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], mutant, *value[index + 1 :]] for mutant in mutants(item))


CALL = {"index": 0, "id": "c", "function": {"name": "t", "arguments": "{}"}}
USE = {"type": "tool_use", "id": "c", "name": "t", "input": {}}
TEXT_DELTA = {"type": "text_delta", "text": "hi"}
MESSAGE = {
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 1},
    "content": [{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "text", "text": "hi"}, USE],
}
AMONG_EVENTS = (
    'data: {{"type": "content_block_start", "index": 0, "content_block": {{"type": "text", "text": ""}}}}\n\n'
    'data: {}\n\ndata: {{"type": "message_stop"}}\n\n'
)
RESPONSE = {
    "status": "completed",
    "incomplete_details": {"reason": "none"},
    "usage": {"input_tokens": 1},
    "output": [
        {"type": "reasoning", "id": "r", "encrypted_content": "e"},
        said() | {"phase": "commentary"},
        {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"},
    ],
}


@pytest.mark.parametrize(
    ("api", "document", "frame"),
    [
        (OpenAIChat, choice(content="hi", refusal="", tool_calls=[CALL]) | {"usage": {"prompt_tokens": 1}}, "{}"),
        (OpenAIChat, delta("stop", content="hi", refusal="", tool_calls=[CALL, CALL]), "data: {}\n\n"),
        (OpenAIResponses, RESPONSE, "{}"),
        (OpenAIResponses, {"type": "response.completed", "response": RESPONSE}, "data: {}\n\n"),
        (AnthropicMessages, MESSAGE, "{}"),
        (AnthropicMessages, {"index": 0, "type": "content_block_start", "content_block": USE}, AMONG_EVENTS),
        (AnthropicMessages, {"index": 0, "type": "content_block_delta", "delta": TEXT_DELTA}, AMONG_EVENTS),
    ],
)
def test_every_malformed_shape_is_a_well_typed_reply_or_a_model_error(api, document, frame):
    model, outcomes = api("m", base_url="http://127.0.0.1"), set()
    for mutant in mutants(document):
        reader = model._reader(
            Attempt(model._destination._fixed, "m", FullDialect(), ModelRequest(messages=[]), [].append)
        )
        try:
            reader.receive(frame.format(json.dumps(mutant)).encode())
            reply = reader.reply()
        except ModelError:
            outcomes.add("error")
            continue
        outcomes.add("reply")
        assert all(isinstance(text, str) for text in [reply.text, *(t for c in reply.calls for t in (c.id, c.name))])
        assert isinstance(reply.usage.total_tokens, int)
    assert outcomes == {"error", "reply"}


@pytest.mark.parametrize(
    ("api", "usage", "expected"),
    [
        (
            OpenAIChat,
            {"prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens_details": {"reasoning_tokens": 4}},
            Usage(1, 100, 9, 80, 4),
        ),
        (OpenAIChat, {"prompt_cache_hit_tokens": 64, "total_tokens": 109}, Usage(1, 100, 9, 64)),
        (OpenAIChat, {"num_cached_tokens": 999, "prompt_tokens_details": None}, Usage(1, 100, 9, 100)),
        (OpenAIChat, {"total_tokens": 409}, Usage(1, 100, 309, 0, 300)),
        (
            OpenAIResponses,
            {
                "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20},
                "output_tokens_details": {"reasoning_tokens": 4},
            },
            Usage(1, 100, 9, 70, 4, 20),
        ),
        (
            AnthropicMessages,
            {
                "cache_read_input_tokens": 700,
                "cache_creation_input_tokens": 200,
                "output_tokens_details": {"thinking_tokens": 4},
            },
            Usage(1, 1000, 9, 700, 4, 200),
        ),
    ],
)
async def test_cached_and_reasoning_tokens_are_parts_of_the_totals(fake, api, usage, expected):
    totals = {"prompt_tokens": 100, "completion_tokens": 9, "input_tokens": 100, "output_tokens": 9}
    on_any_api = choice(content="hi") | {"output": [said()], "content": [{"type": "text", "text": "hi"}]}
    assert (await reply_from(fake, api, on_any_api | {"usage": totals | usage})).usage == expected


async def test_groq_streams_its_usage_under_its_own_name(fake):
    last = delta("stop", content="hi") | {"x_groq": {"usage": {"prompt_tokens": 3, "completion_tokens": 2}}}
    assert (await reply_from(fake, OpenAIChat, sse(last), stream=True)).usage == Usage(1, 3, 2)


async def test_a_reply_says_who_gave_it_and_why_it_ended(fake, any_api, stream):
    reply = await ask(any_api("m", base_url=fake.url), stream=stream)
    assert reply.id.startswith(("chatcmpl-", "resp_", "msg_"))
    assert (reply.model, reply.finish_reason in ("stop", "completed", "end_turn")) == ("m", True)


STREAM = ': ping\n\nevent: a\r\ndata: {"t": "é"}\r\n\r\ndata:\n\ndata: [1,\ndata: 2]\n\ndata: unfinished'.encode()


@settings(max_examples=50)
@given(st.lists(st.integers(0, len(STREAM))).map(sorted))
def test_events_survive_any_cut(cuts):
    splitter = EventSplitter()
    chunks = [STREAM[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert [data for chunk in chunks for data in splitter.feed(chunk)] == ['{"t": "é"}'.encode(), b"[1,\n2]"]
