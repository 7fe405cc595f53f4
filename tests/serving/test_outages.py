"""Whole turns on a real PostgreSQL that restarts, goes silent or is crowded. Every model is scripted."""

import asyncio

import pytest

from skills_di import IgnoreDepends, Limits, SkillsAgent, tool_method
from skills_di.errors import StoreError
from skills_di.testing import ScriptedModel, call
from tests.serving.office import collect, echo, employee, person
from tests.stores.conftest import pgbouncer_url, relay  # noqa: F401
from tests.support.postgres import own_server

pytestmark = pytest.mark.postgres


async def test_a_finished_write_keeps_its_result_through_a_restart():
    restarts = []
    with own_server() as server:

        @tool_method
        async def pay() -> str:
            await asyncio.to_thread(server.stop)
            restarts.append(asyncio.create_task(asyncio.to_thread(server.start)))
            return "receipt 77"

        model = ScriptedModel(call("pay"), echo, "Bye.")
        async with SkillsAgent(model=model, tools=[pay], store=f"{server.url}/postgres") as agent:
            assert await agent.session("c").answer("Pay.") == "receipt 77"
            assert await agent.session("c").answer("Thanks.") == "Bye." and len(restarts) == 1
        await restarts[0]


def fall_silent(relay):  # noqa: F811
    relay.on_request = lambda data: b""


async def test_a_process_is_not_locked_out_by_the_lease_that_it_could_not_release(relay):  # noqa: F811
    model = ScriptedModel(lambda _: fall_silent(relay) or "Lost.", "Hello.")
    async with SkillsAgent(model=model, store=f"{relay.url}?timeout=0.5", limits=Limits(lease_seconds=3600)) as agent:
        with pytest.raises(StoreError, match="PostgreSQL"):
            await agent.session("c").answer("Hi.")
        relay.on_request = lambda data: data
        assert await agent.session("c").resume() == "Hello."


@pytest.mark.parametrize("when", ["before the turn", "in the turn"])
async def test_a_turn_is_cancelled_without_waiting_for_a_silent_server(relay, when):  # noqa: F811
    model = ScriptedModel("Hello.", lambda _: fall_silent(relay) or "Lost.")
    async with SkillsAgent(model=model, store=f"{relay.url}?timeout=3600") as agent:
        await agent.session("c").answer("Hi.")
        if when == "before the turn":
            fall_silent(relay)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.5):
                await agent.session("c").answer("Again.")
        relay.close()


class Clerk:
    """A scripted model that makes one call, and answers with its result."""

    name = "scripted"

    async def reply(self, request, on_text=None):
        step = echo if request.messages[-1]["role"] == "tool" else call("sign")
        return await ScriptedModel(step).reply(request, on_text)


@tool_method
async def sign(who: str = IgnoreDepends(employee)) -> str:
    return who


@pytest.mark.parametrize(("kind", "count"), [("postgres", 2000), ("pgbouncer", 200)])
async def test_a_crowd_of_turns_all_succeed_on_default_settings(request, kind, count):
    async with SkillsAgent(model=Clerk(), tools=[sign], store=request.getfixturevalue(f"{kind}_url")) as agent:
        turns = (agent.session(f"c{n}", scopes=person(f"e{n}")).answer("Sign.") for n in range(count))
        assert await asyncio.gather(*turns) == [f"e{n}" for n in range(count)]


async def test_a_served_turn_that_writes_takes_seven_round_trips(relay):  # noqa: F811
    async with SkillsAgent(model=Clerk(), tools=[sign], store=relay.url, limits=Limits(history_messages=8)) as agent:
        trips = []
        for _ in range(12):
            relay.trips = 0
            await collect(agent.session("c", scopes=person("ann")).stream("Sign."))
            trips.append(relay.trips)
    # The first also connects, and a slow one may look for a request to stop.
    assert sorted(trips)[len(trips) // 2] == 7
