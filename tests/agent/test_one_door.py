"""What a call does to its session is the same, whichever way it came and however it ended."""

import asyncio
import json
from typing import Any

import pytest
from pydantic import BaseModel

from skills_di import (
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    Tool,
    Toolbox,
    ToolError,
    current_call,
    data_tables,
    tool_method,
    view_action,
)
from skills_di.errors import StoreError, TemplateError
from skills_di.messages import ModelCall
from skills_di.prompts import Template
from skills_di.stores import MemoryStore, Row
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import Follower, ask, assert_valid, step, tenant
from tests.agent.test_approval import paused

unit = Implicit[Any]("unit", default="none")
pay = tool_method(name="pay", approval=True)(lambda amount=0: "paid")


@view_action
def put(result: str = "ok", tables=IgnoreDepends(data_tables)):
    tables.publish("t", [{"a": 1}])
    unit.set("put")
    return object() if result == "unsendable" else result


@view_action
def look(tables=IgnoreDepends(data_tables)):
    return [tables.count("t"), unit.get()]


def code(body, tools=(put, look), **options):
    return Tool.from_code(f'def job():\n    "A job."\n    {body}\n', tools=tools, **options)


async def test_a_write_that_is_called_by_its_declared_name_keeps_its_order_and_its_version():
    state = []

    async def write(arguments):
        for _ in range(20):
            await asyncio.sleep(0)
        state.append("written")

    tool = Tool.from_schema({"name": "db.write"}, write, writes=True)
    session = SkillsAgent(model=Follower(), tools=[tool, view_action(name="read")(lambda: state)]).session()
    assert await ask(session, step("db.write", "read")) == ["null", '["written"]']
    assert (await session.read("tool_calls"))[0]["version"] == tool.version


async def test_a_session_logs_every_call_that_did_not_run():
    broken, locate = ModelCall("", "pay", "{broken"), Tool.from_schema({"name": "locate"})
    model = ScriptedModel([call("pay", amount=1), call("locate"), broken], call("pay", amount=2), "Bye.")
    agent = SkillsAgent(model=model, tools=[pay, locate], log=True)
    denied, supplied = await paused(agent.session("s").answer("Go"))
    # By an agent that has none of the tools, as one whose skills are not set up.
    await SkillsAgent(store=agent.store, log=True).session("s").deny(denied.id, "No.")
    await agent.session("s").supply(supplied.id, {"city": "Oslo"})
    (overtaken,) = await paused(agent.session("s").resume())
    await agent.session("s").answer("Never mind")

    first, *rest = reversed(agent.store.logs(session_id="s"))
    assert (first.tool, "not valid JSON" in first.error) == ("pay", True)
    denial = "ToolError: Error: The call was denied, and did not run."
    assert [(entry.call_id, entry.version, entry.arguments, entry.output or entry.error) for entry in rest] == [
        (denied.id, denied.version, {"amount": 1}, f"{denial} No."),
        (supplied.id, supplied.version, {}, '{"city":"Oslo"}'),
        (overtaken.id, overtaken.version, {"amount": 2}, f"{denial} The user sent a new message instead."),
    ]


@pytest.mark.parametrize("session_id", [None, "stored"])
async def test_cancelling_a_resume_leaves_what_has_not_started_as_it_was_decided(session_id):
    started, ran = asyncio.Event(), []

    @tool_method(approval=True)
    async def send(n: int):
        ran.append(n)
        started.set()
        await asyncio.sleep(60 if n == 0 else 0)
        return "sent"

    session = SkillsAgent(model=Follower(), tools=[send, look]).session(session_id)
    running, approved, undecided = await paused(ask(session, step(*(("send", {"n": n}) for n in range(3)), "look")))
    await session.approve(running.id)
    await session.approve(approved.id)
    resuming = asyncio.create_task(session.resume())
    await started.wait()
    resuming.cancel()
    await asyncio.wait([resuming])

    assert [call.id for call in await session.pending()] == [undecided.id]
    await session.deny(undecided.id)
    interrupted, sent, denied, looked = json.loads(await session.resume())
    assert ("outcome unknown" in interrupted, sent, "denied" in denied, looked) == (True, "sent", True, '[0,"none"]')
    assert ran == [0, 1]
    assert_valid(session.messages)


@pytest.mark.parametrize("session_id", [None, "stored"])
async def test_code_sees_what_its_own_calls_did_and_the_session_gets_that_with_the_result(session_id):
    inner = Tool.from_code('def inner():\n    "Inner."\n    put()\n    return look()\n', tools=[put, look])
    session = SkillsAgent(model=Follower(), tools=[code("put()\n    return inner()", [put, inner]), look]).session(
        session_id
    )
    assert await ask(session, step("job"), step("look")) == ['[2,"put"]'] * 2


@pytest.mark.parametrize("failing", [("put", {"result": "unsendable"}), ("job", {})])
async def test_a_failed_call_keeps_no_rows(failing):
    tools = [put, look, code("put()\n    raise ToolError('No.')")]
    _, in_session = await ask(SkillsAgent(model=Follower(), tools=tools), step(failing), step("look"))
    view = Toolbox(tools=tools).scoped()
    await view.call(*failing)
    assert json.loads(in_session) == (await view.call("look")).value == [0, "put"]


async def test_effects_are_not_committed_with_a_siblings_result():
    published, commits = asyncio.Event(), []

    @view_action
    async def slow(tables=IgnoreDepends(data_tables)):
        tables.publish("t", [{"a": 1}])
        await Toolbox(tools=[look]).call("look")
        published.set()
        while not any("quick" in commit for commit in commits):
            await asyncio.sleep(0)
        return "slow"

    @view_action
    async def quick():
        await published.wait()
        return "quick"

    class Recording(MemoryStore):
        def append(self, lease, rows):
            commits.append([data.get("content", subject) for subject, data in rows])
            return super().append(lease, rows)

    await ask(SkillsAgent(model=Follower(), tools=[slow, quick], store=Recording()).session("s"), step("slow", "quick"))
    assert commits[-3:-1] == [["quick"], ["table", "slow"]]


async def test_a_templates_calls_see_each_other_and_count_only_if_it_renders():
    model = ScriptedModel(call("look"), lambda request: request.messages[-1]["content"])
    agent = SkillsAgent(model=model, tools=[put, look], prompt=Template("{{ put() }} {{ look() }} {{ end }}"))
    with pytest.raises(TemplateError, match="no variable `end`"):
        await agent.session("s").answer("Hi")
    assert await agent.session("s", variables={"end": "."}).answer("Hi") == '[1,"put"]'
    assert model.requests[0].system == 'ok [1,"put"] .'
    await agent.session("s", variables={"end": "."}).resume()
    assert len(await agent.session("s").read("t")) == 1


async def test_a_turn_that_has_ended_is_not_nesting_but_its_rules_still_hold():
    tasks, ended, seen = [], asyncio.Queue(), []

    async def later():
        await ended.get()
        answer = await ask(agent.session(), step("remind", "pay"))
        ended.put_nowait(None)
        return answer

    @view_action
    async def remind():
        if len(tasks) < 6:
            tasks.append(asyncio.create_task(later()))

    def policy(call):
        seen.append(call.tool)
        return True

    agent = SkillsAgent(model=Follower(), tools=[remind, pay], policy=policy, limits=Limits(nesting=2))
    await ask(agent.session(), step("remind"))
    ended.put_nowait(None)
    answers = [await task for task in tasks]
    assert answers == [["null", "Error: `pay` may write, and only reading is allowed here."]] * 6
    assert seen == ["remind"] * 7


@pytest.mark.parametrize("secret", [False, True])
async def test_an_implicit_that_was_overwritten_comes_back_in_no_process(secret):
    target, store = Implicit[Any](f"target_{secret}", default="unset", secret=secret), MemoryStore()
    aim = tool_method(name="aim")(lambda at: target.set(at if isinstance(at, str) else tuple(at)))
    show = view_action(name="show")(lambda it=IgnoreDepends(target): repr(it))
    first, second, third = (SkillsAgent(model=Follower(), tools=[aim, show], store=store) for _ in range(3))
    await ask(first.session("s"), step(("aim", {"at": "old"})))
    await ask(second.session("s"), step(("aim", {"at": [1, 2]})))
    shown = [await ask(agent.session("s"), step("show")) for agent in (first, second, third)]
    assert shown == [["'unset'"], ["(1, 2)"], ["'unset'"]]


async def test_the_window_starts_at_a_question_and_never_at_our_request_to_answer_again():
    class Visit(BaseModel):
        day: int

    model = ScriptedModel("soon", '{"day": 1}', "Bye.", "Bye.")
    agent = SkillsAgent(model=model, limits=Limits(history_messages=3))
    await agent.answer("When?", output=Visit)
    for session in (agent.session(history=agent.default_session.messages), agent.default_session):
        await session.answer("Thanks")
        assert [message["content"] for message in model.requests[-1].messages] == ["Thanks"]


async def test_a_typed_answer_may_not_hold_a_number_that_json_cannot():
    class Price(BaseModel):
        amount: float

    agent = SkillsAgent(model=ScriptedModel('{"amount": "NaN"}', '{"amount": 2}'))
    assert await agent.answer("How much?", output=Price) == Price(amount=2)


async def test_a_reader_skips_subjects_and_events_that_it_does_not_know():
    agent = SkillsAgent(model=Follower())
    await ask(agent.session("s"))
    lease = agent.store.acquire("s", "{}", 5)
    agent.store.append(lease, [Row("from_the_future", {"x": 1}), Row("progress", {"event": "from_the_future"})])
    agent.store.release(lease)
    later = SkillsAgent(model=Follower(), store=agent.store).session("s")
    assert (await ask(later), len(later.messages)) == ([], 4)


async def test_deleting_a_session_removes_its_entries_from_every_log_and_no_others(caplog):
    class WriteOnly:
        def record(self, entry): ...

    own, callees = MemoryStore(), MemoryStore()
    helper = SkillsAgent(model=Follower(), tools=[look], log=callees, name="helper")
    agent = SkillsAgent(model=Follower(), tools=[helper.as_tool()], log=own)
    for name in "ab":
        await ask(agent.session(name), step(("helper", {"question": json.dumps([step("look")])})))
    await agent.session("a").delete()
    assert [[entry.session_id for entry in log.logs()] for log in (own, callees)] == [["b"], ["b"]]

    unforgetting = SkillsAgent(model=Follower(), log=WriteOnly()).session("a")
    await ask(unforgetting)
    await unforgetting.delete()
    assert "has no `delete_logs`" in caplog.text


@pytest.mark.parametrize("exists", [False, True])
async def test_deleting_a_session_leaves_the_entries_of_anothers_with_the_same_id(exists):
    helper = SkillsAgent(model=Follower(), tools=[look], log=True, name="helper")
    await ask(helper.session("1", scopes=[tenant.bind(1)]), step("look"))
    other = SkillsAgent(model=Follower(), tools=[helper.as_tool()]).session("1", scopes=[tenant.bind(2)])
    if exists:
        await ask(other)
    await other.delete()
    assert [entry.tool for entry in helper.store.logs()] == ["look"]


class TestKeysOfInnerCalls:
    @pytest.fixture(params=["code", "toolbox", "agent"])
    def box(self, request):
        self.keys = []
        charge = tool_method(name="charge", idempotent=True)(
            lambda n, now=IgnoreDepends(current_call): self.keys.append(now.idempotency_key)
        )

        async def by_toolbox():
            for n in (1, 1, 2):
                await Toolbox(tools=[charge]).call("charge", {"n": n})

        async def by_agent():
            await ask(SkillsAgent(model=Follower(), tools=[charge]), step(*(("charge", {"n": n}) for n in (1, 1, 2))))

        if request.param == "code":
            return Toolbox(tools=[code("charge(1), charge(1), charge(2)", [charge])])
        return Toolbox(tools=[tool_method(name="job")(by_toolbox if request.param == "toolbox" else by_agent)])

    async def test_they_follow_from_the_outer_calls_key(self, box):
        for outer_key in ("a", "a", "b"):
            await box.call("job", call_id=outer_key)
        assert self.keys[:3] == self.keys[3:6] and len(set(self.keys)) == 6


async def test_the_same_inner_call_under_other_bindings_has_another_key():
    keys, accounts = {}, ["a", "b"]
    charge = view_action(name="charge")(lambda n, now=IgnoreDepends(current_call): [unit.get(), now.idempotency_key])

    async def job():
        for account in accounts:
            arguments = '{"n": 1}' if len(accounts) == 1 else {"n": 1}
            name, key = (await Toolbox(tools=[charge]).scoped([unit.bind(account)]).call("charge", arguments)).value
            keys.setdefault(name, set()).add(key)

    await Toolbox(tools=[job]).call("job", call_id="outer")
    accounts.remove("a")
    await Toolbox(tools=[job]).call("job", call_id="outer")
    assert len(keys["a"]) == len(keys["b"]) == 1 and keys["a"] != keys["b"]


async def test_a_write_that_ran_and_failed_to_clean_up_has_an_unknown_outcome():
    def transaction():
        yield
        raise OSError

    write = tool_method(name="write")(lambda _=IgnoreDepends(transaction): "done")
    assert "outcome unknown" in (await Toolbox(tools=[write]).call("write")).content


async def test_a_write_that_had_started_is_not_said_never_to_have_run():
    class LosesResults(MemoryStore):
        failing = True

        def append(self, lease, rows):
            if self.failing and any(data.get("role") == "tool" for _, data in rows):
                raise StoreError("down")
            return super().append(lease, rows)

    store, write = LosesResults(), tool_method(name="write", idempotent=True)(lambda: "done")
    with pytest.raises(StoreError):
        await ask(SkillsAgent(model=Follower(), tools=[write], store=store).session("s"), step("write"))
    store.failing = False
    answer = (
        await SkillsAgent(model=Follower(), tools=[write], store=store, policy=lambda call: False).session("s").resume()
    )
    assert "outcome unknown" in answer and "denied" in answer


def status_error(status):
    import httpx2

    request = httpx2.Request("POST", "http://127.0.0.1/pay")
    return httpx2.HTTPStatusError("failed", request=request, response=httpx2.Response(status))


def http_errors():
    import httpx2

    return [httpx2.ReadTimeout("slow"), httpx2.RemoteProtocolError("disconnected"), httpx2.ReadError("reset")]


def wrapped(cause):
    error = RuntimeError("the payment failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "is_unknown"),
    [
        *((error, True) for error in (TimeoutError(), ConnectionResetError(), BrokenPipeError(), *http_errors())),
        (wrapped(TimeoutError()), True),
        (ExceptionGroup("several", [ValueError(), ConnectionAbortedError()]), True),
        (ConnectionRefusedError(), False),
        (status_error(504), True),
        (status_error(400), False),
        (ValueError(), False),
    ],
)
async def test_a_write_that_got_no_reply_has_an_unknown_outcome(error, is_unknown):
    def fail():
        raise error

    in_loader = tool_method(name="never_began")(lambda _=IgnoreDepends(fail): None)
    box = Toolbox(tools=[tool_method(name="write")(fail), view_action(name="read")(fail), in_loader])
    write, *others = [(await box.call(name)).content for name in box.tools]
    assert write.startswith("Error: the tool failed.") and ("outcome unknown" in write) == is_unknown
    assert others == ["Error: the tool failed."] * 2


async def test_a_function_that_fails_after_an_inner_write_has_an_unknown_outcome_unless_it_says_what_happened():
    async def job(explain: bool):
        await Toolbox(tools=[pay], approver=lambda call: True).call("pay")
        raise ToolError("Paid, but not mailed.") if explain else KeyError

    box = Toolbox(tools=[job])
    assert "outcome unknown" in (await box.call("job", {"explain": False})).content
    assert (await box.call("job", {"explain": True})).content == "Error: Paid, but not mailed."
