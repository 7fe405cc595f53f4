import asyncio
import json

import pytest

from skills_di import IgnoreDepends, SkillsAgent, tool_method, view_action
from skills_di.errors import ModelError, UnboundError
from skills_di.events import ApprovalRequested, TextDelta, ToolCalled, ToolReturned, TurnEnded
from skills_di.models import OpenAIChat, OpenAIResponses
from skills_di.testing import ScriptedModel
from tests.agent.scripts import Follower, ask, step, tenant
from tests.support.fake_openai import FakeOpenAI, script


async def collect(stream):
    async with stream as events:
        return [event async for event in events]


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])
def test_a_streamed_turn_pauses_and_resumes(api):
    tools = [view_action(name="add")(lambda n: n + 1), tool_method(name="pay", approval=True)(lambda: "paid")]

    async def turn(agent):
        called, returned, _, asked, ended = await collect(
            agent.stream(script([("add", {"n": 1})], [("pay", {})], "It is all done."))
        )
        assert called == ToolCalled(id=called.id, tool="add", arguments={"n": 1})
        assert returned == ToolReturned(id=called.id, tool="add", content="2", is_error=False)
        assert isinstance(asked, ApprovalRequested) and ended.pending == (asked.call,) and ended.output is None
        await agent.default_session.approve(asked.call.id)
        paid, *deltas, ended = await collect(agent.stream())
        assert paid.id == asked.call.id and len(deltas) > 1 and all(isinstance(d, TextDelta) for d in deltas)
        assert isinstance(ended, TurnEnded) and ended.output == "".join(d.text for d in deltas) == "It is all done."
        assert (ended.usage.requests, ended.usage.total_tokens) == (3, 45)

    with FakeOpenAI() as fake:
        asyncio.run(turn(SkillsAgent(model=api("any", base_url=fake.url), tools=tools)))


@pytest.mark.parametrize("how", ["break", "cancel"])
async def test_leaving_early_stops_tools_and_finishes_their_clean_up(how):
    log, started = [], asyncio.Event()

    async def resource():
        try:
            yield
        finally:
            await asyncio.sleep(0.01)
            log.append("closed")

    @tool_method
    async def hang(_=IgnoreDepends(resource)):
        started.set()
        await asyncio.Event().wait()

    session = SkillsAgent(model=Follower(), tools=[hang]).session("a")

    async def consume():
        async with session.stream(json.dumps([step("hang")])) as events:
            async for _ in events:
                await started.wait()
                if how == "break":
                    break

    consumer = asyncio.create_task(consume())
    await started.wait()
    if how == "cancel":
        consumer.cancel()
    await asyncio.wait([consumer])
    assert log == ["closed"] and "outcome unknown" in session.messages[-1]["content"]
    assert await ask(session) == []


async def test_errors_before_the_turn_are_raised_on_entry_and_later_ones_by_the_events():
    agent = SkillsAgent(
        model=ScriptedModel(ModelError("down")), tools=[view_action(name="f")(lambda t=IgnoreDepends(tenant): t)]
    )
    with pytest.raises(UnboundError):
        async with agent.stream("go"):
            pytest.fail("entered")
    async with agent.session(scopes=[tenant.bind(1)]).stream("go") as events:
        with pytest.raises(ModelError):
            await anext(events)
