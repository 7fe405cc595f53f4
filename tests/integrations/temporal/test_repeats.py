"""Steps that run again, or twice at once, as they do when Temporal gives a worker up for dead. No server is needed."""

import asyncio
from dataclasses import replace

import pytest

from skills_di import DataTables, IgnoreDepends, Limits, SkillsAgent, data_tables, tool_method, view_action
from skills_di.agent.hosting import runtime_of
from skills_di.errors import StoreError
from skills_di.testing import ScriptedModel, call

pytestmark = pytest.mark.slow


class Steps:
    """Runs a worker's activities by hand. Its store is in memory, and its leases expire at once unless renewed."""

    def __init__(self, *script, lease_seconds=1e-3, history_messages=None, **options):
        from skills_di.integrations.temporal.activities import Activities
        from skills_di.integrations.temporal.wire import Activity, Address, Request

        self.model = ScriptedModel(*script)
        limits = Limits(lease_seconds=lease_seconds, history_messages=history_messages)
        self.agent = SkillsAgent(model=self.model, limits=limits, **options)
        address = Address(agent="agent", session="s", bindings=[], variables={})
        self.question = Request(id="r1", address=address, method="answer", content="Hello")
        self._activities = dict(zip(Activity, Activities({"agent": runtime_of(self.agent)}).definitions(), strict=True))

    async def run(self, name, given, attempt=1):
        from temporalio.testing import ActivityEnvironment

        from skills_di.integrations.temporal.wire import Report, pack, unpack

        environment = ActivityEnvironment()
        environment.info = replace(environment.info, attempt=attempt)
        return unpack(Report, await environment.run(self._activities[f"skills_di.{name}"], pack(given)))

    async def opened(self):
        from skills_di.integrations.temporal.wire import Step

        return Step(request_id="r1", address=self.question.address, hold=(await self.run("open", self.question)).hold)

    async def first_call(self):
        step = await self.opened()
        return replace(step, call_id=(await self.run("chat", step)).progress.calls[0].id)

    @property
    def said(self):
        return [message["content"] for message in self.agent.session("s").messages]


def fails(match=None):
    from temporalio.exceptions import ApplicationError

    return pytest.raises(ApplicationError, match=match)


class Stall:
    """Holds the first caller, and lets later ones through."""

    def __init__(self):
        self.reached, self.released = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            await self.released.wait()

    async def behind(self, attempt):
        task = asyncio.create_task(attempt)
        await self.reached.wait()
        return task


async def test_a_repeated_opening_adds_the_question_once():
    steps = Steps()
    first = await steps.opened()
    await asyncio.sleep(0.01)
    second = await steps.opened()

    assert steps.said == ["Hello"]
    assert second.hold.token != first.hold.token


async def test_an_opening_that_finds_a_live_lease_asks_to_be_tried_again():
    steps = Steps(lease_seconds=60)
    await steps.opened()
    with fails() as raised:
        await steps.opened()

    assert (raised.value.type, raised.value.non_retryable) == ("SessionConflict", False)
    assert raised.value.next_retry_delay.total_seconds() == 15


async def test_a_repeated_chat_makes_no_second_request():
    steps = Steps("Hi", lease_seconds=60)
    step = await steps.opened()
    await steps.run("chat", step)
    repeat = await steps.run("chat", step, attempt=2)

    assert (await steps.run("finish", replace(step, hold=repeat.hold))).text == "Hi"
    assert steps.said == ["Hello", "Hi"]


async def test_a_reply_that_comes_after_its_step_was_repeated_is_refused():
    async def late(_):
        await stall()
        return call("anything")

    stall, steps = Stall(), Steps(late, "In time", lease_seconds=60)
    step = await steps.opened()
    zombie = await stall.behind(steps.run("chat", step))
    await steps.run("chat", step, attempt=2)
    stall.released.set()

    with fails("no longer holds"):
        await zombie
    assert steps.said == ["Hello", "In time"]


async def test_an_attempt_that_stalls_before_a_write_does_not_run_it_after_its_repeat():
    stall, runs = Stall(), []

    async def slow_policy(_):
        await stall()
        return True

    @tool_method
    def charge() -> str:
        runs.append(1)
        return "charged"

    steps = Steps(call("charge"), tools=[charge], policy=slow_policy, lease_seconds=60)
    step = await steps.first_call()
    zombie = await stall.behind(steps.run("call", step))
    await steps.run("call", step, attempt=2)
    stall.released.set()
    await zombie

    assert runs == [1]
    assert steps.said == ["Hello", None, "charged"]


async def test_a_late_result_adds_nothing():
    stall = Stall()

    @view_action
    async def look(tables: DataTables = IgnoreDepends(data_tables)) -> str:
        await stall()
        tables.publish("seen", [{"late": stall.released.is_set()}])
        return "late" if stall.released.is_set() else "in time"

    steps = Steps(call("look"), tools=[look], lease_seconds=60)
    step = await steps.first_call()
    zombie = await stall.behind(steps.run("call", step))
    await steps.run("call", step, attempt=2)
    stall.released.set()
    await zombie

    assert steps.said == ["Hello", None, "in time"]
    assert await steps.agent.session("s").read("seen") == [{"late": False}]


@pytest.mark.parametrize(
    ("declare", "result"),
    [(view_action, "done"), (tool_method(idempotent=True), "done"), (tool_method, "outcome unknown")],
)
async def test_a_call_that_its_worker_cancelled_runs_again_if_it_may(declare, result):
    stall = Stall()

    async def work() -> str:
        await stall()
        return "done"

    steps = Steps(call("work"), tools=[declare(work)], lease_seconds=60)
    step = await steps.first_call()
    stopped = await stall.behind(steps.run("call", step))
    stopped.cancel()
    await asyncio.wait([stopped])
    await steps.run("call", step, attempt=2)

    assert result in steps.said[-1]


async def test_a_repeated_decision_succeeds_and_another_one_does_not():
    steps = Steps(call("send"), tools=[tool_method(approval=True, name="send")(lambda: "sent")], lease_seconds=60)
    step = await steps.first_call()
    await steps.run("call", step)
    await steps.run("finish", step)
    approval = replace(steps.question, id="r2", method="approve", call_id=step.call_id, content=None)
    first = await steps.run("open", approval)

    assert await steps.run("open", approval, attempt=2) == first
    with fails("already decided"):
        await steps.run("open", replace(approval, id="r3"))


async def test_a_lease_that_expired_between_steps_is_taken_up_again():
    steps = Steps("Hi")
    step = await steps.opened()
    await asyncio.sleep(0.01)
    await steps.run("chat", step)

    assert (await steps.run("finish", step)).text == "Hi"


@pytest.mark.parametrize("output", [None, int])
async def test_a_turn_that_another_writer_took_over_neither_writes_nor_returns_that_writers_answer(output):
    steps = Steps("7")
    step = await steps.opened()
    await asyncio.sleep(0.01)
    await steps.agent.session("s").answer("Mine now", output=output)

    for name, given, attempt in [
        ("open", steps.question, 2),
        ("chat", step, 1),
        ("chat", step, 2),
        ("finish", step, 1),
    ]:
        with fails() as raised:
            await steps.run(name, given, attempt)
        assert raised.value.type == "SessionConflict"
    assert steps.said == ["Hello", "Mine now", "7"]


async def test_a_store_failure_is_retried_and_its_text_is_not_recorded(monkeypatch):
    def refuse(*_):
        raise StoreError("cannot reach db.internal")

    steps = Steps()
    monkeypatch.setattr(steps.agent.store, "read", refuse)
    with fails() as raised:
        await steps.opened()

    failure = raised.value
    assert (failure.type, failure.non_retryable, failure.__context__) == ("StoreError", False, None)
    assert "db.internal" not in failure.message


async def test_an_implicit_that_the_worker_lacks_is_refused():
    from skills_di.integrations.temporal.wire import Binding

    steps = Steps()
    steps.question.address.bindings.append(Binding(name="nowhere", value=1, identity=False, ambient=True))
    with fails("bound `nowhere`, and the worker has 0"):
        await steps.opened()


async def test_steps_read_only_the_end_of_a_long_session(tmp_path, monkeypatch):
    from skills_di.agent.state.replica import Replica

    steps = Steps(*["Noted."] * 61, lease_seconds=30, history_messages=10, store=f"sqlite:///{tmp_path}/s.db")
    absorb, read = Replica._absorb, []

    async def counting(self, tail, backend):
        read.append(0 if tail is None else len(tail.rows) + len(tail.messages))
        await absorb(self, tail, backend)

    monkeypatch.setattr(Replica, "_absorb", counting)
    async with steps.agent:
        for number in range(61):
            steps.question = replace(steps.question, id=f"r{number}")
            step = replace(await steps.opened(), request_id=f"r{number}")
            await steps.run("chat", step)
            await steps.run("finish", step)
        most_read = max(read)
        assert len(steps.said) == 122

    assert 10 < most_read < 50
