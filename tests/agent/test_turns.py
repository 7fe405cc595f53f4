import asyncio
import json
import subprocess
import sys
import threading
from contextvars import ContextVar

import anyio
import pytest
from pydantic import BaseModel

from skills_di import IgnoreDepends, Implicit, Limits, SkillsAgent, SkillSet, lifetime, scope, tool_method, view_action
from skills_di.errors import DeclarationError, LimitExceeded, ModelError, OutputError, SessionConflict, UsageError
from skills_di.messages import ModelCall, ModelReply, Usage
from skills_di.models import OpenAIChat, OpenAIResponses
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import Follower, ask, assert_valid, step
from tests.support.fake_openai import FakeOpenAI, script

unit = Implicit[str]("unit", default="default")
raw = ContextVar("raw", default="unset")


@view_action
async def echo(text: str = "empty"):
    return text


@view_action
async def look():
    return f"{unit.get()} {raw.get()}"


@tool_method
def choose(name: str):
    unit.set(name)
    raw.set(name)


async def test_the_system_prompt_is_prompt_then_personality_then_skills():
    class Skill(SkillSet):
        """Third."""

    with ScriptedModel("hi") as model:
        await SkillsAgent(model=model, prompt="First {{ x }}.", personality="Second.", skills=[Skill]).answer("hello")
    assert model.requests[0].system == "First {{ x }}.\n\nSecond.\n\nThird."


async def test_who_owns_state():
    class Hooked(SkillsAgent):
        def _load_implicits(self):
            unit.set("agent")
            raw.set("agent")

    plain, hooked = SkillsAgent(model=Follower(), tools=[look]), Hooked(model=Follower(), tools=[look, choose])
    for caller in ("first", "second"):
        raw.set(caller)
        with scope([unit.bind(caller)]):
            assert await ask(plain, step("look")) == [f"{caller} {caller}"]
            assert await ask(hooked, step("look")) == ["agent agent"]
    session = hooked.session(scopes=[unit.bind("session")])
    assert await ask(session, step("look", ("choose", {"name": "tool"}), "look")) == [
        "session agent",
        "null",
        "tool tool",
    ]
    assert await asyncio.create_task(ask(session, step("look"))) == ["tool tool"]
    assert await ask(hooked.session(), step("look")) == ["agent agent"]
    assert (unit.get(), raw.get()) == ("default", "second")


async def test_parallel_and_undeclared_tools_overlap_and_results_keep_call_order():
    barrier = asyncio.Barrier(3)

    async def plain(n: int):
        await barrier.wait()
        for _ in range(10 - n):
            await asyncio.sleep(0)
        return 1 / n

    agent = SkillsAgent(model=Follower(), tools=[plain, tool_method(name="write", parallel=True)(plain)])
    results = await ask(agent, step(("plain", {"n": 1}), ("write", {"n": 0}), ("write", {"n": 2})))
    assert results == ["1.0", "Error: the tool failed.", "0.5"]


async def test_sessions_never_wait_for_each_others_sync_writes():
    barrier = threading.Barrier(50)
    agent = SkillsAgent(model=Follower(), tools=[tool_method(name="meet")(lambda: barrier.wait(30))])
    arrivals = await asyncio.gather(*(ask(agent.session(), step("meet")) for _ in range(50)))
    assert sorted(int(arrival) for (arrival,) in arrivals) == list(range(50))


async def test_malformed_calls_leave_a_history_that_replays():
    calls = [
        ModelCall("", "echo", ""),
        ModelCall("same", "echo", {"text": "object"}),
        ModelCall("same", "echo", json.dumps(json.dumps({"text": "twice"}))),
        ModelCall(None, "echo", '{"text": "bro'),
        ModelCall("x", "functions.ecko", "{}"),
        ModelCall("y", "echo", ""),
    ]
    again = ModelReply(calls=[ModelCall("same", "echo", "{}")])
    session = SkillsAgent(
        model=ScriptedModel(ModelReply(calls=calls, truncated=True), again, "done"), tools=[echo]
    ).session()
    await session.answer("go")
    assert_valid(session.messages)
    results = [message["content"] for message in session.messages if message["role"] == "tool"]
    for result, expected in zip(
        results, ["empty", "object", "twice", "not valid JSON", "are: echo", "token limit", "empty"], strict=True
    ):
        assert expected in result
    assert len({message["tool_call_id"] for message in session.messages if message["role"] == "tool"}) == 7


async def test_limits_on_calls_and_steps():
    agent = SkillsAgent(model=Follower(), tools=[echo], limits=Limits(calls_per_reply=2), max_steps=2)
    first, second, third = await ask(agent, step("echo", "echo", "echo"))
    assert first == second == "empty" and "at most 2 calls" in third
    with pytest.raises(LimitExceeded, match="2 requests"):
        await ask(agent, step("echo"), step("echo"))
    assert await ask(agent, step("echo")) == ["empty"]
    assert agent.default_session.usage.requests == 6


@pytest.mark.parametrize(
    "options", [{"max_steps": 0}, {"model": 3}, {"store": 3}, {"prompt": 3}, {"skills": SkillSet}, {"log": 3}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(DeclarationError):
        SkillsAgent(**options)


async def test_a_turn_that_failed_can_be_resumed():
    with ScriptedModel(call("echo"), ModelError("down"), ModelReply(text="up", usage=Usage(1, 7, 3))) as model:
        session = SkillsAgent(model=model, tools=[echo]).session()
        with pytest.raises(ModelError):
            await session.answer("go")
        assert await session.resume() == await session.resume() == "up"
    assert session.usage == Usage(2, 7, 3)


async def test_cancelling_keeps_finished_results_and_reports_a_started_write_as_unknown():
    started = asyncio.Event()

    @tool_method
    async def hang():
        started.set()
        await asyncio.Event().wait()

    session = SkillsAgent(model=Follower(), tools=[echo, hang, choose]).session()
    turn = asyncio.create_task(ask(session, step("echo", "hang", ("choose", {"name": "x"}))))
    await started.wait()
    turn.cancel()
    await asyncio.wait([turn])
    done, unknown, never = (message["content"] for message in session.messages[2:])
    assert turn.cancelled() and done == "empty" and "outcome unknown" in unknown and "unknown" not in never


async def test_explicit_sessions_queue_and_the_default_one_refuses_overlap():
    agent = SkillsAgent(model=Follower(), tools=[echo])
    session = agent.session()
    turns = [asyncio.create_task(ask(session, step(("echo", {"text": str(n)})))) for n in range(4)]
    await asyncio.sleep(0)
    turns.pop(1).cancel()
    assert await asyncio.gather(*turns) == [["0"], ["2"], ["3"]]
    first, second = await asyncio.gather(ask(agent), ask(agent), return_exceptions=True)
    assert first == [] and isinstance(second, SessionConflict) and "agent.session" in str(second)


async def test_using_a_session_from_its_own_tool_or_blocking_a_loop_is_an_error_not_a_deadlock():
    errors = []

    async def awaits():
        try:
            await session.answer("[]")
        except UsageError as error:
            errors.append(error)

    def blocks():
        try:
            session.answer_sync("[]")
        except UsageError as error:
            errors.append(error)

    session = SkillsAgent(model=Follower(), tools=[awaits, blocks]).session()
    await ask(session, step("awaits", "blocks"))
    assert len(errors) == 2
    with pytest.raises(UsageError, match="await"):
        session.answer_sync("[]")


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])
def test_one_agent_works_from_sync_code_and_from_several_event_loops(api):
    built = []

    @lifetime("agent")
    async def client():
        built.append(asyncio.get_running_loop())

    @view_action
    async def where(_=IgnoreDepends(client)):
        return unit.get()

    question = script([("where", {})])
    with FakeOpenAI() as fake, scope([unit.bind("caller")]):
        agent = SkillsAgent(model=api("any", base_url=fake.url), tools=[where])
        answers = [agent.answer_sync(question), agent.answer_sync(question)]
        assert len(built) == 1
        answers += [asyncio.run(agent.answer(question)), asyncio.run(agent.answer(question))]
    assert answers == ['["caller"]'] * 4


async def test_an_added_tool_is_offered_from_the_next_request():
    model = ScriptedModel(call("learn"), call("echo"), "done")
    agent = SkillsAgent(model=model, tools=[tool_method(name="learn")(lambda: agent.add(echo))])
    await agent.answer("go")
    assert [[tool.name for tool in request.tools] for request in model.requests[:2]] == [["learn"], ["learn", "echo"]]
    assert len(await agent.default_session.read("tools")) == 2


class Visit(BaseModel):
    day: int


@pytest.mark.parametrize(
    ("output", "text", "expected"),
    [
        (Visit, '{"day": 3}', Visit(day=3)),
        (Visit, 'Here:\n```json\n{"day": 3}\n```', Visit(day=3)),
        (list[Visit], '{"value": [{"day": 3}]}', [Visit(day=3)]),
        (int | None, "4", 4),
        (dict[str, int], '{"value": {"a": 1}}', {"a": 1}),
    ],
)
async def test_output_of_any_type(output, text, expected):
    with ScriptedModel(text) as model:
        assert await SkillsAgent(model=model).answer("go", output=output) == expected
    assert model.requests[0].output_schema["type"] == "object"


async def test_a_wrong_output_is_retried_with_what_was_wrong_and_then_raised():
    with ScriptedModel('{"day": "x"}', '{"day": 3}', "no", "no", "no") as model:
        agent = SkillsAgent(model=model)
        assert await agent.answer("go", output=Visit) == Visit(day=3)
        with pytest.raises(OutputError, match="Invalid JSON"):
            await agent.answer("again", output=Visit)
    assert "day: Input should be a valid integer" in model.requests[1].messages[-1]["content"]


def test_nothing_heavy_is_imported_until_it_is_used():
    program = "import sys, skills_di; skills_di.SkillsAgent().session(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"openai", "httpx2", "aiohttp", "sqlalchemy", "jinja2", "jsonschema", "opentelemetry"} & set(modules)
    assert not {"tomllib", "difflib", "mimetypes", "skills_di.tools.kinds.code"} & set(modules)


async def test_an_anyio_scope_catches_its_own_cancellation_of_parallel_calls():
    @view_action
    async def hang():
        await asyncio.sleep(0.01)
        cancel_scope.cancel()
        await asyncio.Event().wait()

    with anyio.CancelScope() as cancel_scope:
        await ask(SkillsAgent(model=Follower(), tools=[hang, echo]), step("hang", "echo"))
    assert cancel_scope.cancelled_caught


async def test_a_result_survives_a_cancellation_while_it_is_being_logged():
    loop = asyncio.get_running_loop()

    class Cancelling:
        def record(self, entry):
            loop.call_soon_threadsafe(turn.cancel)

    session = SkillsAgent(model=Follower(), tools=[choose], log=Cancelling()).session()
    turn = asyncio.create_task(ask(session, step(("choose", {"name": "x"}))))
    await asyncio.wait([turn])
    assert turn.cancelled() and session.messages[-1]["content"] == "null"
