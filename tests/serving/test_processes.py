"""Real processes that race, or are killed. Every model is scripted."""

import asyncio
import os
import signal
from contextlib import suppress
from functools import partial
from itertools import count

import pytest

from skills_di import ApprovalRequired, Limits, SkillsAgent, tool_method
from skills_di.agent.hosting import runtime_of
from skills_di.errors import TurnInterrupted, UsageError
from skills_di.messages import ModelCall, ModelReply
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import assert_valid
from tests.serving.office import ANN, MANAGERS, MAX, collect, echo, outline, person, results
from tests.stores.processes import PATIENCE, Tally, barrier, context, exit_codes, running, when_free

pytestmark = pytest.mark.slow


def stuck_turn(url, began):
    @tool_method
    async def transfer() -> None:
        began.set()
        await asyncio.Event().wait()

    agent = SkillsAgent(
        model=ScriptedModel(call("transfer")), tools=[transfer], store=url, limits=Limits(lease_seconds=2)
    )
    with suppress(TurnInterrupted):
        agent.session("c", scopes=ANN).answer_sync("Send it.")


@pytest.mark.parametrize(("how", "reason"), [("kill", "no process is running it"), ("cancel", "it was cancelled")])
async def test_a_follower_learns_that_the_worker_was_stopped(url, how, reason):
    with running(partial(stuck_turn, url, began := context.Event())) as [process]:
        assert await asyncio.to_thread(began.wait, PATIENCE)
        async with SkillsAgent(model=ScriptedModel(echo), store=url) as agent:
            session = agent.session("c", scopes=ANN)
            async with asyncio.timeout(PATIENCE), session.follow() as events:
                assert outline([await anext(events)]) == ["ToolCalled transfer"]
                process.kill() if how == "kill" else await session.cancel()
                with pytest.raises(TurnInterrupted, match=reason):
                    [event async for event in events]
            assert "outcome unknown" in await session.resume()


class InOrder:
    """A scripted model that makes each of its calls once, whatever process asks, and then answers."""

    name = "scripted"

    def __init__(self, *calls):
        self.calls = calls

    async def reply(self, request, on_text=None):
        assert_valid(request.messages)
        if rest := self.calls[len(results(request.messages)) :]:
            return ModelReply(calls=[ModelCall("", *rest[0])])
        return ModelReply(text="Done.")


def office(url, folder, kind, lease_seconds=30):
    def write(name, **options):
        return tool_method(name=name, **options)(lambda: Tally(folder, name).add())

    if kind == "nested":
        tools = [write("note"), write("pay", approval=True)]
        inner = SkillsAgent(model=InOrder(("note", {}), ("pay", {})), tools=tools, name="billing")
        model, tools = InOrder(("billing", {"question": "Pay."})), [inner.as_tool(pause=True)]
    else:
        model, tools = InOrder(("note", {}), ("pay", {})), [write("note"), write("pay", review=True)]
    return SkillsAgent(
        model=model, tools=tools, store=url, reviewers=MANAGERS, limits=Limits(lease_seconds=lease_seconds)
    )


async def carry_through(agent, name):
    """From wherever the session stands, to the end."""
    session = agent.session(name, scopes=ANN)
    for _ in range(3):
        for item in await agent.reviews(scopes=MAX):
            await agent.decide(item.id, True, scopes=MAX)
        for waiting in await session.pending():
            await when_free(partial(session.approve, waiting.id))
        with suppress(ApprovalRequired):
            await when_free(session.resume if await session.read("messages") else partial(session.answer, "Pay."))
    return session


def doomed(url, folder, kind, name, point):
    """Dies just before or just after its nth write to the store."""
    agent, points = office(url, folder, kind, lease_seconds=0.1), count()
    backend = runtime_of(agent).backend
    for method in ("append", "add_review"):

        async def watched(*arguments, write=getattr(backend, method), **options):
            if next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            outcome = await write(*arguments, **options)
            if next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return outcome

        setattr(backend, method, watched)
    asyncio.run(carry_through(agent, name))


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kind", ["nested", "reviewed"])
async def test_a_kill_at_each_point_repeats_no_write(url, tmp_path, kind):
    lost = 0
    for point in count():
        (folder := tmp_path / str(point)).mkdir()
        with running(partial(doomed, url, folder, kind, f"c{point}", point)) as processes:
            [code] = await asyncio.to_thread(exit_codes, processes)
        async with office(url, folder, kind) as agent:
            session = await carry_through(agent, f"c{point}")
            assert await session.resume() == "Done."
            stored = str(agent.store.read(f"c{point}", '{"employee":"ann","firm":"north"}').rows)
        counts = [Tally(folder, name).count for name in ("note", "pay")]
        assert counts == [1, 1] or (sorted(counts) == [0, 1] and "outcome unknown" in stored), point
        lost += 0 in counts
        if code == 0:
            break
        assert code == -signal.SIGKILL
    # Only a kill just after a write's `started` row keeps that write from running.
    assert point > 20 and lost == 2


def reviewer(url, folder, key, number, start):
    async def decide():
        async with office(url, folder, "reviewed") as agent:
            scopes = person(f"manager {number}", rank="manager")
            assert len(await agent.reviews(scopes=scopes)) == 1
            start.wait()
            with suppress(UsageError):
                await agent.decide(key, number % 2 == 0, str(number), scopes=scopes)
                Tally(folder, f"won {number}").add()

    asyncio.run(decide())


async def test_eight_reviewers_racing_give_one_decision(url, tmp_path):
    async with office(url, tmp_path, "reviewed") as agent:
        await (session := agent.session("c", scopes=ANN)).answer("Pay.")
        [item], start = await session.reviews(), barrier(8)
        with running(*(partial(reviewer, url, tmp_path, item.id, number, start) for number in range(8))) as processes:
            assert exit_codes(processes) == [0] * 8
        [winner] = [number for number in range(8) if Tally(tmp_path, f"won {number}").count]
        [decided] = await session.reviews()
        assert (decided.reason, decided.decided_by["employee"]) == (str(winner), f"manager {winner}")
        await collect(session.stream())
        assert Tally(tmp_path, "pay").count == (winner % 2 == 0)
