"""Agents that pause their caller, and handoffs. Every model is scripted."""

import asyncio
import gc

import pytest

from skills_di import (
    ApprovalRequired,
    Decision,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    Toolbox,
    current_call,
    lifetime,
    progress,
    tool_method,
    view_action,
)
from skills_di.errors import LimitExceeded, ScopeMismatch, UsageError
from skills_di.events import HandedOff
from skills_di.json_values import spelling
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import assert_valid
from tests.serving.office import (
    ANN,
    BOB,
    MANAGERS,
    MAX,
    collect,
    echo,
    employee,
    manages,
    outline,
    person,
    results,
)

account = Implicit[str]("account", default="none")
ASK, PAY, TRANSFER = call("billing", question="Pay 5."), call("pay", amount=5), call("transfer_to_billing")


class Bank:
    def __init__(self):
        self.done = []

        @tool_method
        async def choose(report=IgnoreDepends(progress)) -> None:
            report("choosing")
            self.done.append("choose")
            account.set("savings")

        @tool_method(approval=True)
        async def pay(amount: int, who: str = IgnoreDepends(employee), source: str = IgnoreDepends(account)) -> str:
            self.done.append((who, amount, source))
            return "paid"

        self.tools = [choose, pay]

    def billing(self, *steps, **options):
        return SkillsAgent(**{"model": ScriptedModel(*steps), "tools": self.tools, "name": "billing"} | options)

    def nested(self, depth, *steps):
        """The tool that reaches billing through so many agents. If it has no steps, they are resuming."""
        tool = self.billing(*steps or [echo]).as_tool(pause=True)
        for _ in range(depth - 1):
            tool = self.billing(ASK if steps else echo, tools=[tool]).as_tool(pause=True)
        return tool


async def paused(worker, bank, depth=1, **options):
    with pytest.raises(ApprovalRequired) as pause:
        await (
            worker(ASK, tools=[bank.nested(depth, call("choose"), PAY)], **options)
            .session("c", scopes=ANN)
            .answer("Pay.")
        )
    return pause.value.pending[0]


@pytest.mark.parametrize("depth", [1, 3])
async def test_an_approval_at_any_depth_pauses_the_caller_and_resumes_elsewhere(worker, depth):
    asked = await paused(worker, bank := Bank(), depth)
    session = worker(echo, tools=[bank.nested(depth)]).session("c", scopes=ANN)
    assert await session.pending() == [asked] and (asked.tool, asked.arguments) == ("pay", {"amount": 5})
    with pytest.raises(ScopeMismatch):
        await worker().session("c", scopes=BOB).approve(asked.id)
    with pytest.raises(ApprovalRequired):
        await session.resume()
    await worker().session("c", scopes=ANN).approve(asked.id)
    assert await session.resume() == "paid" and bank.done == ["choose", ("ann", 5, "savings")]
    assert len(session.messages) == 4 and session.usage.requests == 2 * depth + 3


async def test_a_denial_goes_to_the_specialist(worker):
    asked = await paused(worker, bank := Bank())
    await worker().session("c", scopes=ANN).deny(asked.id, "Not today.")
    assert (await worker(echo, tools=[bank.nested(1)]).session("c", scopes=ANN).resume()).endswith("Not today.")
    assert bank.done == ["choose"]


async def test_a_new_message_denies_it_and_tells_of_the_writes_before(worker, store):
    await paused(worker, bank := Bank(), log=True)
    session = worker("Fine.", tools=[bank.nested(1)], log=True).session("c", scopes=ANN)
    events = await collect(session.stream("Never mind."))
    assert outline(events) == ["ToolReturned pay", "ToolReturned billing", "Fine.", "TurnEnded"]
    assert "needed approval, which did not run" in events[1].content and "other writes" in events[1].content
    assert bank.done == ["choose"] and "denied" in store.logs(tool="pay")[0].error
    assert_valid(session.messages)


async def test_cancelling_a_resume_leaves_the_inner_approval_as_it_was(worker):
    asked, asking = await paused(worker, bank := Bank()), asyncio.Event()

    async def policy(proposal):
        if proposal.tool == "pay":
            asking.set()
            await asyncio.Event().wait()
        return True

    session = worker(tools=[bank.nested(1)], policy=policy).session("c", scopes=ANN)
    await session.approve(asked.id)
    await session.start()
    await asking.wait()
    await session.cancel()
    assert await worker(echo, tools=[bank.nested(1)]).session("c", scopes=ANN).resume() == "paid"
    assert len(bank.done) == 2


async def test_the_specialists_calls_and_progress_reach_the_stream_and_followers(worker):
    session = worker(ASK, tools=[Bank().nested(1, call("choose"), PAY)]).session("c", scopes=ANN)
    events = await collect(session.stream("Pay."))
    calls = ["ToolCalled billing", "ToolCalled choose", "ToolProgress choose", "ToolReturned choose", "ToolCalled pay"]
    assert outline(events) == [*calls, "ApprovalRequested", "TurnEnded"]
    assert [event.parent for event in (events[0], events[1], events[3])] == [None, events[0].id, events[0].id]
    assert await collect(worker().session("c", scopes=ANN).follow()) == [*events[:2], *events[3:]]


async def test_two_specialists_of_one_reply_are_decided_apart(worker):
    bank = Bank()
    step = lambda request: echo(request) if len(request.messages) > 1 else call("pay", amount=int(echo(request)))  # noqa: E731
    tools = [bank.billing(*[step] * 4).as_tool(pause=True)]
    session = worker([call("billing", question=n) for n in "12"], "Done.", tools=tools).session("c", scopes=ANN)
    with pytest.raises(ApprovalRequired) as pause:
        await session.answer("Pay both.")
    first, second = pause.value.pending
    await session.approve(second.id)
    with pytest.raises(ApprovalRequired):
        await session.resume()
    await session.deny(first.id)
    assert await session.resume() == "Done." and bank.done == [("ann", 2, "none")]
    assert results(session.messages) == ["Error: The call was denied, and did not run.", "paid"]


async def test_where_the_caller_cannot_pause_its_approver_is_asked_or_the_call_refused():
    bank = Bank()
    for approver, told in ((lambda proposal: True, "paid"), (None, "nobody can be asked")):
        toolbox = Toolbox(tools=[bank.nested(1, PAY, echo)], scopes=ANN, approver=approver)
        assert told in (await toolbox.call("billing", {"question": "Pay."})).content
    unattended = bank.billing(ASK, echo, tools=[bank.nested(1, PAY, echo)]).as_tool()
    agent = SkillsAgent(model=ScriptedModel(ASK, echo), tools=[unattended], scopes=ANN)
    assert "nobody can be asked" in await agent.answer("Pay.") and len(bank.done) == 1


def desk(worker, triage, billing, *, when=True, specialist=None, **options):
    """Two agents that can hand a session to each other."""
    other = Bank().billing(*billing, **{"prompt": "You do billing."} | (specialist or {}))
    first = worker(*triage, tools=[other.as_handoff(when=when)], prompt="You greet.", name="triage", **options)
    other.add(first.as_handoff())
    return first


def system(request):
    return f"{request.system} {[tool.name for tool in request.tools]} {dict(request.config)}"


async def test_a_handoff_lasts_goes_both_ways_and_is_an_event(worker):
    session = desk(worker, [TRANSFER], [system]).session("c", scopes=ANN)
    await session.configure(model="cheap", temperature=0)
    events = await collect(session.stream("My bill."))
    assert events[-1].output == "You do billing. ['choose', 'pay', 'transfer_to_triage'] {'temperature': 0}"
    assert events[1] == HandedOff("billing")
    assert outline(await collect(worker().session("c", scopes=ANN).follow())) == outline(events)

    with pytest.raises(ApprovalRequired) as pause:
        await desk(worker, [], [call("choose"), PAY]).session("c", scopes=ANN).answer("Pay.")
    session = desk(worker, [system, system], [call("transfer_to_triage")]).session("c", scopes=ANN)
    await session.approve(pause.value.pending[0].id)
    assert (await session.resume()).startswith("You greet. ['transfer_to_billing'] {'model': 'cheap'")
    assert (await session.answer("Hi.")).startswith("You greet.") and "paid" in results(session.messages)
    assert_valid(session.messages)


async def test_one_tenants_handoff_is_not_anothers(worker):
    step = lambda request: TRANSFER if echo(request) == "bill" else "Triage."  # noqa: E731
    agent = desk(worker, [step] * 3, ["Billing."] * 2)
    ann, bob = agent.session("a", scopes=ANN), agent.session("b", scopes=BOB)
    assert await asyncio.gather(ann.answer("bill"), bob.answer("hi")) == ["Billing.", "Triage."]
    assert await asyncio.gather(ann.answer("hi"), bob.answer("hi")) == ["Billing.", "Triage."]


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        ({"policy": lambda c: c.tool != "choose" or Decision.deny("No.")}, "did not run. No."),
        ({"read_only": True}, "only reading"),
    ],
)
async def test_the_first_agents_rules_still_hold(worker, rule, told):
    assert await desk(worker, [TRANSFER], ["Here."], **rule).session("c", scopes=ANN).answer("My bill.") == "Here."
    assert told in await desk(worker, [], [call("choose"), echo], **rule).session("c", scopes=ANN).answer("Choose.")


@pytest.mark.parametrize("how", ["removed", "not offered", "rewound"])
async def test_a_session_goes_back_to_the_first_agent(worker, caplog, how):
    as_manager = person("ann", rank="manager")
    await desk(worker, [TRANSFER], ["Here."], when=manages).session("c", scopes=as_manager).answer("My bill.")
    agent = worker(system, prompt="You greet.") if how == "removed" else desk(worker, [system], [], when=manages)
    session = agent.session("c", scopes=ANN if how == "not offered" else as_manager)
    if how == "rewound":
        await session.rewind()
    assert (await session.answer("Hi.")).startswith("You greet.")
    assert ("goes back to its first agent" in caplog.text) == (how != "rewound")
    assert await desk(worker, ["Triage."], []).session("c", scopes=as_manager).answer("Again.") == "Triage."


async def test_handoffs_are_bounded_within_a_turn(worker):
    back = call("transfer_to_triage")
    session = desk(worker, [TRANSFER] * 2 + ["Hello."], [back] * 2, limits=Limits(handoffs_per_turn=3)).session(
        "c", scopes=ANN
    )
    with pytest.raises(LimitExceeded, match="handed off more than 3 times"):
        await session.answer("Whose is this?")
    assert await session.answer("Hello?") == "Hello."


async def test_the_rest_of_a_reply_belongs_to_the_agent_that_made_it(worker):
    agent = desk(worker, [[TRANSFER, TRANSFER, call("hours"), call("choose")]], ["Here."])
    agent.add(view_action(name="hours")(lambda: "9 to 5"))
    await (session := agent.session("c", scopes=ANN)).answer("My bill.")
    _, second, hours, choose = results(session.messages)
    assert "already handed" in second and hours == "9 to 5" and "no tool named `choose`" in choose


async def test_the_other_agent_has_its_own_scopes_secrets_and_long_lived_values(worker):
    key, closed = Implicit[str]("billing_key", secret=True), []

    @lifetime("session")
    def ledger():
        yield []
        closed.append(True)

    @view_action
    def entry(book=IgnoreDepends(ledger), source: str = IgnoreDepends(account), k: str = IgnoreDepends(key)) -> list:
        book.append(1)
        return [len(book), source, k]

    specialist = {"tools": [entry], "scopes": [key.bind("billing-secret"), account.bind("billing's")]}
    agent = desk(worker, [TRANSFER], [call("entry"), echo] * 2, specialist=specialist)
    scopes = [*ANN, account.bind("the session's")]
    await agent.session("c", scopes=scopes).answer("My bill.")
    session = agent.session("c", scopes=scopes)
    assert await session.answer("It is billing-secret.") == '[2,"the session\'s","[hidden]"]'
    await session.close()
    assert "billing-secret" not in str(session.messages) and closed == [True]


async def test_a_handoff_is_refused_outside_a_session_and_to_another_identity(worker):
    result = await Toolbox(tools=[Bank().billing().as_handoff()]).call("transfer_to_billing", {})
    assert "Only a model in a session" in result.content
    agent = desk(worker, [TRANSFER, echo], [], specialist={"scopes": [employee.bind("bob")]})
    assert await agent.session("c", scopes=ANN).answer("My bill.") == "Error: the tool failed."


async def test_a_review_runs_with_the_agent_that_asked_after_the_session_has_moved_on(worker):
    specialist = {"tools": [tool_method(name="refund", review=True)(lambda: "receipt 77")]}
    options = {"specialist": specialist, "reviewers": MANAGERS}
    agent = desk(worker, [TRANSFER, "Anything else?"], [call("refund"), call("transfer_to_triage")], **options)
    await agent.session("c", scopes=ANN).answer("Refund it.")
    await agent.decide((await agent.reviews(scopes=MAX))[0].id, True, scopes=MAX)
    assert await desk(worker, [echo], [], **options).session("c", scopes=ANN).resume() == "receipt 77"


def asking_specialist(worker, how, *steps, **options):
    """A session whose agent has a specialist with one write, which needs approval. `steps` are the specialist's."""
    billing = worker(*steps, tools=[tool_method(name="pay", approval=True)(lambda: "paid")], name="billing", **options)
    tool, first = (billing.as_handoff(), TRANSFER) if how == "handoff" else (billing.as_tool(pause=True), ASK)
    return worker(*([echo] if steps == (echo,) else [first, echo]), tools=[tool]).session("a", scopes=ANN)


async def question_of(session):
    with pytest.raises(ApprovalRequired) as pause:
        await session.answer("Pay.")
    return pause.value.pending[0].id


@pytest.mark.parametrize("how", ["handoff", "tool"])
async def test_a_specialists_secret_is_hidden_in_a_denial_from_another_process(worker, how):
    scopes = [Implicit[str]("billing_key", secret=True).bind("key-of-billing")]
    asked = await question_of(asking_specialist(worker, how, call("pay"), scopes=scopes))
    await asking_specialist(worker, how, echo, scopes=scopes).deny(asked, "Not key-of-billing.")
    stored = worker().store.read("a", spelling(worker().store.sessions()[0].owner)).rows
    assert "Not [hidden]." in repr(stored)


@pytest.mark.parametrize("how", ["handoff", "tool"])
async def test_a_specialists_own_limit_expires_its_questions(worker, how):
    session = asking_specialist(worker, how, call("pay"), limits=Limits(approval_seconds=0.01))
    asked = await question_of(session)
    await asyncio.sleep(0.02)
    with pytest.raises(UsageError, match="expired"):
        await session.approve(asked)


async def test_a_specialist_whose_only_write_was_denied_has_no_unknown_outcome(worker):
    session = asking_specialist(worker, "tool", call("pay"))
    await session.deny(await question_of(session))
    await session.answer("Forget it.")
    assert results(await session.read("messages")) == [
        "Error: the call did not finish. The user sent a new message instead."
    ]


@pytest.mark.parametrize("depth", [1, 2])
async def test_the_same_call_after_a_pause_has_its_own_id_and_key(worker, depth):
    keys = []

    @tool_method(approval=True)
    def pay(amount: int, running=IgnoreDepends(current_call)) -> None:
        keys.append(running.idempotency_key)

    tool = Bank().billing(PAY, PAY, PAY, "Paid.", tools=[pay]).as_tool(pause=True)
    for _ in range(depth - 1):
        tool = Bank().billing(ASK, echo, tools=[tool]).as_tool(pause=True)
    session = worker(ASK, echo, tools=[tool]).session("c", scopes=ANN)
    asked = await question_of(session)
    for _ in range(2):
        await session.approve(asked)
        with pytest.raises(ApprovalRequired) as pause:
            await session.resume()
        with pytest.raises(UsageError, match="already decided"):
            await session.approve(asked)
        asked = pause.value.pending[0].id
    await session.approve(asked)
    assert await session.resume() == "Paid." and len(set(keys)) == 3


@pytest.mark.parametrize("decision", ["approve", "deny", None])
async def test_a_specialist_that_fails_as_it_resumes_is_a_failed_call(worker, decision):
    def prompt() -> str:
        raise RuntimeError("the prompts are down")

    asked = await paused(worker, bank := Bank())
    session = worker(echo, tools=[bank.billing(prompt=prompt).as_tool(pause=True)]).session("c", scopes=ANN)
    if decision is None:
        with pytest.raises(ApprovalRequired):
            await session.resume()
        assert await session.pending() == [asked]
    else:
        await getattr(session, decision)(asked.id)
        assert "The agent failed after it had started a write" in await session.resume()
        assert_valid(session.messages)
    assert bank.done == ["choose"]


@pytest.mark.parametrize("verdict", [Decision.review, Decision.ask])
async def test_a_call_that_has_begun_is_never_said_not_to_have_run(worker, verdict):
    asked = await paused(worker, bank := Bank())
    agent = worker(echo, tools=[bank.nested(1)], policy=lambda proposal: verdict(), reviewers=MANAGERS)
    session = agent.session("c", scopes=ANN)
    await session.approve(asked.id)
    if verdict == Decision.ask:
        with pytest.raises(ApprovalRequired) as pause:
            await session.resume()
        await session.deny(pause.value.pending[0].id)
    assert "outcome unknown" in await session.resume()
    assert (await agent.reviews(scopes=MAX), bank.done) == ([], ["choose"])


async def test_a_secret_that_the_other_agent_has_just_loaded_is_in_no_row(worker, store):
    token, serial, script = Implicit[str]("minted", secret=True), iter(range(100)), ScriptedModel(call("log_in"))

    @tool_method
    def log_in(given: str = IgnoreDepends(token)) -> None:
        account.set(f"Bearer {given}")

    def model(given: str = IgnoreDepends(token)):
        if script.requests:
            raise LimitExceeded(f"{given} is spent")
        return script

    billing = Bank().billing(model=model, tools=[log_in], scopes={token: lambda: f"fresh-token-{next(serial)}"})
    with pytest.raises(LimitExceeded):
        await worker(TRANSFER, tools=[billing.as_handoff()]).session("c").answer("Hi.")
    stored = repr(store.read("c", "{}").rows)
    assert "[hidden] is spent" in stored and "fresh-token" not in stored


async def test_a_handoff_is_refused_if_the_other_agent_sets_a_namesake_of_the_firsts_implicit(worker, caplog):
    scopes = [Implicit[str]("account").bind("of the desk")]

    @tool_method
    def choose() -> None:
        account.set("savings")

    agent = worker(TRANSFER, echo, tools=[Bank().billing(tools=[choose]).as_handoff()], scopes=scopes)
    assert "the tool failed" in await agent.session("c").answer("Hi.")
    assert "two different implicits are named `account`" in caplog.text


@pytest.mark.parametrize("how", ["as_tool", "as_handoff"])
@pytest.mark.parametrize("around", [None, "declared", "loaded"])
async def test_deleting_a_session_reaches_the_log_of_an_agent_that_a_loader_gave(worker, how, around):
    log, loads, choose = MemoryStore(), [], Bank().tools[0]

    async def specialists(source: str = IgnoreDepends(account), who: str = IgnoreDepends(employee)):
        loads.append(who)
        async with Bank().billing(call("choose"), "Chosen.", log=log) as billing:
            yield getattr(billing, how)(name="ask") if source == "savings" else None

    def tools():
        ask = call("ask", question="Choose.") if how == "as_tool" else call("ask")
        if around is None:
            return [choose, IgnoreDepends(specialists)], ask
        middle = SkillsAgent(model=ScriptedModel(ask, echo), tools=[IgnoreDepends(specialists)]).as_tool(name="billing")
        return [choose, middle if around == "declared" else IgnoreDepends(lambda: middle)], ASK

    for name in "ab":
        given, ask = tools()
        session = worker(call("choose"), "Ready.", ask, echo, tools=given).session(name, scopes=ANN)
        assert [await session.answer("Hi.") for _ in range(2)] == ["Ready.", "Chosen."]
    with pytest.raises(ScopeMismatch):
        await worker(tools=tools()[0]).session("a", scopes=BOB).delete()
    await worker(tools=tools()[0]).session("a", scopes=ANN).delete()
    assert [entry.session_id for entry in log.logs()] == ["b"] and "bob" not in loads


async def test_a_loader_that_fails_does_not_stop_a_deletion(worker, store, caplog):
    def specialists():
        raise RuntimeError("the tenant has left")

    declared = Bank().billing(call("choose"), "Chosen.", log=(log := MemoryStore())).as_tool()
    await worker(ASK, echo, tools=[declared]).session("c", scopes=ANN).answer("Hi.")
    await worker(tools=[declared, IgnoreDepends(specialists)]).session("c", scopes=ANN).delete()
    assert (store.sessions(), log.logs()) == ([], []) and "keeps its entries" in caplog.text


async def test_deleting_a_session_asks_each_of_a_team_of_agents_for_its_tools_once():
    loads = []

    def peers():
        loads.append(1)
        return handoffs

    team = [SkillsAgent(name=name, model=ScriptedModel(), tools=[IgnoreDepends(peers)]) for name in "abcde"]
    handoffs = [agent.as_handoff() for agent in team]
    await team[0].session("c").delete()
    assert len(loads) == len(team)


async def test_a_session_closes_the_values_of_handed_to_agents_that_are_gone():
    opened, closed = [], []

    @lifetime("session")
    async def connection():
        opened.append(number := len(opened))
        yield number
        closed.append(number)

    @view_action
    async def look(number: int = IgnoreDepends(connection)) -> int:
        return number

    def billing():
        return SkillsAgent(name="billing", model=ScriptedModel(call("look"), echo), tools=[look]).as_handoff()

    async with SkillsAgent(model=ScriptedModel(TRANSFER), tools=[IgnoreDepends(billing)]).session() as session:
        for number in range(6):
            assert await session.answer("Hi.") == str(number)
            gc.collect()
        assert closed[:4] == [0, 1, 2, 3]
    assert sorted(closed) == opened
