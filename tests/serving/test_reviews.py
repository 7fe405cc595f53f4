"""Calls that someone else decides. Every model is scripted."""

import asyncio
from contextvars import Context
from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from skills_di import (
    ApprovalRequired,
    Decision,
    Depends,
    IgnoreDepends,
    Implicit,
    Limits,
    Reviewers,
    SkillsAgent,
    Toolbox,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError, LimitExceeded, UsageError
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import assert_valid
from tests.serving.office import ANN, BOB, MANAGERS, MAX, collect, echo, employee, firm, grade, outline, person, results

REFUND = call("refund", amount=900)


class Till:
    def __init__(self, worker):
        self.worker, self.paid, self.opened, self.currency = worker, [], 0, "EUR"

    def tool(self, **options):
        def cashier(who: str = IgnoreDepends(employee)):
            self.opened += 1
            return who

        @tool_method(**{"review": lambda amount: amount > 500} | options)
        async def refund(
            amount: int, currency: str = Depends(lambda: self.currency), who=IgnoreDepends(cashier)
        ) -> str:
            self.paid.append((who, amount, currency))
            return "receipt 77"

        return refund

    def agent(self, *steps, **options):
        return self.worker(*steps, **{"tools": [self.tool()], "reviewers": MANAGERS} | options)

    async def ask(self, **options):
        await self.agent(REFUND, "It is with a manager.", **options).session("c", scopes=ANN).answer("Refund 900.")
        return (await self.agent().reviews(scopes=MAX))[-1]


@pytest.fixture
def till(worker):
    return Till(worker)


@pytest.mark.parametrize("text", [None, "Any news?"])
async def test_an_approved_call_runs_once_as_its_owner_with_what_was_shown(till, text):
    item, began = await till.ask(), datetime.now(UTC)
    assert (item.tool, item.arguments, item.session_id) == ("refund", {"amount": 900, "currency": "EUR"}, "c")
    assert item.owner == {"employee": "ann", "firm": "north"} and "Refund 900" not in str(asdict(item))
    assert await till.agent("Not yet.").session("c", scopes=ANN).answer("Any news?") == "Not yet."
    assert await till.agent().session("c", scopes=ANN).resume() == "Not yet."
    till.currency = "USD"
    decided = await till.agent().decide(item.id, True, "Fine by code-of-max-at-north.", scopes=MAX)
    assert (till.paid, till.opened, await till.agent().reviews(scopes=MAX)) == ([], 0, [])

    session = till.agent(model=(model := ScriptedModel(echo, "Bye.")), log=True).session("c", scopes=ANN)
    assert outline(await collect(session.stream(text))) == [
        "ToolCalled refund",
        "ToolReturned refund",
        "receipt 77",
        "TurnEnded",
    ]
    assert await session.resume() == "receipt 77" and await session.answer("Thanks.") == "Bye."
    assert till.paid == [("ann", 900, "EUR")] and len(till.agent().store.logs(tool="refund")) == 1
    assert_valid(model.requests[-1].messages)
    assert await session.reviews() == [decided] and decided.decided_at >= began
    assert (decided.status, decided.decided_by["employee"], decided.reason) == ("approved", "max", "Fine by [hidden].")


async def test_a_denial_reaches_the_model_once_with_its_reason(till):
    await till.agent().decide((await till.ask()).id, False, "Too much.", scopes=MAX)
    session = till.agent(echo, "Bye.").session("c", scopes=ANN)
    assert (await session.resume()).endswith("was denied by its reviewer. Too much.")
    await session.answer("I see.")
    assert len(results(session.messages)) == 2 and (till.paid, till.opened) == ([], 0)


async def test_everyone_else_gets_the_error_of_an_unknown_id(till):
    item, agent, errors = await till.ask(), till.agent(), set()
    outsiders = [person("ann", rank="manager"), BOB, person("max", "south", "manager"), [grade.bind("manager")]]
    for reviewer, scopes in [*((agent, each) for each in outsiders), (till.agent(name="payroll"), MAX)]:
        assert await reviewer.reviews(scopes=scopes) == []
        with pytest.raises(UsageError) as raised:
            await reviewer.decide(item.id, True, scopes=scopes)
        errors.add(str(raised.value).replace(item.id, "?"))
    with pytest.raises(UsageError) as raised:
        await agent.decide("?", True, scopes=MAX)
    assert errors == {str(raised.value)}
    with pytest.raises(UsageError, match="True or False"):
        await agent.decide(item.id, "false", scopes=MAX)
    assert await agent.reviews(scopes=MAX) == [item]


async def test_a_decision_during_the_owners_turn_is_acted_on_in_the_next(till):
    item = await till.ask()

    async def meanwhile(request):
        await asyncio.create_task(till.agent().decide(item.id, True, scopes=MAX), context=Context())
        return call("refund", amount=1)

    await till.agent(meanwhile, "Done.").session("c", scopes=ANN).answer("And 1 more.")
    assert [amount for _, amount, _ in till.paid] == [1]
    assert await till.agent(echo).session("c", scopes=ANN).resume() == "receipt 77"


@pytest.mark.parametrize("decided", [False, True])
@pytest.mark.parametrize("how", ["rewind", "delete"])
async def test_it_never_runs_once_its_turn_is_gone(till, how, decided):
    item = await till.ask()
    if decided:
        await till.agent().decide(item.id, True, scopes=MAX)
    await getattr(till.agent().session("c", scopes=ANN), how)()
    with pytest.raises(UsageError, match="no review"):
        await till.agent().decide(item.id, True, scopes=MAX)
    assert await till.agent("Hello.").session("c", scopes=ANN).answer("Hi.") == "Hello."
    assert till.paid == [] and await till.agent().reviews(scopes=MAX) == []


async def test_rewinding_its_outcome_does_not_run_it_again(till):
    await till.agent().decide((await till.ask()).id, True, scopes=MAX)
    session = till.agent(echo, "Hello.").session("c", scopes=ANN)
    await session.resume()
    await session.rewind()
    assert await session.answer("Hi.") == "Hello." and len(till.paid) == 1


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda till: {"tools": [till.tool(description="Refund twice.")]}, "has changed since"),
        (lambda till: {"tools": [till.tool(when=False)]}, "no tool named"),
        (lambda till: {"policy": lambda proposal: Decision.deny("Frozen.")}, "Frozen."),
        (lambda till: {"read_only": True}, "only reading"),
    ],
)
async def test_the_owners_rules_still_hold_when_it_runs(till, change, told):
    await till.agent().decide((await till.ask()).id, True, scopes=MAX)
    assert told in await till.agent(echo, **change(till)).session("c", scopes=ANN).resume()
    assert await till.agent("Hello.").session("c", scopes=ANN).answer("Hi.") == "Hello." and till.paid == []


async def test_an_approved_call_that_was_cancelled_before_it_started_runs_in_the_next_turn(till):
    await till.agent().decide((await till.ask()).id, True, scopes=MAX)
    asked = asyncio.Event()

    async def slow(proposal):
        asked.set()
        await asyncio.Event().wait()

    session = till.agent(policy=slow).session("c", scopes=ANN)
    await session.start()
    await asked.wait()
    await session.cancel()
    assert await till.agent(echo).session("c", scopes=ANN).answer("Well?") == "receipt 77" and len(till.paid) == 1


async def test_the_owner_approves_first_and_a_policy_can_ask_for_review(till):
    options = {"tools": [till.tool(review=False, approval=True)], "policy": lambda proposal: Decision.review("Large.")}
    session = till.agent([REFUND, REFUND], "Sent.", echo, **options).session("c", scopes=ANN)
    with pytest.raises(ApprovalRequired) as pause:
        await session.answer("Refund twice.")
    assert await till.agent().reviews(scopes=MAX) == []
    await session.approve(pause.value.pending[0].id)
    with pytest.raises(ApprovalRequired) as pause:
        await session.resume()
    await session.deny(pause.value.pending[0].id)
    assert await session.resume() == "Sent."
    [item] = await till.agent().reviews(scopes=MAX)
    await till.agent().decide(item.id, True, scopes=MAX)
    assert (item.policy_reason, await session.resume(), len(till.paid)) == ("Large.", "receipt 77", 1)


async def test_where_nobody_can_review_the_call_is_refused(till):
    inner = till.agent(REFUND, echo, name="inner")
    sessions = [
        till.agent(REFUND, echo, reviewers=None).session("a", scopes=ANN),
        till.agent(REFUND, echo).session(scopes=ANN),
        till.agent(REFUND, echo).session("b", scopes=[employee.bind("ann")]),
        till.agent(call("inner", question="?"), echo, tools=[inner.as_tool(pause=True)]).session("d", scopes=ANN),
    ]
    told = [await session.answer("Refund 900.") for session in sessions]
    toolbox = Toolbox(tools=[till.tool()], scopes=ANN, approver=lambda proposal: True)
    told.append((await toolbox.call("refund", {"amount": 900})).content)
    assert all("nobody can review it here. It did not run." in text for text in told)
    assert (till.opened, await till.agent().reviews(scopes=MAX)) == (0, [])


async def test_a_review_expires(till):
    options = {"limits": Limits(approval_seconds=0.05)}
    session = till.agent(REFUND, "Sent.", echo, **options).session("c", scopes=ANN)
    await session.answer("Refund 900.")
    [item] = await session.reviews()
    await asyncio.sleep(0.1)
    assert await till.agent(**options).reviews(scopes=MAX) == []
    with pytest.raises(UsageError, match="no review"):
        await till.agent(**options).decide(item.id, True, scopes=MAX)
    assert (await session.resume()).endswith("the request for review expired.") and till.paid == []


@pytest.mark.parametrize("is_tried", [False, True])
async def test_an_approval_expires(till, is_tried):
    options = {"tools": [till.tool(review=False, approval=True)], "limits": Limits(approval_seconds=0.05)}
    with pytest.raises(ApprovalRequired) as pause:
        await till.agent(REFUND, **options).session("c", scopes=ANN).answer("Refund 900.")
    await asyncio.sleep(0.1)
    session = till.agent(echo, **options).session("c", scopes=ANN)
    assert await session.pending() == []
    if is_tried:
        with pytest.raises(UsageError, match="has expired"):
            await session.approve(pause.value.pending[0].id)
    assert (await session.resume()).endswith("The request for approval expired.") and till.paid == []


async def test_a_specialist_can_be_reviewed_as_a_whole_and_a_view_too(till):
    inner = SkillsAgent(model=ScriptedModel("Asked."), name="inner")
    options = {"tools": [inner.as_tool(review=True), view_action(name="salaries", review=True)(lambda: "High.")]}
    session = till.agent([call("inner", question="?"), call("salaries")], "Sent.", "Both.", **options).session(
        "c", scopes=ANN
    )
    await session.answer("Go.")
    for item in await till.agent().reviews(scopes=MAX):
        await till.agent().decide(item.id, True, scopes=MAX)
    assert await session.resume() == "Both." and sorted(results(session.messages)[2:]) == ["Asked.", "High."]


async def test_what_cannot_work_is_refused_when_it_is_declared():
    with pytest.raises(DeclarationError, match="identity=True"):
        Reviewers(within=[grade])
    with pytest.raises(DeclarationError, match=r"the review predicate .* needs `total`"):
        Toolbox(tools=[tool_method(name="f", review=lambda total: True)(lambda: 1)])
    with pytest.raises(UsageError, match="has no reviewers"):
        await SkillsAgent(model=ScriptedModel()).reviews()


async def test_an_owner_with_an_identity_more_or_fewer_is_still_the_owner(worker):
    desk, till = Implicit[str]("desk", identity=True), Till(worker)
    agent = till.agent(REFUND, "Sent.", REFUND, "Sent.", reviewers=Reviewers(within=[firm]))
    await agent.session("a", scopes=[*ANN, desk.bind("1")]).answer("Refund.")
    await agent.session("b", scopes=BOB).answer("Refund.")
    anns, bobs = await agent.reviews(scopes=[firm.bind("north"), desk.bind("of an outside auditor")])

    assert await agent.reviews(scopes=ANN, limit=1) == [bobs]
    for item, scopes in [(anns, ANN), (bobs, [*BOB, desk.bind("2")]), (bobs, [firm.bind("north")])]:
        with pytest.raises(UsageError, match="no review"):
            await agent.decide(item.id, True, scopes=scopes)
    assert await agent.reviews(scopes=MAX) == [anns, bobs]


async def test_all_outcomes_reach_the_model_however_small_the_window(worker):
    till, limits = Till(worker), Limits(history_messages=4)
    await till.agent([REFUND] * 5, "Sent.").session("a", scopes=ANN).answer("Refund.")
    agent = till.agent(lambda request: "|".join(results(request.messages)), limits=limits, max_steps=1)
    for number, item in enumerate(await agent.reviews(scopes=MAX)):
        await agent.decide(item.id, number > 0, scopes=MAX)

    denied, *paid = (await agent.session("a", scopes=ANN).resume()).split("|")
    assert ("denied" in denied, paid, len(till.paid)) == (True, ["receipt 77"] * 4, 4)
    assert_valid(await agent.session("a", scopes=ANN).read("messages"))


@pytest.mark.parametrize(("approve", "outcome"), [(True, "receipt 77"), (False, "Too much.")])
async def test_an_outcome_that_is_rewound_is_told_again_and_nothing_runs_twice(worker, approve, outcome):
    till = Till(worker)
    await till.agent(REFUND, "Sent.").session("a", scopes=ANN).answer("Refund.")
    [item] = await till.agent().reviews(scopes=MAX)
    await till.agent().decide(item.id, approve, "Too much.", scopes=MAX)

    for _ in range(3):
        assert (await till.agent(echo).session("a", scopes=ANN).answer("Any news?")).endswith(outcome)
        await till.agent().session("a", scopes=ANN).rewind()
    await till.agent().session("a", scopes=ANN).rewind()
    assert await till.agent(echo).session("a", scopes=ANN).answer("Hello") == "Hello"
    assert len(till.paid) == approve


async def test_resume_acts_on_a_decision_though_the_turn_has_used_all_its_steps(worker):
    till = Till(worker)
    session = (agent := till.agent(REFUND, max_steps=1)).session("a", scopes=ANN)
    with pytest.raises(LimitExceeded):
        await session.answer("Refund.")
    [item] = await agent.reviews(scopes=MAX)
    await agent.decide(item.id, True, scopes=MAX)
    with pytest.raises(LimitExceeded):
        await session.resume()
    assert till.paid == [("ann", 900, "EUR")]
