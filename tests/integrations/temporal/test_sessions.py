"""What a client sees, with a real server and a worker in this process. The model is scripted."""

import asyncio
import json
import threading
from contextvars import ContextVar
from dataclasses import replace
from datetime import date, timedelta

import pytest
from pydantic import BaseModel, field_validator

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    SkillsError,
    SkillSet,
    Tool,
    lifetime,
    scope,
    tool_method,
    view_action,
)
from skills_di.agent.hosting import runtime_of
from skills_di.errors import (
    CastError,
    DeclarationError,
    LimitExceeded,
    ModelError,
    OutputError,
    ScopeMismatch,
    StoreError,
    UnboundError,
    UsageError,
)
from skills_di.testing import ScriptedModel, call
from tests.integrations.temporal.histories import histories, raw
from tests.support.fake_openai import failure, script
from tests.support.telemetry import Telemetry

pytestmark = pytest.mark.temporal
tenant = Implicit[int]("tenant", identity=True)
today = Implicit[date]("today", default=date(2000, 1, 1))
password = Implicit[str]("password", default="first-password", secret=True)


@view_action
def who(owner: int = IgnoreDepends(tenant), day: date = IgnoreDepends(today)) -> str:
    return f"{owner} on {day:%d %B}"


@view_action
def ping() -> str:
    return "pong"


@tool_method(approval=True)
def send(text: str) -> str:
    return f"sent {len(text)}"


class Gate(SkillSet):
    def __init__(self):
        self.entered, self.opened, self.ended = asyncio.Event(), asyncio.Event(), []

    @tool_method
    async def enter(self) -> str:
        self.entered.set()
        try:
            await self.opened.wait()
        finally:
            self.ended.append(self.opened.is_set())
        return "through"


@pytest.fixture
def quick_retries(monkeypatch):
    from skills_di.integrations.temporal import workflow

    soon = timedelta(milliseconds=10)
    monkeypatch.setattr(workflow, "_RETRIES", replace(workflow._RETRIES, initial_interval=soon, maximum_interval=soon))


async def paused(turn):
    with pytest.raises(ApprovalRequired) as pause:
        await turn
    return pause.value.pending


async def test_the_callers_scope_travels_typed_and_keeps_its_precedence(serve):
    remote, _ = await serve(tools=[who], scopes=[today.bind(date(2027, 2, 2))])
    with scope([tenant.bind(4), today.bind(date(2027, 1, 1))]):
        under_the_agent = await remote.session("a").answer(script([("who", {})]))
        over_it = await remote.session("b", scopes=[today.bind(date(2027, 3, 3))]).answer(script([("who", {})]))
        with pytest.raises(ScopeMismatch, match="different values"):
            await remote.session("c", scopes=[tenant.bind(5)]).answer("Hello")

    assert (under_the_agent, over_it) == ('["4 on 02 February"]', '["4 on 03 March"]')


@pytest.mark.parametrize(
    ("scopes", "error", "words"),
    [
        ([], UnboundError, "tenant"),
        ([Implicit[str]("tenant", identity=True).bind("four")], CastError, "must be int"),
        ([Implicit[int]("tenant").bind(4)], DeclarationError, "disagree"),
    ],
)
async def test_a_scope_that_the_worker_cannot_use_is_refused_and_makes_no_session(serve, fake, scopes, error, words):
    remote, agent = await serve(tools=[who])
    with pytest.raises(error, match=words):
        await remote.session("s", scopes=scopes).answer("Hello")
    assert fake.requests == agent.store.sessions() == []


async def test_an_unknown_agent_is_refused_with_the_known_ones(serve, client):
    from skills_di.integrations.temporal import TemporalAgent

    remote, _ = await serve()
    with pytest.raises(UsageError, match=r"no agent named 'other'\. It has: agent"):
        await TemporalAgent(client, "other", task_queue=remote._task_queue).session("s").answer("Hello")


async def test_another_identity_is_refused_at_once_and_leaves_the_owners_turn_alone(serve, fake):
    remote, _ = await serve(skills=[gate := Gate()], tools=[who])
    owner = remote.session("s", scopes=[tenant.bind(1)])
    turn = asyncio.create_task(owner.answer(script([("enter", {})])))
    await gate.entered.wait()
    for other in (remote.session("s", scopes=[tenant.bind(2)]), remote.session("s")):
        for attempt in (other.answer("Hi"), other.resume(), other.pending(), other.approve("x"), other.deny("x")):
            with pytest.raises(ScopeMismatch):
                await attempt
    assert await owner.pending() == []
    gate.opened.set()

    assert await turn == '["through"]'
    assert len(fake.requests) == 2


async def test_overlapping_turns_queue(serve):
    remote, agent = await serve()
    one = remote.session("s")
    sessions = [one, one, one, remote.session("s"), remote.session("s")]
    answers = await asyncio.gather(*(session.answer(str(n)) for n, session in enumerate(sessions)))

    said = [message["content"] for message in await agent.session("s").read("messages")]
    assert answers == [f"You said: {n}" for n in range(5)]
    assert said[1::2] == [f"You said: {question}" for question in said[::2]]
    assert [question for question in said[::2] if question in "012"] == ["0", "1", "2"]


async def test_cancelling_a_turn_stops_its_tool_and_the_session_goes_on(serve):
    remote, agent = await serve(skills=[gate := Gate()], limits=Limits(lease_seconds=8))
    turn = asyncio.create_task(remote.session("s").answer(script([("enter", {})], "Never said.")))
    await gate.entered.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn

    assert await remote.session("s").answer("Again") == "You said: Again"
    assert gate.ended == [False]
    messages = await agent.session("s").read("messages")
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "user", "assistant"]
    assert "outcome unknown" in messages[2]["content"]


async def test_a_session_goes_on_after_an_operator_terminates_its_workflow(serve, client):
    remote, _ = await serve(skills=[gate := Gate()], limits=Limits(lease_seconds=4))
    session = remote.session("s")
    turn = asyncio.create_task(session.answer(script([("enter", {})])))
    await gate.entered.wait()
    await client.get_workflow_handle(session.workflow_id).terminate()

    with pytest.raises(SkillsError, match="given up"):
        await turn
    assert "outcome unknown" in await session.resume()


async def test_a_turn_fails_when_the_store_outlasts_every_attempt_and_can_be_resumed(serve, quick_retries, monkeypatch):
    attempts = []

    def refuse(*_):
        attempts.append(1)
        raise StoreError("cannot reach db.internal")

    remote, agent = await serve()
    with monkeypatch.context() as outage:
        # The first thing that the model's step writes.
        outage.setattr(runtime_of(agent).backend, "record_versions", refuse)
        with pytest.raises(StoreError, match="worker's log"):
            await remote.session("s").answer("Hello")

    assert len(attempts) == 8
    assert await remote.session("s").resume() == "You said: Hello"


async def test_a_call_that_loses_its_worker_every_time_is_given_up(serve, quick_retries, monkeypatch):
    from temporalio import activity

    attempts, heartbeat = [], activity.heartbeat

    @view_action
    async def fatal() -> None:
        attempts.append(activity.info().attempt)
        await asyncio.Event().wait()

    # To Temporal, a worker that sends no heartbeat for a step has died.
    monkeypatch.setattr(activity, "heartbeat", lambda: activity.info().activity_type.endswith("call") or heartbeat())
    remote, agent = await serve(tools=[fatal], limits=Limits(lease_seconds=1))
    with pytest.raises(SkillsError, match=r"given up.*Heartbeat timeout"):
        await remote.session("s").answer(script([("fatal", {})]))

    assert max(attempts) == 8
    assert "did not finish" in (await agent.session("s").read("messages"))[-1]["content"]
    assert await remote.session("s").answer("Hello") == "You said: Hello"


async def test_a_denial_and_a_supplied_result_reach_the_model(serve):
    ask = Tool.from_schema({"name": "ask", "description": "", "parameters": {"type": "object", "properties": {}}})
    remote, _ = await serve(tools=[ask, send])
    session = remote.session("s")
    asking, sending = await paused(session.answer(script([("ask", {}), ("send", {"text": "x"})])))
    with pytest.raises(UsageError, match="waits for its result"):
        await session.approve(asking.id)
    await session.supply(asking.id, {"on": date(2027, 1, 1)})
    assert await paused(session.resume()) == (sending,)
    await session.deny(sending.id, "Too short.")

    supplied, denied = json.loads(await session.resume())
    assert supplied == '{"on":"2027-01-01"}'
    assert "Too short." in denied


async def test_a_paused_session_holds_no_lease_so_any_process_can_decide(serve):
    remote, agent = await serve(tools=[send])
    (pending,) = await paused(remote.session("s").answer(script([("send", {"text": "four"})])))
    await agent.session("s").approve(pending.id)

    assert await remote.session("s").resume() == '["sent 4"]'


async def test_a_model_error_keeps_its_type_and_status_and_can_be_resumed(serve, fake):
    remote, _ = await serve()
    session = remote.session("s")
    with pytest.raises(UsageError, match="no turn to resume"):
        await session.resume()
    fake.inject(failure(400, "too long"))
    with pytest.raises(ModelError, match="too long") as raised:
        await session.answer("Hello")

    assert (raised.value.status, len(fake.requests)) == (400, 1)
    assert await session.resume() == "You said: Hello"


async def test_an_unexpected_error_stays_in_the_workers_log(serve, client, caplog):
    remote, _ = await serve(model=ScriptedModel(RuntimeError("db://me:hunter2222@host")))
    session = remote.session("s")
    with pytest.raises(SkillsError, match="failed with RuntimeError"):
        await session.answer("Hello")

    assert b"hunter2222" not in raw(await histories(client, session.workflow_id))
    assert "hunter2222" in caplog.text


async def test_a_view_action_that_raises_is_not_retried(serve):
    runs = []

    @view_action
    def broken() -> str:
        runs.append(1)
        raise ConnectionError

    remote, _ = await serve(tools=[broken])
    assert await remote.session("s").answer(script([("broken", {})])) == '["Error: the tool failed."]'
    assert runs == [1]


class Visit(BaseModel):
    day: date
    minutes: int

    @field_validator("minutes")
    @classmethod
    def whole_quarters(cls, minutes):
        assert minutes % 15 == 0
        return minutes


async def test_the_model_is_asked_again_until_the_answer_fits_the_type(serve):
    wrong, right = '{"value": [{"day": "2027-03-01"}]}', '{"value": [{"day": "2027-03-01", "minutes": 30}]}'
    model = ScriptedModel(call("send", text="x"), wrong, right, '{"day": "2027-03-01", "minutes": 31}')
    remote, agent = await serve(model=model, tools=[send])
    session = remote.session("s")
    (pending,) = await paused(session.answer("Visits?", output=list[Visit]))
    await session.approve(pending.id)
    for other in (remote.session("s"), agent.session("s")):
        with pytest.raises(UsageError, match="Give the type again"):
            await other.resume()

    assert await session.resume() == [Visit(day=date(2027, 3, 1), minutes=30)]
    assert "'minutes' is a required property" in model.requests[2].messages[-1]["content"]
    with pytest.raises(OutputError, match="minutes"):
        await session.answer("One more?", output=Visit)


async def test_a_bare_value_is_an_answer_only_for_a_type_that_was_wrapped(serve):
    class Count(BaseModel, extra="forbid"):
        value: int

    model = ScriptedModel('"five"', "5", "6", '{"value": 7}')
    remote, _ = await serve(model=model)
    assert await remote.session("s").answer("How many?", output=int) == 5
    assert await remote.session("s").answer("And now?", output=Count) == Count(value=7)


async def test_one_long_turn_stays_within_the_history_limit(serve, client):
    """The test server ends a history at 400 events, and this turn makes over 600."""
    remote, _ = await serve(tools=[ping], max_steps=50)
    session = remote.session("s")
    assert json.loads(await session.answer(script(*[[("ping", {})]] * 49))) == ["pong"] * 49

    runs = await histories(client, session.workflow_id, at_least=4)
    assert sum(len(run.events) for run in runs) > 600


async def test_max_steps_ends_a_turn_and_frees_the_session(serve):
    remote, agent = await serve(tools=[ping], max_steps=2)
    with pytest.raises(LimitExceeded, match="max_steps"):
        await remote.session("s").answer(script(*[[("ping", {})]] * 3))
    assert await agent.session("s").answer("Hello") == "You said: Hello"


async def test_a_large_question_and_answer_pass_and_larger_ones_are_refused_but_kept(serve):
    large, larger = "x" * 1_400_000, "y" * 2_500_000
    sends = [call("send", text="z" * 900_000)] * 2
    remote, agent = await serve(model=ScriptedModel(large, larger, sends, "Done."), tools=[send])
    session = remote.session("s")

    assert await session.answer(large) == large
    with pytest.raises(LimitExceeded, match=r"the answer takes 2,500,0\d\d bytes"):
        await session.answer("More")
    assert await agent.session("s").resume() == larger
    for attempt in (session.answer("Send"), session.pending()):
        with pytest.raises(LimitExceeded, match="pending calls"):
            await attempt
    assert len(await agent.session("s").pending()) == 2
    assert await session.answer("Never mind") == "Done."


async def test_text_arrives_as_it_was_sent(serve):
    text = "nul \0, lone \ud800, emoji \U0001f600"
    remote, _ = await serve(model=ScriptedModel(lambda request: request.messages[-1]["content"]))
    assert await remote.session(text).answer(text) == text


async def test_variables_reach_templates_whatever_the_clients_converter(serve, fake, temporal_address):
    from temporalio.client import Client
    from temporalio.contrib.pydantic import pydantic_data_converter

    from skills_di.integrations.temporal import TemporalAgent
    from skills_di.prompts.template import Template

    remote, _ = await serve(prompt=Template("Speak {{ language }}."))
    other = await Client.connect(temporal_address, data_converter=pydantic_data_converter)
    agent = TemporalAgent(other, "agent", task_queue=remote._task_queue)
    await agent.session("s", variables={"language": "Welsh"}).answer("Hello")

    assert fake.requests[0].body["messages"][0]["content"] == "Speak Welsh."


async def test_a_secret_that_a_tool_sets_stops_the_turn(serve, client):
    @tool_method
    def log_in() -> str:
        password.set("second-password")
        return "in"

    remote, agent = await serve(tools=[log_in, ping])
    session = remote.session("s")
    with pytest.raises(UsageError, match="`log_in` ran, but set an implicit that is secret"):
        await session.answer(script([("log_in", {}), ("ping", {})]))

    ran, held_back = (await agent.session("s").read("messages"))[-2:]
    assert (ran["content"], "did not finish" in held_back["content"]) == ("in", True)
    assert b"second-password" not in raw(await histories(client, session.workflow_id))


async def test_a_raw_context_variable_is_reported_and_a_session_value_lasts_one_step(serve, caplog):
    mood, closed = ContextVar("mood", default="calm"), []

    @lifetime("session")
    async def scratch():
        yield (notes := [])
        closed.append(notes)

    @tool_method
    async def stir(notes: list = IgnoreDepends(scratch)) -> str:
        notes.append(before := mood.get())
        mood.set("stirred")
        return before

    remote, _ = await serve(tools=[stir])
    assert await remote.session("s").answer(script([("stir", {})] * 2)) == '["calm", "calm"]'
    assert "tool `stir` set the context variables ['mood']" in caplog.text
    assert closed == [["calm"], ["calm"]]


async def test_later_calls_wait_for_a_write_that_timed_out(serve):
    order = []

    @tool_method(timeout=0.05)
    def slow() -> None:
        threading.Event().wait(0.6)
        order.append("write")

    @view_action
    def look() -> None:
        order.append("read")

    remote, _ = await serve(tools=[slow, look])
    assert "outcome unknown" in await remote.session("s").answer(script([("slow", {}), ("look", {})]))
    assert order == ["write", "read"]


async def test_a_tool_cannot_wait_for_its_own_session(serve, caplog):
    @view_action
    async def recurse() -> str:
        return await remote.session("s").answer("Hello")

    remote, _ = await serve(tools=[recurse])
    assert await remote.session("s").answer(script([("recurse", {})])) == '["Error: the tool failed."]'
    assert "cannot use the session that it runs in" in caplog.text


async def test_a_worker_that_is_stopped_lets_its_write_end_for_the_next_one(client, temporal_address, tmp_path):
    from skills_di.integrations.temporal import TemporalAgent, run_worker

    gate, store, queue = Gate(), f"sqlite:///{tmp_path / 'store.db'}", tmp_path.name

    def worker(step):
        agent = SkillsAgent(model=ScriptedModel(step), skills=[gate], store=store)
        return asyncio.create_task(run_worker({"agent": agent}, address=temporal_address, task_queue=queue))

    old = worker(call("enter"))
    turn = asyncio.create_task(TemporalAgent(client, "agent", task_queue=queue).session("s").answer("Go"))
    await gate.entered.wait()
    old.cancel()
    assert not (await asyncio.wait([old], timeout=1))[0]
    gate.opened.set()
    await asyncio.wait([old])
    new = worker(lambda request: request.messages[-1]["content"])

    assert await turn == "through"
    assert gate.ended == [True]
    new.cancel()
    await asyncio.wait([new])


async def test_a_turn_outlives_its_client_and_resume_waits_for_its_answer(serve, client, fake):
    from skills_di.integrations.temporal.wire import WORKFLOW

    remote, _ = await serve(skills=[gate := Gate()])
    session = remote.session("s")
    # What a client leaves behind if it dies after sending its request.
    request = session._exclusive_payload(method="answer", content=script([("enter", {})]))
    await client.start_workflow(WORKFLOW, request, id=session.workflow_id, task_queue=remote._task_queue)
    await gate.entered.wait()
    resumed = asyncio.create_task(session.resume())
    assert not (await asyncio.wait([resumed], timeout=0.3))[0]
    gate.opened.set()

    assert await resumed == '["through"]'
    assert len(fake.requests) == 2


async def test_giving_up_a_queued_turn_leaves_the_running_one_alone(serve):
    remote, agent = await serve(skills=[gate := Gate()])
    running = asyncio.create_task(remote.session("s").answer(script([("enter", {})])))
    await gate.entered.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(remote.session("s").answer("Queued"), 0.3)
    gate.opened.set()

    assert await running == '["through"]'
    assert len(await agent.session("s").read("messages")) == 4


async def test_the_spans_of_a_turns_steps_are_children_of_one_for_the_turn(serve):
    telemetry = Telemetry()
    remote, _ = await serve(tools=[ping], tracing=telemetry.providers, name="desk")
    await remote.session("s").answer(script([("ping", {})]))

    turn, *steps = telemetry.spans()
    assert turn.name == "invoke_agent desk"
    assert [span.name for span in steps] == ["chat scripted", "execute_tool ping", "chat scripted"]
    assert {span.parent.span_id for span in steps} == {turn.context.span_id}
