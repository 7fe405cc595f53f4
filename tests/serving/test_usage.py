"""Billing, token limits and summaries. Every model is scripted."""

import asyncio
from datetime import UTC, datetime

import pytest

from skills_di import IgnoreDepends, Limits, SkillsAgent, tool_method, view_action
from skills_di.errors import DeclarationError, LimitExceeded, ModelError, UnboundError
from skills_di.messages import ModelReply, Usage
from skills_di.models import AnthropicMessages, Fallback, OpenAIChat, OpenAIResponses
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import assert_valid
from tests.serving.office import ANN, collect, contents, firm, outline, person
from tests.support.fake_openai import FakeOpenAI, script

look = view_action(name="look")(lambda: 1)


def costing(tokens, step="ok"):
    spent = Usage(1, tokens, 0, cached_tokens=tokens // 2)
    return ModelReply(text=step, usage=spent) if isinstance(step, str) else ModelReply(calls=[step], usage=spent)


def biller(bills):
    async def bill(row, at: str = IgnoreDepends(firm)):
        await asyncio.sleep(0)
        bills.append((at, row["agent"], row["input_tokens"], row["error"]))

    return bill


async def test_every_request_has_a_row_and_a_bill_even_if_it_failed(worker):
    bills, began = [], datetime.now(UTC)
    model = Fallback(
        ScriptedModel(ModelError("down", 503), ModelError("no code-of-ann-at-north", 400)), ScriptedModel(costing(10))
    )
    session = worker(model=model, on_usage=biller(bills), name="desk").session("c", scopes=ANN)
    await session.answer("Hi.")
    with pytest.raises(ModelError):
        await session.answer("Again.")
    errors = ["ModelError: down", None, "ModelError: no [hidden]"]
    assert bills == [("north", "desk", tokens, error) for tokens, error in zip([0, 10, 0], errors, strict=True)]
    rows = await (later := worker().session("c", scopes=ANN)).read("model_requests")
    assert [(row["model"], row["error"]) for row in rows] == [("scripted", error) for error in errors]
    assert (
        rows[1]["cached_tokens"] == 5 and datetime.fromisoformat(rows[1]["time"]) >= began and rows[1]["duration"] > 0
    )
    assert later.usage == Usage(1, 10, 0, cached_tokens=5)


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("shared", [False, True])
async def test_nested_requests_are_billed_once_each_to_their_own_tenant(worker, pause, shared):
    bills = []
    bill = biller(bills)
    inner = SkillsAgent(model=ScriptedModel(costing(7), costing(7)), name="inner", on_usage=bill if shared else None)
    step = lambda request: costing(1) if len(request.messages) > 1 else costing(2, call("inner", question="?"))  # noqa: E731
    agent = worker(*[step] * 4, tools=[inner.as_tool(pause=pause)], on_usage=bill, name="outer")
    sessions = {at: agent.session(at, scopes=person("ann", at)) for at in ("north", "south")}
    await asyncio.gather(*(session.answer("Go.") for session in sessions.values()))
    for at, session in sessions.items():
        expected = [("outer", 2), ("inner", 7), ("outer", 1)]
        assert [each[1:3] for each in bills if each[0] == at] == expected
        assert [(row["agent"], row["input_tokens"]) for row in await session.read("model_requests")] == expected
        assert session.usage.input_tokens == 10


async def test_a_cancelled_turn_keeps_its_bills(worker):
    billing, bills = asyncio.Event(), []

    async def bill(row):
        billing.set()
        await asyncio.sleep(0.05)
        bills.append(row["input_tokens"])

    session = worker(costing(10), on_usage=bill).session("c")
    turn = asyncio.create_task(session.answer("Hi."))
    await billing.wait()
    turn.cancel()
    await asyncio.wait([turn])
    assert turn.cancelled() and bills == [10] and worker().session("c").usage.input_tokens == 10


async def test_a_failing_biller_is_logged_and_an_unbound_one_stops_the_turn_first(caplog):
    assert await SkillsAgent(model=ScriptedModel("ok"), on_usage=lambda row: 1 / 0).answer("Hi.") == "ok"
    assert "`on_usage=` failed" in caplog.text
    with pytest.raises(UnboundError, match="firm"):
        await SkillsAgent(model=ScriptedModel(), on_usage=biller([])).answer("Hi.")
    with pytest.raises(DeclarationError, match="on_usage= is a function"):
        SkillsAgent(model=ScriptedModel(), on_usage=lambda: None)


async def test_a_data_table_named_model_requests_still_reads_as_itself():
    session = SkillsAgent(model=ScriptedModel("ok")).session()
    await session.attach("model_requests", [{"mine": True}])
    await session.answer("Hi.")
    assert await session.read("model_requests") == [{"mine": True}]


@pytest.mark.parametrize("pause", [False, True])
async def test_the_token_limit_stops_a_nested_agent_as_it_spends(worker, pause):
    spender = ScriptedModel(*[costing(300, call("look"))] * 20)
    tools = [SkillsAgent(model=spender, tools=[look], name="inner").as_tool(pause=pause)]
    options = {"tools": tools, "limits": Limits(turn_tokens=1000)}
    with pytest.raises(LimitExceeded, match="used 1,100 tokens"):
        await worker(costing(200, call("inner", question="?")), **options).session("c").answer("Go.")
    assert len(spender.requests) == 3
    with pytest.raises(LimitExceeded, match="used 1,100 tokens"):
        await worker(**options).session("c").resume()
    assert await worker(costing(999), **options).session("c").answer("A new turn has its own.") == "ok"


@pytest.mark.parametrize(("tool", "requests"), [(tool_method, 3), (view_action, 2)])
async def test_an_empty_reply_after_a_write_is_asked_for_once_more(tool, requests):
    model = ScriptedModel(call("act"), "", "", "never")
    session = SkillsAgent(model=model, tools=[tool(name="act")(lambda: 1)]).session()
    assert await session.answer("Go.") == ""
    assert len(model.requests) == session.usage.requests == requests and len(session.messages) == 4


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses, AnthropicMessages])
@pytest.mark.parametrize(("tool", "requests"), [(tool_method, 3), (view_action, 2)])
async def test_a_served_models_empty_replies_are_billed_and_asked_for_again_after_a_write(api, tool, requests):
    with FakeOpenAI() as fake:
        async with SkillsAgent(model=api("any", base_url=fake.url), tools=[tool(name="act")(lambda: 1)]) as agent:
            session = agent.session()
            with pytest.raises(ModelError, match="neither text nor tool calls"):
                await session.answer(script([("act", {})], ""))
        assert len(fake.requests) == requests
    assert [row["input_tokens"] for row in await session.read("model_requests")] == [10] * requests
    assert session.usage.input_tokens == 10 * requests


@pytest.mark.parametrize("thinking", ['<think>Is it ```{"value": 1}```?</think>\n', "Not 1.</think>", ""])
async def test_thinking_before_a_typed_answer_is_passed_over(thinking):
    agent = SkillsAgent(model=ScriptedModel(thinking + '{"value": "2 </think> 3"}'))
    assert await agent.answer("Which?", output=str | None) == "2 </think> 3"


def summing_up(request):
    """The numbers of all the questions that it has been told of."""
    return " ".join(word for word in request.messages[0]["content"].split() if word.startswith("#"))


async def test_a_summary_stands_for_exactly_what_is_not_sent_in_any_process(worker):
    model, writer, bills = ScriptedModel(*["ok"] * 20), ScriptedModel(*[summing_up] * 20), []
    options = {"model": model, "summarize": writer, "limits": Limits(history_messages=8), "on_usage": bills.append}
    for n in range(20):
        events = await collect(worker(**options).session("c").stream(f"#{n}"))
        assert outline(events) == ["ok", "TurnEnded"]
        assert_valid(sent := model.requests[-1].messages)
        assert [word for word in " ".join(contents(sent)).split() if "#" in word] == [f"#{k}" for k in range(n + 1)]
        assert len(sent) <= 10 and model.requests[-1].system == ""
    assert len(writer.requests) == 8 and len(bills) == 28 and len(worker().session("c").messages) == 40


async def test_a_failed_summary_costs_nothing_but_itself(worker, caplog):
    model, writer = ScriptedModel(*["ok"] * 4), ScriptedModel(ModelError("down", 503), summing_up)
    session = worker(model=model, summarize=writer, limits=Limits(history_messages=4)).session("c")
    for n in range(4):
        assert await session.answer(f"#{n}") == "ok"
    assert contents(model.requests[2].messages) == ["#1", "ok", "#2"] and "summary could not be written" in caplog.text
    assert model.requests[3].messages[0]["content"].endswith("#0 #1")


async def test_a_summary_of_rewound_turns_is_not_sent(worker):
    model, writer = ScriptedModel(*["ok"] * 9), ScriptedModel(*[summing_up] * 9)
    options = {"model": model, "summarize": writer, "limits": Limits(history_messages=4)}
    for n in range(8):
        await worker(**options).session("c").answer(f"#{n}")
    await worker(**options).session("c").rewind(5)
    await worker(**options).session("c").answer("#new")
    assert [word for word in " ".join(contents(model.requests[-1].messages)).split() if "#" in word] == [
        "#0",
        "#1",
        "#2",
        "#new",
    ]


async def test_a_long_session_catches_up_in_bounded_batches_with_its_own_model():
    history = [{"role": role, "content": "x" * 10_000} for _ in range(20) for role in ("user", "assistant")]
    model = ScriptedModel(*["summary"] * 4, "first", *["summary"] * 3, "second")
    session = SkillsAgent(model=model, summarize=True, limits=Limits(history_messages=2)).session(history=history)
    assert [await session.answer("Hi."), await session.answer("Again.")] == ["first", "second"]
    assert max(len(request.messages[0]["content"]) for request in model.requests) < 75_000
    with pytest.raises(DeclarationError, match="summarize= needs a window"):
        SkillsAgent(model=model, summarize=True)


async def test_an_agent_that_a_loader_asks_does_not_inherit_the_last_turns_count(worker):
    writer = SkillsAgent(model=ScriptedModel(costing(10), costing(10), costing(100)))

    async def prompt() -> str:
        return await writer.session().answer("Write a prompt.")

    session = worker(costing(200), costing(200), prompt=prompt, limits=Limits(turn_tokens=100)).session("c")
    assert [await session.answer("Hi.") for _ in range(2)] == ["ok", "ok"]
    with pytest.raises(LimitExceeded, match="used 100 tokens"):
        await session.answer("Hi.")
