"""`model=`, `prompt=` and `personality=` as loaders. Every model here is scripted."""

import asyncio
from contextvars import ContextVar
from unittest import mock

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Toolbox, inject, lifetime, scope, tool_method, view_action
from skills_di.errors import DeclarationError, LimitExceeded, UnboundError
from skills_di.messages import ModelReply
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel, call
from tests.support.fake_openai import FakeOpenAI
from tests.tenants.desk import ANN, BOB, key, last_message, org, role, user


class Says:
    name = "scripted"

    def __init__(self, text: str = IgnoreDepends(org)):
        self.text = text

    async def reply(self, request, on_text=None):
        return ModelReply(text=self.text)


class ShowsSystem:
    name = "scripted"

    async def reply(self, request, on_text=None):
        return ModelReply(text=request.system)


@pytest.mark.parametrize("given", [Says, IgnoreDepends(Says), lambda at=IgnoreDepends(org): Says(at)])
async def test_any_loader_chooses_the_model(given):
    agent = SkillsAgent(model=given)
    assert await asyncio.gather(*(agent.session(scopes=who).answer("Hi") for who in (ANN, BOB))) == ["acme", "bolt"]


async def test_it_is_chosen_for_each_request_and_is_open_during_it():
    events = []

    @tool_method
    def promote():
        role.set("manager")

    async def model(rank: str = IgnoreDepends(role)):
        events.append(f"open {rank}")
        yield ScriptedModel(lambda _: events.append("reply") or ("Done." if rank == "manager" else call("promote")))
        events.append("close")

    assert await SkillsAgent(model=model, tools=[promote]).answer("Hi") == "Done."
    assert events == ["open clerk", "reply", "close", "open manager", "reply", "close"]


async def test_a_name_is_a_built_in_model(monkeypatch):
    with FakeOpenAI() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        agent = SkillsAgent(model=lambda at=IgnoreDepends(org): f"model-of-{at}")
        for who in (ANN, BOB):
            await agent.session(scopes=who).answer("[]")
    assert [request.body["model"] for request in server.requests] == ["model-of-acme", "model-of-bolt"]


async def test_a_spent_budget_stops_the_turn_and_it_can_be_resumed():
    budget, script = [1], ScriptedModel(call("hours"), last_message)

    def model():
        if not budget:
            raise LimitExceeded("the budget is spent")
        budget.pop()
        return script

    session = SkillsAgent(model=model, tools=[view_action(name="hours")(lambda: "9 to 5")]).session()
    with pytest.raises(LimitExceeded, match="budget"):
        await session.answer("Hi")
    budget.append(1)
    assert await session.resume() == "9 to 5"


@pytest.mark.parametrize(("chosen", "named"), [(None, "a NoneType"), ("", "an empty name"), (3, "a int")])
async def test_a_loader_that_gives_no_model(chosen, named):
    with pytest.raises(DeclarationError, match=f"the loader of model= gave {named}"):
        await SkillsAgent(model=lambda: chosen).answer("Hi")


async def test_ones_own_model_runs_in_the_sessions_scope_and_leaves_the_callers_alone():
    seen = ContextVar("seen", default=None)

    class Own:
        name = "own"

        async def reply(self, request, on_text=None):
            seen.set(role.get())
            await asyncio.sleep(0)
            return ModelReply(text=f"{user.get()} {seen.get()}")

    with scope([role.bind("the caller's")]):
        assert await SkillsAgent(model=Own()).session(scopes=ANN).answer("Hi") == "ann clerk"
        assert (role.get(), seen.get()) == ("the caller's", None)


async def test_cancelling_a_request_reaches_the_model_and_its_loader():
    events, started = [], asyncio.Event()

    class Slow:
        name = "scripted"

        async def reply(self, request, on_text=None):
            started.set()
            await asyncio.Event().wait()

    def model():
        try:
            yield Slow()
        except asyncio.CancelledError:
            events.append(user.get())
            raise

    turn = asyncio.create_task(SkillsAgent(model=model).session(scopes=ANN).answer("Hi"))
    await started.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert events == ["ann"]


async def test_agent_model_is_a_loader_of_that_agent_alone():
    shared = Says("real")
    one, other = SkillsAgent(model=shared), SkillsAgent(model=shared)
    with scope({one.model: lambda: Says("fake")}):
        assert [await one.answer("Hi"), await other.answer("Hi")] == ["fake", "real"]
    assert inject(lambda model=IgnoreDepends(one.model): model)() is shared


async def test_assigning_the_model_replaces_it_and_can_be_undone():
    agent = SkillsAgent(model=Says("first"))
    session, first = agent.session(), agent.model
    with mock.patch.object(agent, "model", Says("patched")):
        assert await session.answer("Hi") == "patched"
    assert (agent.model, await session.answer("Hi")) == (first, "first")
    agent.model = lambda inner=IgnoreDepends(first): Says(inner.text.upper())
    assert await session.answer("Hi") == "FIRST"
    with pytest.raises(DeclarationError, match="model= takes"):
        agent.model = 3
    assert await session.answer("Hi") == "FIRST"


async def test_a_subclass_may_keep_its_own_attribute():
    class Before(SkillsAgent):
        def __init__(self):
            self.model = "a label"
            super().__init__(model=Says("ok"))

    class After(SkillsAgent):
        def __init__(self):
            super().__init__(model=Says("ok"))
            self.model = "a label"

    class OnTheClass(SkillsAgent):
        model = "a label"

    for agent in (Before(), After(), OnTheClass(model=Says("ok"))):
        assert agent.model == "a label"
        agent.model = {"another": "label"}
        assert (agent.model, await agent.answer("Hi")) == ({"another": "label"}, "ok")


async def test_ones_own_model_is_not_bound_by_the_rules_for_tools():
    ledger = Toolbox(tools=[tool_method(name="bill")(lambda: "billed")])

    class Billing:
        name = "scripted"

        async def reply(self, request, on_text=None):
            return ModelReply(text=(await ledger.call("bill")).content)

    assert await SkillsAgent(model=Billing(), read_only=True).answer("Hi") == "billed"


async def test_a_kept_model_is_built_once_for_each_session():
    built = []

    @lifetime("session")
    def model(who: str = IgnoreDepends(user)):
        built.append(who)
        return Says(who)

    async with SkillsAgent(model=model) as agent:
        sessions = [agent.session(scopes=who) for who in (ANN, BOB)]
        assert [await session.answer("Hi") for session in sessions * 2] == ["ann", "bob"] * 2
    assert built == ["ann", "bob"]


async def test_prompts_are_loaded_once_a_turn_and_stay_text():
    loads = []

    async def prompt(who: str = IgnoreDepends(user)):
        loads.append(who)
        return f"{{{{ {who} }}}} {{% raw"

    model = ScriptedModel(call("hours"), "One.", "Two.")
    agent = SkillsAgent(model=model, prompt=prompt, personality=role, tools=[view_action(name="hours")(lambda: "")])
    session = agent.session(scopes=ANN)
    await session.answer("Hi")
    await session.answer("Again")
    assert {request.system for request in model.requests} == {"{{ ann }} {% raw\n\nclerk"}
    assert loads == ["ann", "ann"]


async def test_a_secret_stays_out_of_a_loaded_prompt():
    agent = SkillsAgent(model=ShowsSystem(), prompt=lambda secret=IgnoreDepends(key): f"Use {secret}.")
    assert await agent.session(scopes=ANN).answer("Hi") == "Use [hidden]."


@pytest.mark.parametrize("given", [None, Template("Hi")])
async def test_a_loader_that_gives_no_text(given):
    session = SkillsAgent(model=ShowsSystem(), personality=lambda: given).session()
    with pytest.raises(DeclarationError, match=f"the loader of personality= gave a {type(given).__name__}"):
        await session.answer("Hi")
    assert session.messages == []


@pytest.mark.parametrize("argument", ["model", "prompt", "personality"])
def test_an_unsound_loader_is_refused_at_once(argument):
    with pytest.raises(DeclarationError, match="a loader needs `question`"):
        SkillsAgent(**{"model": ShowsSystem(), argument: lambda question: ""})
    twin = Implicit[str](org.name)
    with pytest.raises(DeclarationError, match="two different implicits"):
        SkillsAgent(scopes=[org.bind("acme")], **{"model": ShowsSystem(), argument: twin})


async def test_a_failing_loader_shows_no_secret():
    def model(secret=IgnoreDepends(key)):
        raise UnboundError(f"no plan for {secret}")

    with pytest.raises(UnboundError, match=r"no plan for \[hidden\]"):
        await SkillsAgent(model=model).session(scopes=ANN).answer("Hi")
