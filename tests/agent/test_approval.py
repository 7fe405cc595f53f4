import json
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from skills_di import (
    ApprovalRequired,
    Decision,
    Depends,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    Toolbox,
    scope,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError, UnboundError, UsageError
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import Follower, ask, step

currency = Implicit[str]("currency", default="EUR")
role = Implicit[str]("role", default="clerk")


@pytest.fixture
def log():
    return []


@pytest.fixture
def tools(log):
    @tool_method(approval=lambda amount: amount > 10)
    def pay(
        amount: Annotated[int, AfterValidator(lambda n: n * 2)],
        unit: str = Depends(currency),
        memo: str = "none",
        _=IgnoreDepends(lambda: log.append("hidden loader")),
    ):
        log.append((amount, unit))
        return "paid"

    @tool_method
    def switch(to: str):
        currency.set(to)

    @view_action
    def count():
        return len(log)

    return [pay, switch, count]


def pay(amount):
    return "pay", {"amount": amount}


async def paused(turn):
    with pytest.raises(ApprovalRequired) as caught:
        await turn
    return caught.value.pending


async def test_arguments_are_frozen_as_they_will_run_and_no_hidden_loader_runs_first(tools, log):
    session = SkillsAgent(model=Follower(), tools=tools).session()
    (pending,) = await paused(ask(session, step(pay(50))))
    assert (pending.arguments, log) == ({"amount": 100, "unit": "EUR", "memo": "none"}, [])
    pending.arguments["amount"] = 1
    assert [p.id for p in await session.pending()] == [p.id for p in await paused(session.resume())] == [pending.id]
    await session.approve(pending.id)
    with pytest.raises(UsageError, match="already decided"):
        await session.approve(pending.id)
    with scope([currency.bind("USD")]):
        assert await session.resume() == await session.resume() == '["paid"]'
    assert log == ["hidden loader", (100, "EUR")]


async def test_a_predicate_lets_small_calls_through(tools):
    assert await ask(SkillsAgent(model=Follower(), tools=tools), step(pay(1))) == ["paid"]


async def test_a_reply_is_decided_at_once_and_runs_in_order(tools, log):
    session = SkillsAgent(model=Follower(), tools=tools).session()
    first, second = await paused(ask(session, step("count", pay(6), "count", pay(7))))
    await session.approve(second.id)
    assert [p.id for p in await paused(session.resume())] == [first.id] and log == []
    await session.deny(first.id, "Too much.")
    before, denied, between, paid = json.loads(await session.resume())
    assert (before, between, paid) == ("0", "0", "paid") and denied.endswith("did not run. Too much.")


async def test_a_call_behind_an_unrun_write_is_not_frozen_early(tools):
    session = SkillsAgent(model=Follower(), tools=tools).session()
    (first,) = await paused(ask(session, step(pay(6), ("switch", {"to": "USD"}), pay(7))))
    await session.approve(first.id)
    (second,) = await paused(session.resume())
    assert second.arguments["unit"] == "USD"


@pytest.mark.parametrize("approved", [False, True])
async def test_a_new_question_denies_what_has_not_run(tools, log, approved):
    session = SkillsAgent(model=Follower(), tools=tools).session()
    (pending,) = await paused(ask(session, step(pay(6), "count")))
    if approved:
        await session.approve(pending.id)
    await ask(session)
    with pytest.raises(UsageError):
        await session.approve(pending.id)
    assert log == [] and "denied" in session.messages[2]["content"]


async def test_resume_returns_the_type_that_answer_would_have(tools):
    session = SkillsAgent(model=ScriptedModel(call("pay", amount=6), "12"), tools=tools).session()
    (pending,) = await paused(session.answer("go", output=int))
    await session.approve(pending.id)
    assert await session.resume() == 12


async def test_deciding_on_a_session_that_does_not_exist_makes_none():
    agent = SkillsAgent(model=Follower())
    for use in (agent.session("a").approve("x"), agent.session("a").resume()):
        with pytest.raises(UsageError):
            await use
    assert agent.store.sessions() == []


async def no(call):
    return Decision.deny(f"Not {call.arguments['amount']}.")


@pytest.mark.parametrize(
    ("approver", "content"),
    [(None, "nobody can be asked"), (no, "Not 12."), (lambda call: None, "failed"), (lambda call: True, "paid")],
)
async def test_a_toolbox_asks_its_approver(tools, log, approver, content):
    assert content in (await Toolbox(tools=tools, approver=approver).call(*pay(6))).content
    assert bool(log) == (content == "paid")


def policy(call, who: str = IgnoreDepends(role)):
    if call.tool == "switch" and call.arguments["to"] == "raise":
        raise KeyError("internal")
    if call.writes:
        return {"guest": Decision.deny("Guests only read."), "clerk": Decision.ask("A write."), "boss": True}.get(who)
    return Decision.allow()


@pytest.mark.parametrize(
    ("who", "to", "content"),
    [
        ("guest", "x", "Guests only read."),
        ("boss", "x", "null"),
        ("boss", "raise", "did not run."),
        ("other", "x", "did not run."),
    ],
)
async def test_a_policy_allows_or_denies_and_one_that_fails_denies(tools, who, to, content):
    session = SkillsAgent(model=Follower(), tools=tools, policy=policy).session(scopes=[role.bind(who)])
    read, written = await ask(session, step("count", ("switch", {"to": to})))
    assert read == "0" and written.endswith(content)


async def test_a_policy_can_ask_and_is_consulted_again_after_approval(tools, log):
    session = SkillsAgent(model=Follower(), tools=tools, policy=policy).session()
    (pending,) = await paused(ask(session, step(pay(1))))
    assert (pending.reason, pending.arguments["unit"]) == ("A write.", "EUR")
    await session.approve(pending.id)
    with scope([role.bind("guest")]):
        assert "Guests only read." in await session.resume()
    assert log == []


async def test_a_policy_that_allows_does_not_waive_a_tools_own_approval(tools):
    assert (
        len(await paused(ask(SkillsAgent(model=Follower(), tools=tools, policy=lambda call: True), step(pay(6))))) == 1
    )


async def test_a_policy_is_checked_like_a_tool():
    with pytest.raises(DeclarationError, match="first parameter"):
        Toolbox(policy=lambda: True)
    with pytest.raises(UnboundError, match="policy"):
        await SkillsAgent(model=ScriptedModel(), policy=lambda call, x=IgnoreDepends(Implicit[int]("x")): True).answer(
            "go"
        )


class Mail(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    bcc: str = Field("", exclude=True)


async def test_the_approver_sees_nested_defaults_and_excluded_fields_as_they_will_run():
    asked = []

    @tool_method(approval=True)
    def send(mail: Mail):
        return {"id": str(mail.id), "bcc": mail.bcc}

    box = Toolbox(tools=[send], approver=lambda call: asked.append(call.arguments["mail"]) or True)
    assert [(await box.call("send", {"mail": {"bcc": "eve"}})).value] == asked


async def test_a_value_that_json_would_change_is_not_run_changed():
    @tool_method(approval=True)
    def log_in(password: SecretStr = Depends(lambda: SecretStr("open sesame"))): ...

    assert "`password`" in str((await Toolbox(tools=[log_in], approver=lambda call: True).call("log_in")).exception)


async def test_a_predicate_that_forgets_to_return_lets_nothing_through():
    result = await Toolbox(tools=[tool_method(name="f", approval=lambda: None)(lambda: 1)]).call("f")
    assert isinstance(result.exception, UsageError)


async def test_another_session_object_must_be_told_the_type(tools):
    agent = SkillsAgent(model=ScriptedModel(call("pay", amount=6), "12"), tools=tools)
    (pending,) = await paused(agent.session("a").answer("go", output=int))
    await agent.session("a").approve(pending.id)
    with pytest.raises(UsageError, match="output="):
        await agent.session("a").resume()
    assert await agent.session("a").resume(output=int) == 12


async def test_a_secret_in_an_argument_is_never_frozen_into_the_store():
    key = Implicit[str]("key", "very-secret", secret=True)
    tool = tool_method(name="f", approval=True)(lambda text=Depends(lambda: key.get()): text)
    agent = SkillsAgent(model=Follower(), tools=[tool])
    assert await ask(agent.session("a"), step("f")) == ["Error: the tool failed."]
    assert "very-secret" not in repr(agent.store.read("a", "{}"))
