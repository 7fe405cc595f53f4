"""A tool whose `when` does not hold does not exist. Every model here is scripted."""

import asyncio
import threading

import pytest

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    SkillSet,
    Tool,
    Toolbox,
    lifetime,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError, TemplateError
from skills_di.prompts import Snippets, Template
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call
from tests.tenants.desk import ANN, MAX, is_manager, key, last_message, offered_names, role, sent_names

ledger = Implicit[str]("ledger")
CODE = 'def revenue() -> int:\n    "Sum it."\n    return 7'


@view_action
def hours() -> str:
    return "9 to 5"


@view_action(when=is_manager)
def revenue() -> int:
    return 7


KINDS = {
    "function": lambda when: view_action(name="revenue", when=when)(lambda: 7),
    "schema": lambda when: Tool.from_schema({"name": "revenue", "parameters": {}}, lambda _: 7, when=when),
    "no handler": lambda when: Tool.from_schema({"name": "revenue", "parameters": {}}, when=when),
    "code": lambda when: Tool.from_code(CODE, when=when),
    "agent": lambda when: SkillsAgent(model=ScriptedModel()).as_tool(name="revenue", when=when),
    "snippets": lambda when: Snippets("revenue", {"year": "7"}, when=when),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_every_kind_of_tool(kind):
    box, without = Toolbox(tools=[KINDS[kind](is_manager), hours]), Toolbox(tools=[hours])
    assert await offered_names(box.scoped(MAX)) == list(box.tools) == ["revenue", "hours"]
    assert await box.scoped(MAX).offered() == box.schemas()
    assert await box.scoped(ANN).offered() == without.schemas()
    for name, arguments in (("revenue", {}), ("revenue", "not JSON"), ("revenu", {})):
        assert (await box.scoped(ANN).call(name, arguments)).content == (await without.call(name)).content


async def fails(secret=IgnoreDepends(key)):
    raise RuntimeError(f"no plan for {secret}")


async def agrees():
    return True


@pytest.mark.parametrize("when", [False, lambda: None, fails, ledger, lambda: agrees(), lambda: is_manager])
async def test_anything_but_a_clear_yes_withholds_it(when, caplog):
    box = Toolbox(tools=[view_action(name="revenue", when=when)(lambda: 7)]).scoped(MAX)
    assert await box.offered() == []
    assert (await box.call("revenue")).content == "Error: There is no tool named `revenue`. No tools are available."
    assert "key-of" not in caplog.text
    assert ("no plan for [hidden]" in caplog.text) == (when is fails)


@pytest.mark.parametrize("when", ["manager", None, 1])
def test_a_when_that_is_no_loader(when):
    with pytest.raises(DeclarationError, match="`when` is True, False or a loader"):
        view_action(when=when)


def test_it_cannot_take_the_models_arguments():
    with pytest.raises(DeclarationError, match="a loader needs `amount`"):
        Toolbox(tools=[tool_method(name="pay", when=lambda amount: amount < 5)(lambda amount: amount)])


async def test_a_shared_condition_is_asked_once_and_can_be_overridden():
    asked = []

    def paid():
        asked.append(1)
        return False

    box = Toolbox(tools=[view_action(name=f"t{n}", when=paid)(lambda: 1) for n in range(3)])
    assert (await box.offered(), asked) == ([], [1])
    assert await offered_names(box.scoped({paid: agrees})) == ["t0", "t1", "t2"]


async def test_it_is_asked_before_each_request_and_at_the_call():
    @tool_method
    def become(rank: str):
        role.set(rank)

    model = ScriptedModel(call("become", rank="manager"), [call("become", rank="clerk"), call("revenue")], last_message)
    session = SkillsAgent(model=model, tools=[revenue, become]).session(scopes=ANN)
    assert await session.answer("Hi") == "Error: There is no tool named `revenue`. The nearest names are: become."
    assert list(map(sent_names, model.requests)) == [["become"], ["revenue", "become"], ["become"]]


async def test_an_approved_call_does_not_run_once_the_tool_is_withheld():
    paid, store = [], MemoryStore()
    pay = tool_method(name="pay", when=is_manager, approval=True)(lambda: paid.append(1))
    first = SkillsAgent(model=ScriptedModel(call("pay")), tools=[pay], store=store)
    with pytest.raises(ApprovalRequired) as pause:
        await first.session("s", scopes=MAX).answer("Pay")
    second = SkillsAgent(model=ScriptedModel(last_message), tools=[pay], store=store, log=True)
    demoted = second.session("s", scopes=[MAX, role.bind("clerk")])
    await demoted.approve(pause.value.pending[0].id)
    assert "There is no tool named `pay`" in await demoted.resume()
    assert paid == []
    assert [entry.tool for entry in store.logs()] == ["pay"]


async def test_it_is_asked_again_after_an_approver():
    allowed = [True]
    pay = tool_method(name="pay", when=lambda: bool(allowed), approval=True)(lambda: "paid")
    result = await Toolbox(tools=[pay], approver=lambda _: allowed.pop()).call("pay")
    assert result.content.startswith("Error: There is no tool named `pay`")


async def test_read_only_mode_does_not_reveal_it():
    box = Toolbox(tools=[tool_method(name="pay", when=is_manager)(lambda: 1)], read_only=True)
    assert "There is no tool named" in (await box.scoped(ANN).call("pay")).content
    assert "only reading is allowed" in (await box.scoped(MAX).call("pay")).content


async def test_a_skill_with_no_tool_left_adds_no_instructions():
    class Finance(SkillSet):
        """Mind the budget."""

        @view_action(when=is_manager)
        def revenue(self): ...

    class Desk(SkillSet):
        """Be brief."""

        @view_action(when=is_manager)
        def staff(self): ...

        @view_action
        def hours(self): ...

    class Manners(SkillSet):
        """Be kind."""

    agent = SkillsAgent(model=lambda: ScriptedModel(lambda request: request.system), skills=[Finance, Desk, Manners])
    assert await agent.session(scopes=ANN).answer("Hi") == "Be brief.\n\nBe kind."
    assert await agent.session(scopes=MAX).answer("Hi") == "Mind the budget.\n\nBe brief.\n\nBe kind."


@pytest.mark.parametrize("own", [False, True])
async def test_a_template_can_ask_whether_it_has_the_tool(own):
    def agent(source):
        template = Template(source, tools=[revenue] if own else [])
        model = lambda: ScriptedModel(lambda request: request.system)  # noqa: E731
        return SkillsAgent(model=model, prompt=template, tools=[] if own else [revenue])

    careful = agent("Sales{% if revenue is defined %}: {{ revenue() }}{% endif %}")
    assert [await careful.session(scopes=who).answer("Hi") for who in (MAX, ANN)] == ["Sales: 7", "Sales"]
    with pytest.raises(TemplateError, match="no view action"):
        await agent("{{ revenue() }}").session(scopes=ANN).answer("Hi")


async def test_code_cannot_call_it():
    box = Toolbox(
        tools=[Tool.from_code('def twice() -> int:\n    "Twice."\n    return 2 * revenue()', tools=[revenue])]
    )
    assert (await box.scoped(MAX).call("twice")).content == "14"
    assert "There is no tool named `revenue`" in (await box.scoped(ANN).call("twice")).content


@pytest.mark.parametrize("kind", ["async", "generator", "blocking", "kept", "overridden"])
async def test_one_that_hangs_is_false(kind, monkeypatch, caplog):
    monkeypatch.setattr("skills_di.tools.conditions.CONDITION_SECONDS", 0.05)
    released = threading.Event()

    async def hangs():
        await asyncio.Event().wait()

    async def never_yields():
        yield await hangs()

    when = {
        "async": hangs,
        "generator": never_yields,
        "blocking": IgnoreDepends(lambda: released.wait(30), blocking=True),
        "kept": lifetime("session")(never_yields) if kind == "kept" else None,
        "overridden": is_manager,
    }[kind]
    model = ScriptedModel(call("revenue"), lambda request: request.messages[-1]["content"])
    tools = [view_action(name="revenue", when=when)(lambda: 7), hours]
    async with asyncio.timeout(10), SkillsAgent(model=model, tools=tools, scopes={is_manager: hangs}) as agent:
        assert "no tool named `revenue`" in await agent.session().answer("Hi.")
        released.set()
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
    assert [tool.name for tool in model.requests[0].tools] == ["hours"]
    assert "did not end within 0.05 seconds" in caplog.text
