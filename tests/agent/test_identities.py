"""An identity is never lost, mistaken for another, or left for the model to set."""

from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel

from skills_di import Depends, IgnoreDepends, Implicit, SkillsAgent, Toolbox, current_call, lifetime, scope, view_action
from skills_di.errors import CastError, DeclarationError, ScopeMismatch
from tests.agent.scripts import Follower, ask, tenant

org, anyone = Implicit[str]("org", identity=True), Implicit("anyone", identity=True)


@pytest.mark.parametrize("session_id", [None, "stored"])
@pytest.mark.parametrize("still_bound", [[], [org.bind("acme")]], ids=["none", "part"])
async def test_a_session_made_under_an_identity_is_never_used_without_it(session_id, still_bound):
    agent = SkillsAgent(model=Follower())
    with scope([tenant.bind(1), org.bind("acme")]):
        session, view = agent.session(session_id), agent.toolbox.scoped()
    for use in (lambda: ask(session), session.pending, lambda: view.call("any"), lambda: view.scoped().call("any")):
        with scope(still_bound), pytest.raises(ScopeMismatch, match="made where the identity `tenant` was bound"):
            await use()
    assert agent.store.sessions() == []
    with scope([tenant.bind(1), org.bind("acme")]):
        assert await ask(session) == []


async def test_an_agent_made_during_a_request_does_not_belong_to_that_tenant():
    with scope([tenant.bind(1)]):
        agent = SkillsAgent(model=Follower())
    assert await ask(agent) == []


async def test_serving_no_identity_after_some_is_warned_of_once(caplog):
    agent = SkillsAgent(model=Follower())
    await ask(agent.session())
    await ask(agent.session(scopes=[tenant.bind(1)]))
    assert caplog.messages == []
    await ask(agent.session())
    await agent.toolbox.call("any")
    assert [message.startswith("an agent or toolbox that has served identities") for message in caplog.messages] == [
        True
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [(1, True), (1, 1.0), (0, False), (("a", 1), ("a", True)), ({"id": 1}, {"id": True}), ({1}, {True})],
)
async def test_values_that_python_calls_equal_are_different_identities(first, second):
    session = SkillsAgent(model=Follower()).session()
    with scope([anyone.bind(first)]):
        await ask(session)
        with pytest.raises(ScopeMismatch, match="give different values"):
            await Toolbox(scopes=[anyone.bind(second)]).call("any")
    with scope([anyone.bind(second)]), pytest.raises(ScopeMismatch, match="another identity"):
        await ask(session)


async def test_true_is_no_id():
    with pytest.raises(CastError, match="was given a bool"):
        tenant.bind(True)
    with pytest.raises(CastError, match="was given a bool"):
        await ask(SkillsAgent(model=Follower(), scopes={tenant: lambda: True}))


class Modelled(BaseModel):
    id: int


@dataclass
class Declared:
    id: int


class Plain:
    def __init__(self, id):
        self.id = id


class Slotted(Plain):
    __slots__ = ("id",)


@pytest.mark.parametrize("kind", [Modelled, Declared, Plain, Slotted, dict])
async def test_an_object_that_was_changed_does_not_pass_for_its_old_self(kind):
    user, session = kind(id=1), SkillsAgent(model=Follower()).session()
    with scope([anyone.bind(user)]):
        await ask(session)
        await ask(session)
        user.update(id=2) if kind is dict else setattr(user, "id", 2)
        with pytest.raises(ScopeMismatch, match="another identity"):
            await ask(session)


async def test_an_identity_may_hold_plain_objects_and_itself():
    @dataclass
    class Member:
        team: Any
        badge: Plain

    member = Member([], Plain(1))
    member.team.append(member)
    session = SkillsAgent(model=Follower()).session(scopes=[anyone.bind(member)])
    assert [await ask(session), await ask(session)] == [[], []]


async def test_a_change_deep_inside_an_identity_is_seen():
    user = Plain({"sub": "ada"})
    session = SkillsAgent(model=Follower()).session(scopes=[anyone.bind(user)])
    await ask(session)
    user.id["sub"] = "bob"
    with pytest.raises(ScopeMismatch, match="another identity"):
        await ask(session)


class HoldsTheCall:
    def __init__(self, call=IgnoreDepends(current_call)):
        self.call = call


@pytest.mark.parametrize(
    "loader",
    [
        lambda call=IgnoreDepends(current_call): call.identity["tenant"],
        lambda call=IgnoreDepends(current_call): repr(call),
        lambda call=IgnoreDepends(current_call): (lambda: call.identity)(),
        lambda held=IgnoreDepends(HoldsTheCall): held.call.identity,
    ],
)
async def test_depends_is_refused_on_a_loader_that_may_take_the_identity_from_the_call(loader):
    with pytest.raises(DeclarationError, match="may read the identity from `current_call`"):
        Toolbox(tools=[view_action(name="f")(lambda who=Depends(loader): who)])

    def harmless():
        return 1

    box = Toolbox(tools=[view_action(name="f")(lambda who=Depends(harmless): who)])
    assert "may read the identity" in str((await box.scoped({harmless: loader}).call("f")).exception)


async def test_depends_may_take_anything_else_from_the_call():
    def reference(prefix="ref", call=IgnoreDepends(current_call)):
        return f"{prefix} {call.tool} {call.idempotency_key}"

    box = Toolbox(tools=[view_action(name="f")(lambda ref=Depends(reference): ref)])
    assert (await box.call("f", call_id="7")).value == "ref f 7"


async def test_depends_is_refused_on_a_long_lived_value_that_an_override_ties_to_the_identity():
    def account():
        return 0

    kept = lifetime("session")(lambda number=IgnoreDepends(account): number)
    box = Toolbox(tools=[view_action(name="f")(lambda number=Depends(kept): number)])
    view = box.scoped([tenant.bind(1), {account: lambda who=IgnoreDepends(tenant): who}])
    assert "comes from the identity `tenant`" in str((await view.call("f")).exception)
