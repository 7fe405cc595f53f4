"""`start`, `follow`, `cancel` and draining. Every model is scripted."""

import asyncio
import threading
import tracemalloc

import pytest
from pydantic import BaseModel

from skills_di import IgnoreDepends, Limits, SkillsAgent, progress, tool_method, view_action
from skills_di.errors import ModelError, ScopeMismatch, SessionConflict, SkillsError, TurnInterrupted, UsageError
from skills_di.events import ToolProgress
from skills_di.testing import ScriptedModel, call
from tests.serving.office import ANN, BOB, collect, contents, echo, outline, pass_code, results

WHOLE = ["ToolCalled transfer", "ToolReturned transfer", "All done.", "TurnEnded"]


class Transfer:
    """A write that waits half-way until it is let go."""

    def __init__(self):
        self.began, self.go, self.steps = asyncio.Event(), asyncio.Event(), []

        @tool_method
        async def transfer() -> str:
            self.steps.append("debit")
            self.began.set()
            await self.go.wait()
            self.steps.append("credit")
            return "sent"

        self.tools = [transfer]


async def test_a_turn_outlives_its_caller_and_every_reader_sees_all_of_it(worker):
    transfer = Transfer()
    agent = worker("Hello.", call("transfer"), "All done.", tools=transfer.tools)
    await agent.session("c", scopes=ANN).answer("Hi.")

    async def request():
        await (session := agent.session("c", scopes=ANN)).start("Send it.")
        await collect(session.follow())

    dropped = asyncio.create_task(request())
    await transfer.began.wait()
    dropped.cancel()
    readers = [asyncio.create_task(collect(a.session("c", scopes=ANN).follow())) for a in (agent, agent, worker())]
    await asyncio.sleep(0.1)
    transfer.go.set()
    for events in (*await asyncio.gather(*readers), await collect(worker().session("c", scopes=ANN).follow())):
        assert outline(events) == WHOLE
        assert (events[-1].output, events[-1].usage.requests) == ("All done.", 3)
    assert transfer.steps == ["debit", "credit"]


@pytest.mark.parametrize("method", ["answer", "start"])
async def test_a_session_with_no_id_can_be_followed(method):
    transfer = Transfer()
    session = SkillsAgent(model=ScriptedModel(call("transfer"), "All done."), tools=transfer.tools).session()
    turn = asyncio.create_task(getattr(session, method)("Send it."))
    await transfer.began.wait()
    reader = asyncio.create_task(collect(session.follow()))
    transfer.go.set()
    assert outline(await reader) == WHOLE
    await turn


async def test_a_reader_on_another_thread_gets_the_live_events():
    transfer, seen, reading = Transfer(), [], threading.Event()
    session = SkillsAgent(model=ScriptedModel(call("transfer"), "All done."), tools=transfer.tools).session("c")
    await session.start("Send it.")

    async def read():
        async with session.follow() as events:
            async for event in events:
                seen.append(event)
                reading.set()

    reader = asyncio.create_task(asyncio.to_thread(asyncio.run, read()))
    await asyncio.to_thread(reading.wait, 30)
    transfer.go.set()
    await reader
    assert outline(seen) == WHOLE and len(seen) == 5


async def test_another_identity_can_neither_follow_nor_cancel_nor_rewind(worker):
    transfer = Transfer()
    agent = worker(call("transfer"), "All done.", tools=transfer.tools)
    await agent.session("c", scopes=ANN).start("Send it.")
    for stranger in (agent.session("c", scopes=BOB), worker().session("c", scopes=BOB)):
        for attempt in (collect(stranger.follow()), stranger.cancel(), stranger.start("Mine."), stranger.rewind()):
            with pytest.raises(ScopeMismatch):
                await attempt
    transfer.go.set()
    assert outline(await collect(agent.session("c", scopes=ANN).follow())) == WHOLE


async def test_start_raises_what_keeps_the_turn_from_beginning(worker):
    transfer = Transfer()
    with pytest.raises(UsageError, match="no turn to resume"):
        await worker().session("c").start()
    with pytest.raises(UsageError, match="no turn to follow"):
        await collect(worker().session("c").follow())
    await worker(call("transfer"), "All done.", tools=transfer.tools).session("c").start("Send it.")
    with pytest.raises(SessionConflict):
        await worker().session("c").start("Again.")
    transfer.go.set()


async def test_a_paused_turn_is_followed_to_its_pause_and_after_it_from_the_beginning(worker):
    tools = [tool_method(name="pay", approval=True)(lambda: "paid")]
    await (session := worker(call("pay"), tools=tools).session("c")).start("Pay.")
    for reader in (session, worker().session("c")):
        events = await collect(reader.follow())
        assert outline(events) == ["ToolCalled pay", "ApprovalRequested", "TurnEnded"]
    await (session := worker(echo, tools=tools).session("c")).approve(events[-1].pending[0].id)
    with pytest.raises(TurnInterrupted, match="no process is running it"):
        await collect(session.follow())
    await session.start()
    for reader in (session, worker().session("c")):
        assert outline(await collect(reader.follow())) == ["ToolCalled pay", "ToolReturned pay", "paid", "TurnEnded"]


async def test_a_failure_reaches_every_reader_and_a_resume_clears_it(worker, caplog):
    session = worker(ModelError("refused code-of-ann-at-north", 503)).session("c", scopes=ANN)
    await session.start("Hi.")
    for reader in (session, worker().session("c", scopes=ANN)):
        with pytest.raises(ModelError, match=r"^refused \[hidden\]$") as raised:
            await collect(reader.follow())
        assert raised.value.status == 503
    assert "a turn of session 'c' failed: ModelError" in caplog.text and "code-of" not in caplog.text

    async def slowly(request):
        await asyncio.sleep(0.2)
        return "Hello."

    await worker(slowly).session("c", scopes=ANN).start()
    assert outline(await collect(worker().session("c", scopes=ANN).follow())) == ["Hello.", "TurnEnded"]


async def test_the_text_of_someone_elses_error_is_not_stored(worker):
    with pytest.raises(KeyError):
        await worker(KeyError("postgres://me:hunter2@db")).session("c").answer("Hi.")
    with pytest.raises(SkillsError, match="failed with KeyError") as raised:
        await collect(worker().session("c").follow())
    assert "hunter2" not in str(raised.value) + str(worker().store.read("c", "{}"))


async def test_a_reader_stays_with_its_own_turn_when_the_next_has_begun(worker):
    session = worker("One.", "Two.").session("c")
    await session.answer("1")
    async with worker().session("c").follow() as events:
        await session.answer("2")
        assert outline([event async for event in events]) == ["One.", "TurnEnded"]


async def test_a_typed_answer_needs_its_type_only_elsewhere(worker):
    class Visit(BaseModel):
        day: int

    await (session := worker('{"day": "soon"}', '{"day": 3}').session("c")).start("When?", output=Visit)
    assert (await collect(session.follow()))[-1].output == Visit(day=3)
    assert (await collect(worker().session("c").follow()))[-1].output == '{"day": 3}'
    assert (await collect(worker().session("c").follow(output=Visit)))[-1].output == Visit(day=3)


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_a_turn_is_cancelled_and_the_session_goes_on_at_once(worker, where):
    transfer = Transfer()
    agent = worker(call("transfer"), tools=transfer.tools, limits=Limits(lease_seconds=1.5))
    turn = asyncio.create_task(agent.session("c").answer("Send it."))
    await transfer.began.wait()
    reader = asyncio.create_task(collect(worker().session("c").follow()))
    assert await (agent if where == "here" else worker()).session("c").cancel() is True
    for waiting in (turn, reader):
        with pytest.raises(TurnInterrupted, match="it was cancelled"):
            await waiting
    assert turn.cancelling() == 0 and transfer.steps == ["debit"]

    async def slowly(request):
        await asyncio.sleep(0.2)
        return "Sorry."

    session = worker(slowly, limits=Limits(lease_seconds=0.3)).session("c")
    assert await session.answer("Well?") == "Sorry."
    assert "outcome unknown" in results(await session.read("messages"))[0]
    assert await session.cancel() is False


async def test_closing_waits_for_a_turn_that_ends_in_time(worker):
    transfer = Transfer()
    agent = worker(call("transfer"), "All done.", tools=transfer.tools)
    await agent.session("c").start("Send it.")
    asyncio.get_running_loop().call_later(0.05, transfer.go.set)
    await agent.close()
    assert contents(await worker().session("c").read("messages"))[-2:] == ["sent", "All done."]


async def test_closing_interrupts_the_rest_and_frees_their_leases(worker):
    transfer = Transfer()
    agent = worker(call("transfer"), tools=transfer.tools, limits=Limits(drain_seconds=0.05))
    await agent.session("c").start("Send it.")
    await transfer.began.wait()
    queued = asyncio.create_task(agent.session("c").answer("And again."))
    await asyncio.sleep(0)
    await agent.close()
    with pytest.raises(TurnInterrupted, match="its agent was closed"):
        await queued
    with pytest.raises(TurnInterrupted, match="its agent was closed"):
        await collect(worker().session("c").follow())
    assert "outcome unknown" in await worker(echo).session("c").resume()


@pytest.mark.parametrize("is_async", [False, True])
async def test_progress_is_streamed_in_order_with_secrets_hidden(is_async):
    kept = []

    def export(report=IgnoreDepends(progress), code: str = IgnoreDepends(pass_code)) -> str:
        kept.append(report)
        for text in ("1 of 2", f"2 of 2 as {code}"):
            report(text)
        return "exported"

    async def export_async(report=IgnoreDepends(progress), code: str = IgnoreDepends(pass_code)) -> str:
        return export(report, code)

    model = ScriptedModel(call("export"), lambda _: kept[0]("too late") or "Done.")
    agent = SkillsAgent(model=model, tools=[view_action(name="export")(export_async if is_async else export)])
    events = await collect(agent.session(scopes=ANN).stream("Go."))
    assert events[1:3] == [
        ToolProgress(id=events[0].id, tool="export", text=t) for t in ("1 of 2", "2 of 2 as [hidden]")
    ]
    assert outline(events[3:]) == ["ToolReturned export", "Done.", "TurnEnded"]
    assert "of 2" not in str(model.requests[-1].messages)


async def test_a_slow_reader_misses_old_progress_and_holds_little_memory():
    @view_action
    async def chatter(report=IgnoreDepends(progress)) -> int:
        tracemalloc.start()
        for n in range(5000):
            report(f"{n} {'.' * 1000}")
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held

    session = SkillsAgent(model=ScriptedModel(call("chatter"), echo), tools=[chatter]).session()
    events = await collect(session.stream("Go."))
    reports = [int(event.text.split()[0]) for event in events if isinstance(event, ToolProgress)]
    assert reports == list(range(5000 - 256, 5000)) and int(events[-1].output) < 1_000_000


async def test_sessions_come_in_pages_for_one_identity(worker):
    agent = worker(*["ok"] * 8)
    for n in range(7):
        await agent.session(f"c{n}", scopes=ANN if n != 3 else BOB).answer("Hi.")
    first = await agent.sessions(scopes=ANN, limit=4)
    await agent.session(first[-1].id, scopes=ANN).answer("It moves to the front.")
    rest = await agent.sessions(scopes=ANN, limit=4, after=first[-1])
    assert [info.id for info in first + rest] == ["c6", "c5", "c4", "c2", "c1", "c0"]
    for bad in ({"limit": -1}, {"limit": "3"}, {"after": "c1"}):
        with pytest.raises(UsageError, match=next(iter(bad))):
            await agent.sessions(scopes=ANN, **bad)


async def test_a_follower_is_not_told_the_turn_of_a_session_that_was_deleted_elsewhere(worker):
    session, other = worker("Old.").session("c"), worker("New.").session("c")
    await collect(session.stream("Hi."))
    await other.delete()
    await other.answer("Hi.")
    assert (await collect(session.follow()))[-1].output == "New."


async def test_any_number_of_queued_turns_may_give_up():
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return "First."

    session = SkillsAgent(model=ScriptedModel(slow, "Last.")).session()
    await session.start("One.")
    queued = [asyncio.create_task(session.answer("Two.")) for _ in range(1000)]
    await asyncio.sleep(0)
    for turn in queued:
        turn.cancel()
    await asyncio.wait(queued)
    release.set()
    assert await asyncio.wait_for(session.answer("Three."), 10) == "Last."
