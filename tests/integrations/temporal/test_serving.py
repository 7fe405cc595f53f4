"""`start`, `follow` and `cancel`, with a real server. The model is scripted."""

import asyncio

import pytest
from pydantic import BaseModel

from skills_di import File, IgnoreDepends, Limits, session_files, tool_method, view_action
from skills_di.errors import LimitExceeded, ModelError, ScopeMismatch, TurnInterrupted, UnboundError, UsageError
from skills_di.events import ApprovalRequested, TextDelta, ToolCalled, ToolReturned, TurnEnded
from skills_di.testing import ScriptedModel, call
from tests.integrations.temporal.fleet import Fleet, until
from tests.integrations.temporal.test_sessions import Gate, ping, send, tenant, who
from tests.support.fake_openai import script

pytestmark = pytest.mark.temporal


async def followed(session, **options):
    async with session.follow(**options) as events:
        return [event async for event in events]


async def test_a_started_turn_is_followed_as_it_runs_and_replayed_afterwards(serve):
    gate = Gate()
    remote, agent = await serve(skills=[gate])
    await remote.session("a").start(script([("enter", {})]))

    async with remote.session("a").follow() as events:
        first = await anext(events)
        assert (type(first), gate.ended) == (ToolCalled, [])
        gate.opened.set()
        seen = [first, *[event async for event in events]]

    assert list(map(type, seen)) == [ToolCalled, ToolReturned, TextDelta, TurnEnded]
    assert seen[-1].output == '["through"]'
    assert seen[-1].usage == agent.session("a").usage
    assert await followed(remote.session("a")) == seen == await followed(agent.session("a"))


async def test_start_raises_what_keeps_the_turn_from_beginning_and_followers_get_what_comes_later(serve):
    def refuse(request):
        raise ModelError("the model is overloaded", 529)

    remote, agent = await serve(tools=[who], model=ScriptedModel(refuse, "Back."))
    with pytest.raises(UnboundError, match="tenant"):
        await remote.session("a").start("Hello")
    session = remote.session("a", scopes=[tenant.bind(1)])
    with pytest.raises(UsageError, match="no turn to follow"):
        await followed(session)

    await session.start("Hello")
    for reader in (session, agent.session("a", scopes=[tenant.bind(1)])):
        with pytest.raises(ModelError, match="overloaded") as failed:
            await followed(reader)
        assert failed.value.status == 529

    await session.start()
    assert (await followed(session))[-1].output == "Back."


async def test_a_pause_ends_the_events_and_start_resumes(serve):
    remote, _ = await serve(tools=[send])
    session = remote.session("a")
    await session.start(script([("send", {"text": "abc"})]))
    *_, asked, ended = await followed(session)
    assert (type(asked), ended.pending) == (ApprovalRequested, (asked.call,))

    await session.approve(asked.call.id)
    await session.start()
    assert (await followed(session))[-1].output == '["sent 3"]'


@pytest.mark.parametrize("canceller", ["temporal", "plain"])
async def test_anyone_with_the_identity_cancels_a_turn_and_its_waiters_hear_of_it(serve, canceller):
    gate = Gate()
    remote, agent = await serve(skills=[gate], require=[tenant], limits=Limits(lease_seconds=4))
    mine, theirs = [tenant.bind(1)], [tenant.bind(2)]
    host = remote if canceller == "temporal" else agent
    turn = asyncio.create_task(remote.session("a", scopes=mine).answer(script([("enter", {})])))
    await gate.entered.wait()
    follower = asyncio.create_task(followed(remote.session("a", scopes=mine)))

    with pytest.raises(ScopeMismatch):
        await host.session("a", scopes=theirs).cancel()
    with pytest.raises(ScopeMismatch):
        await followed(remote.session("a", scopes=theirs))
    assert gate.ended == []
    assert await host.session("a", scopes=mine).cancel() is True

    for waiter in (turn, follower):
        with pytest.raises(TurnInterrupted):
            await waiter
    assert gate.ended == [False]
    assert await host.session("a", scopes=mine).cancel() is False
    assert await remote.session("a", scopes=mine).answer("Hello")


async def test_a_plain_sessions_turn_is_followed_and_cancelled_through_temporal(serve):
    gate = Gate()
    remote, agent = await serve(skills=[gate])
    await agent.session("a").start(script([("enter", {})]))
    await gate.entered.wait()

    async with remote.session("a").follow() as events:
        assert type(await anext(events)) is ToolCalled
        assert await remote.session("a").cancel() is True
        with pytest.raises(TurnInterrupted):
            [event async for event in events]


async def test_a_follower_stays_with_its_turn_and_hears_when_the_session_is_deleted(serve):
    gate = Gate()
    remote, agent = await serve(skills=[gate], tools=[ping])
    session = remote.session("a")
    await session.start(script([("enter", {})]))
    await gate.entered.wait()
    async with session.follow() as early, session.follow() as late:
        gate.opened.set()
        await session.answer(script([("ping", {})]))
        assert [event async for event in early][-1].output == '["through"]'

        await agent.session("a").delete()
        await session.answer(script([("ping", {})]))
        with pytest.raises(TurnInterrupted, match="deleted"):
            [event async for event in late]


async def test_events_past_one_message_of_temporal_come_in_batches(serve):
    @view_action
    def scan() -> str:
        return "x" * 90_000

    remote, _ = await serve(tools=[scan], model=ScriptedModel([call("scan") for _ in range(20)], "Done."))
    await remote.session("a").answer("Scan")
    events = await followed(remote.session("a"))
    assert [len(event.content) for event in events if type(event) is ToolReturned] == [90_000] * 20
    assert events[-1].output == "Done."


async def test_a_typed_answer_keeps_the_order_of_its_fields(serve):
    class Verdict(BaseModel):
        reasoning: str
        answer: int

    model = ScriptedModel('{"reasoning": "so", "answer": 4}')
    remote, _ = await serve(model=model)
    session = remote.session("a")
    await session.start("2 + 2", output=Verdict)

    assert (await followed(session))[-1].output == Verdict(reasoning="so", answer=4)
    assert (await followed(remote.session("a"), output=Verdict))[-1].output.answer == 4
    assert list(model.requests[0].output_schema["properties"]) == ["reasoning", "answer"]


async def test_files_reach_the_worker_and_those_past_a_limit_store_nothing(serve):
    @tool_method
    def double(files=IgnoreDepends(session_files)) -> File:
        return File(files[0].data * 2, "text/plain", "twice.txt")

    remote, agent = await serve(
        tools=[double], model=ScriptedModel(call("double"), "Done."), limits=Limits(file_bytes=1000)
    )
    session = remote.session("a")
    for size, words in [(1001, "file_bytes"), (2_000_000, "Nothing was sent")]:
        with pytest.raises(LimitExceeded, match=words):
            await session.answer(["Double it", File(b"x" * size, "text/plain")])
    assert await agent.sessions() == []

    await session.answer(["Double it", File(b"ab", "text/plain", "once.txt")])
    [returned] = [event for event in await followed(session) if type(event) is ToolReturned]
    assert (await agent.session("a").file(returned.files[0]["id"])).data == b"abab"


async def test_a_long_call_keeps_the_lease_after_a_short_one_on_its_worker_has_ended(serve):
    gate = Gate()

    @view_action
    async def long() -> str:
        return await gate.enter()

    @view_action
    async def short() -> str:
        await gate.entered.wait()
        return "done"

    remote, agent = await serve(tools=[long, short], limits=Limits(lease_seconds=2))
    await remote.session("a").start(script([("long", {}), ("short", {})]))
    await gate.entered.wait()
    reader = asyncio.create_task(followed(agent.session("a")))
    await asyncio.sleep(4)
    gate.opened.set()
    assert (await reader)[-1].output == '["through", "done"]'


async def test_a_follower_outlasts_the_worker_that_is_killed_under_its_turn(client, fake, tmp_path):
    with Fleet(client, tmp_path, fake.url, lease_seconds=3) as fleet:
        await fleet.start("one")
        await fleet.session("a").start(script([("slow_read", {})]))
        await until(lambda: fleet.runs("slow_read"))
        await fleet.start("two")
        async with fleet.session("a").follow() as events:
            fleet.kill("one")
            await until(lambda: len(fleet.runs("slow_read")) == 2)
            fleet.open_gate()
            seen = [event async for event in events]

    assert list(map(type, seen)) == [ToolCalled, ToolReturned, TextDelta, TurnEnded]
    assert seen[-1].output == '["read"]'


async def test_a_start_that_waits_its_turn_goes_on_if_its_caller_is_cancelled(serve, fake):
    remote, _ = await serve(skills=[gate := Gate()])
    await remote.session("a").start(script([("enter", {})]))
    waiting = asyncio.create_task(remote.session("a").start("Second"))
    await asyncio.sleep(0)
    waiting.cancel()
    gate.opened.set()

    await until(lambda: len(fake.requests) == 3)
    assert (await followed(remote.session("a")))[-1].output == "You said: Second"
