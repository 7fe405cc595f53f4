"""Reviews, nested approvals, handoffs and bills, with a real server. The models are scripted."""

import pytest

from skills_di import IgnoreDepends, Implicit, Limits, Reviewers, SkillsAgent, tool_method
from skills_di.errors import LimitExceeded, UsageError
from skills_di.events import HandedOff, ToolCalled
from skills_di.testing import ScriptedModel, call
from tests.integrations.temporal.test_serving import followed
from tests.integrations.temporal.test_sessions import paused, ping
from tests.support.fake_openai import script

pytestmark = pytest.mark.temporal
firm, clerk = Implicit[str]("firm", identity=True), Implicit[str]("clerk", identity=True)


def at(where, name):
    return [firm.bind(where), clerk.bind(name)]


def paying(paid, **options):
    @tool_method(**options)
    def pay(amount: int, where: str = IgnoreDepends(firm), who: str = IgnoreDepends(clerk)) -> str:
        paid.append((where, who, amount))
        return "paid"

    return pay


def last_message(request):
    return request.messages[-1]["content"]


async def test_a_reviewed_call_runs_once_as_its_owner_in_each_of_two_firms(serve):
    def reply(request):
        return call("pay", amount=900) if last_message(request) == "Pay" else last_message(request)

    paid = []
    remote, agent = await serve(
        model=ScriptedModel(*[reply] * 6), tools=[paying(paid, review=True)], reviewers=Reviewers(within=[firm])
    )
    north, south = (remote.session(where, scopes=at(where, "ann")) for where in ("north", "south"))
    for session in (north, south):
        assert "review" in await session.answer("Pay")

    [item], [other] = [await agent.reviews(scopes=at(where, "max")) for where in ("north", "south")]
    with pytest.raises(UsageError):
        await agent.decide(item.id, True, scopes=at("south", "max"))
    await agent.decide(item.id, True, scopes=at("north", "max"))
    await agent.decide(other.id, False, "Too much.", scopes=at("south", "max"))

    assert paid == []
    assert await north.resume() == await north.resume() == "paid"
    assert "Too much." in await south.resume()
    assert paid == [("north", "ann", 900)]


async def test_an_approval_inside_a_specialist_pauses_the_turn_and_repeats_no_write(serve):
    paid, noted = [], []

    @tool_method
    def note() -> str:
        noted.append(1)
        return "noted"

    inner = ScriptedModel(call("note"), call("pay", amount=5), last_message)
    billing = SkillsAgent(model=inner, tools=[note, paying(paid, approval=True)], name="billing")
    outer = ScriptedModel(call("billing", question="Pay"), last_message)
    remote, _ = await serve(model=outer, tools=[billing.as_tool(pause=True)], require=[firm, clerk])
    session = remote.session("a", scopes=at("north", "ann"))

    [asked] = await paused(session.answer("Pay"))
    assert (asked.tool, await session.pending()) == ("pay", [asked])
    await session.approve(asked.id)

    assert await session.resume() == "paid"
    assert (noted, paid) == ([1], [("north", "ann", 5)])
    calls = [event for event in await followed(session) if type(event) is ToolCalled]
    assert [(each.tool, each.parent) for each in calls] == [
        ("billing", None),
        ("note", calls[0].id),
        ("pay", calls[0].id),
    ]


async def test_a_handoff_holds_in_later_steps_and_turns(serve):
    paid = []
    model = ScriptedModel(call("pay", amount=5), last_message, "Still billing.")
    billing = SkillsAgent(model=model, tools=[paying(paid)], name="billing")
    first = ScriptedModel(call("transfer_to_billing"))
    remote, _ = await serve(model=first, tools=[billing.as_handoff()], require=[firm, clerk])
    session = remote.session("a", scopes=at("north", "ann"))

    assert await session.answer("Pay") == "paid"
    assert HandedOff("billing") in await followed(session)
    assert await session.answer("And now?") == "Still billing."
    assert paid == [("north", "ann", 5)]


async def test_each_request_is_billed_to_its_firm_and_a_turns_tokens_add_up_across_steps(serve):
    bills = []

    def bill(request, where: str = IgnoreDepends(firm)) -> None:
        bills.append((where, request["input_tokens"] + request["output_tokens"]))

    remote, agent = await serve(tools=[ping], on_usage=bill, limits=Limits(turn_tokens=1))
    with pytest.raises(LimitExceeded, match="turn_tokens"):
        await remote.session("a", scopes=[firm.bind("north")]).answer(script([("ping", {})]))

    usage = agent.session("a", scopes=[firm.bind("north")]).usage
    assert bills == [("north", usage.input_tokens + usage.output_tokens)]
