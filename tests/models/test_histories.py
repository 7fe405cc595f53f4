"""Whatever is stored or imported, what is sent is valid on every API, and grows only at its end."""

import json
from base64 import b64encode
from copy import deepcopy
from itertools import pairwise, permutations

import pytest

from skills_di import SkillsAgent, view_action
from skills_di.errors import ModelError
from skills_di.files import File
from skills_di.messages import ModelCall, ModelReply
from skills_di.models import AnthropicMessages, Dialect, OpenAIChat, OpenAIResponses
from skills_di.models.history import NOT_SHOWN
from tests.models.asking import COUNT, answered, ask, attached, user
from tests.support.api_rules import strict_roles
from tests.support.fake_openai import FakeOpenAI, failure, script

PHOTO = File(b"\x89PNG\r\n\x1a\nphoto", "image/png", "photo.png")
CHART = File(b"\x89PNG\r\n\x1a\nchart", "image/png")
PAPER = File(b"%PDF-1.7 paper", "application/pdf", "paper.pdf")
SHEET = File(b"a,b\n1,2", "text/csv", "sheet.csv")
SHOWN = {file.id: file for file in (PHOTO, CHART, PAPER)}


@pytest.fixture
def strict():
    with FakeOpenAI(rule=strict_roles, reasoning=True) as server:
        yield server


def said(content, **more):
    return {"role": "assistant", "content": content, **more}


def exchange(id="c", name="t", arguments="{}", result="done"):
    return answered(ModelReply(calls=[ModelCall(id, name, arguments)]), result)


def files_in(request):
    return [file for file in (PHOTO, CHART, PAPER, SHEET) if b64encode(file.data) in request.raw]


@pytest.mark.parametrize(
    "past",
    [
        pytest.param([user("unanswered")], id="user, user"),
        pytest.param([said("Welcome!")], id="a greeting first"),
        pytest.param([user("hi"), said("One."), said("Two.")], id="assistant, assistant"),
        pytest.param([user("hi"), *exchange()], id="a result with no reply"),
        pytest.param([user(""), said(None), user(" "), said(" ")], id="blanks"),
        pytest.param([user("hi"), *exchange(result=""), *exchange(), *exchange(), said("ok")], id="one id thrice"),
        pytest.param([user("hi"), *exchange("functions.a:0", "math.sum", '{"n": '), said("ok")], id="broken calls"),
        pytest.param([user("hi"), *exchange("", arguments={"n": 1}), *exchange(arguments="[]")], id="odd arguments"),
        pytest.param(
            [user("hi") | {"id": 7, "time": "noon"}, said("ok", tool_calls=[], refusal=None, native="?")],
            id="another program's keys",
        ),
    ],
)
async def test_any_history_is_taken_by_a_strict_server_at_once(strict, any_api, past):
    before = deepcopy(past)
    reply = await ask(any_api("m", base_url=strict.url), [*past, user("now")], system="Be brief.")
    assert (reply.text, len(strict.requests), past) == ("You said: now", 1, before)


async def test_every_system_message_joins_the_one_prompt(strict, any_api):
    parts = [{"type": "text", "text": "Three."}]
    past = [{"role": "system", "content": "Two."}, user("hi"), said("ok"), {"role": "developer", "content": parts}]
    await ask(any_api("m", base_url=strict.url), [*past, user("now")], system="One.")
    assert rb'"One.\n\nTwo.\n\nThree."' in strict.requests[0].raw
    assert strict.requests[0].raw.count(b"Two.") == 1


async def test_a_session_goes_on_after_a_failed_request(strict, any_api):
    session = SkillsAgent(model=any_api("m", base_url=strict.url)).session()
    strict.inject(failure(401))
    with pytest.raises(ModelError, match="401"):
        await session.answer("first")
    assert await session.answer("second") == "You said: second"
    assert [message["content"] for message in session.messages] == ["first", "second", "You said: second"]


async def test_each_body_begins_with_the_bytes_of_the_one_before(strict, any_api):
    tools = [view_action(name="echo")(lambda word: word)]
    session = SkillsAgent(model=any_api("m", base_url=strict.url), tools=tools, prompt="Be brief.").session()
    await session.answer(script([("echo", {"word": "a"}), ("missing", {})], [("echo", {"word": "b"})]))
    strict.inject(failure(401))
    with pytest.raises(ModelError, match="401"):
        await session.answer("unanswered")
    for question in ("and?", "so?"):
        await session.answer(question)
    bodies = [request.raw for request in strict.requests]
    assert [later.startswith(earlier[:-2] + b",") for earlier, later in pairwise(bodies)] == [True] * 5


@pytest.mark.parametrize("order", list(permutations([OpenAIChat, OpenAIResponses, AnthropicMessages])))
async def test_one_history_moves_between_the_apis_even_within_a_turn(strict, order):
    history = [user(script(*[[("count", {"n": 1})]] * 5))]
    for api in order * 2:
        history += answered(await ask(api("m", base_url=strict.url), history, tools=[COUNT]))
    assert (json.loads(history[-1]["content"]), len(strict.requests)) == (["done"] * 5, 6)


def with_files():
    calls, first, second = answered(ModelReply(calls=[ModelCall(id, "t", "{}") for id in "ab"]))
    return [attached(user("Look."), PHOTO, SHEET), calls, attached(first, CHART), attached(second, PAPER)]


async def test_files_go_in_each_apis_form(fake):
    for api in (OpenAIChat, OpenAIResponses, AnthropicMessages):
        await ask(api("m", base_url=fake.url), with_files(), files=SHOWN)
        assert files_in(fake.requests[-1]) == [PHOTO, CHART, PAPER]
        assert b'"files"' not in fake.requests[-1].raw
    chat, responses, messages = (request.body for request in fake.requests)
    data = b64encode(PAPER.data).decode()
    inline = {"filename": "paper.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    assert [message["role"] for message in chat["messages"]] == ["user", "assistant", "tool", "tool", "user"]
    assert [part["type"] for part in chat["messages"][0]["content"]] == ["text", "image_url"]
    assert chat["messages"][-1]["content"][-1] == {"type": "file", "file": inline}
    assert responses["input"][-1]["output"] == [
        {"type": "input_text", "text": "done"},
        {"type": "input_file", **inline},
    ]
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    assert messages["messages"][-1]["content"][1]["content"][1] == {"type": "document", "source": source}


async def test_a_results_files_reach_a_server_that_wants_a_reply_first(strict):
    await ask(OpenAIChat("m", base_url=strict.url), with_files(), files=SHOWN)
    await ask(OpenAIChat("m", base_url=strict.url, dialect="mistral"), with_files(), files=SHOWN)
    assert [len(files_in(request)) for request in strict.requests] == [3, 3, 3]
    assert [len(request.body["messages"]) for request in strict.requests] == [5, 6, 6]


async def test_a_model_that_takes_no_files_is_told_so(fake, any_api):
    await ask(any_api("m", base_url=fake.url, dialect=Dialect(files=False)), with_files(), files=SHOWN)
    assert (files_in(fake.requests[0]), fake.requests[0].raw.count(NOT_SHOWN.encode())) == ([], 3)


async def test_a_refused_file_fails_only_the_turn_that_brought_it(fake, any_api):
    model, refusal = any_api("m", base_url=fake.url), failure(400, "Could not process image")
    history = [attached(user("Look."), PHOTO)]
    fake.inject(refusal, refusal, refusal)
    with pytest.raises(ModelError, match="Could not process image"):
        await ask(model, history, files={PHOTO.id: PHOTO})
    calls, result = exchange()
    await ask(model, [*history, attached(user("This one?"), PAPER), calls, attached(result, CHART)], files=SHOWN)
    assert list(map(files_in, fake.requests)) == [[PHOTO], [PHOTO, CHART, PAPER], [CHART, PAPER], [PAPER]]
