"""`require=`, and the check before a turn's first request. Every model here is scripted."""

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Tool, Toolbox, scope, tool_method, view_action
from skills_di.errors import DeclarationError, UnboundError
from skills_di.testing import ScriptedModel, call
from tests.tenants.desk import ANN, MAX, is_manager, key, last_message, org, role, user

ledger = Implicit[str]("ledger")


def needs_ledger(name: str = IgnoreDepends(ledger)):
    return None


def callee(**options):
    return SkillsAgent(**{"model": ScriptedModel(), "name": "callee", **options}).as_tool()


report = view_action(name="report")(needs_ledger)
NEEDS = {
    "model": lambda: {"model": lambda _=IgnoreDepends(ledger): ScriptedModel("Hello.")},
    "prompt": lambda: {"prompt": ledger},
    "personality": lambda: {"personality": ledger},
    "when": lambda: {"tools": [view_action(name="t", when=needs_ledger)(lambda: 1)]},
    "offered tool": lambda: {"tools": [view_action(name="t", when=is_manager)(needs_ledger)]},
    "loader of skills": lambda: {"skills": [IgnoreDepends(needs_ledger)]},
    "scoped tool": lambda: {"skills": [IgnoreDepends(lambda: report)]},
    "callee's tool": lambda: {"tools": [callee(tools=[report])]},
    "callee's callee": lambda: {"tools": [callee(tools=[callee(prompt=ledger)])]},
    "callee's requirement": lambda: {"tools": [callee(require=[ledger])]},
    "code's callee": lambda: {
        "tools": [Tool.from_code('def f() -> int:\n    "F."\n    return 1', tools=[callee(tools=[report])])]
    },
}


@pytest.mark.parametrize("what", NEEDS)
async def test_what_is_unbound_is_raised_before_anything_is_kept(what):
    session = SkillsAgent(**{"model": ScriptedModel("Hello."), **NEEDS[what]()}).session(scopes=MAX)
    with pytest.raises(UnboundError, match="`ledger`, which is not bound"):
        await session.answer("Hi")
    assert session.messages == []
    with scope([ledger.bind("main")]):
        assert await session.answer("Hi") == "Hello."


@pytest.mark.parametrize(
    "tool",
    [
        view_action(name="t", when=is_manager)(needs_ledger),
        callee(tools=[report], scopes=[ledger.bind("its own")]),
        callee(tools=[tool_method(name="t")(needs_ledger)], read_only=True),
        SkillsAgent(model=ScriptedModel(), tools=[report]).as_tool(when=is_manager),
        Tool.from_code(
            'def f() -> int:\n    "F."\n    return 1', tools=[view_action(name="t", when=is_manager)(needs_ledger)]
        ),
    ],
)
async def test_what_will_not_be_needed_is_not_checked(tool):
    assert await SkillsAgent(model=ScriptedModel("Hello."), tools=[tool]).session(scopes=ANN).answer("Hi") == "Hello."


async def test_a_callee_may_need_what_an_earlier_call_sets():
    def open_ledger():
        ledger.set("main")

    @tool_method
    def login():
        open_ledger()

    inner = callee(model=lambda name=IgnoreDepends(ledger): ScriptedModel(name))
    model = ScriptedModel(call("login"), call("callee", question="Which?"), last_message)
    assert await SkillsAgent(model=model, tools=[login, inner]).answer("Hi") == "main"
    with pytest.raises(UnboundError, match="`desk_org`, which is not bound"):
        await SkillsAgent(model=model, tools=[login, inner, callee(prompt=org, name="other")]).answer("Hi")


async def test_agents_that_call_each_other():
    one, other = SkillsAgent(model=ScriptedModel("Hello.")), SkillsAgent(model=ScriptedModel())
    one.add(other.as_tool(name="other"))
    other.add(one.as_tool(name="one"))
    assert await one.answer("Hi") == "Hello."


async def test_a_secret_that_only_a_callee_binds_is_hidden_in_what_the_user_pastes():
    session = SkillsAgent(model=ScriptedModel("Hello."), tools=[callee(scopes=[key.bind("sk-123456789")])]).session()
    await session.answer("Is it sk-123456789?")
    assert session.messages[0]["content"] == "Is it [hidden]?"


USES = {
    "answer": lambda agent: agent.answer("Hi"),
    "resume": lambda agent: agent.session("s").resume(),
    "pending": lambda agent: agent.session("s").pending(),
    "approve": lambda agent: agent.session("s").approve("c"),
    "read": lambda agent: agent.session("s").read("messages"),
    "attach": lambda agent: agent.session("s").attach("t", [{"a": 1}]),
    "delete": lambda agent: agent.session("s").delete(),
    "messages": lambda agent: agent.session("s").messages,
    "sessions": lambda agent: agent.sessions(),
    "call": lambda agent: agent.toolbox.call("unknown"),
    "offered": lambda agent: agent.toolbox.offered(),
}


@pytest.mark.parametrize("use", USES)
async def test_everything_needs_what_is_required(use):
    agent = SkillsAgent(model=ScriptedModel(call("t")), require=[org, user])
    with scope([org.bind("acme")]), pytest.raises(UnboundError, match="requires `desk_user`"):
        await USES[use](agent)


async def test_anyone_may_bind_it_but_a_default_does_not_count():
    box = Toolbox(require=[org, user, role], scopes=[org.bind("acme")]).scoped({user: lambda: "ann"})
    with pytest.raises(UnboundError, match="requires `desk_role`"):
        await box.offered()
    with scope([role.bind("clerk")]):
        assert await box.offered() == []


@pytest.mark.parametrize("require", [org, ["desk_org"], "desk_org", [is_manager]])
def test_only_implicits_can_be_required(require):
    with pytest.raises(DeclarationError, match="require= takes a list of implicits"):
        Toolbox(require=require)
