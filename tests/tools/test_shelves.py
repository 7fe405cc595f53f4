import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, SkillSet, Toolbox, lifetime, view_action
from skills_di.agent.state import rows
from skills_di.authoring import Shelf
from skills_di.errors import DeclarationError, UnboundError, UsageError
from skills_di.testing import ScriptedModel, call

tenant = Implicit[str]("test_shelf_tenant", identity=True)
STORED_V1 = ("skills_di.revealed.1", [["reports", "stock", 2], ["reports", "sales", 1]])


def sales() -> int:
    return 1


def stock() -> int:
    return 2


class Reports(SkillSet):
    def __init__(self, **options):
        self.shelf = Shelf("reports", [sales, stock], **options)

    def extra_tools(self):
        return [self.shelf]

    @view_action(parallel=False)
    def show(self, names: list[str]) -> list[str]:
        self.shelf.reveal(names)
        return self.shelf.revealed()


async def test_names_are_kept_with_the_latest_first_and_tools_keep_their_place():
    view = Toolbox(skills=[Reports]).scoped()
    assert (await view.call("show", {"names": ["stock", "no tool"]})).value == ["stock", "no tool"]
    assert (await view.call("show", {"names": ["sales", "stock"]})).value == ["sales", "stock", "no tool"]
    assert [each["function"]["name"] for each in await view.offered()] == ["show", "stock", "sales"]
    many = [str(number) for number in range(200)]
    assert (await view.call("show", {"names": many})).value == many[:128]


async def test_the_first_stored_format_is_written_and_read(monkeypatch):
    written, row = [], rows.implicit
    # Whatever is revealed, the kept value is stored in its place.
    monkeypatch.setattr(rows, "implicit", lambda *given: written.append(given) or row(*STORED_V1))
    model = ScriptedModel(call("show", names=["sales"]), "a", "b")
    writer = SkillsAgent(model=model, skills=[Reports])
    await writer.session("s").answer("Hi")
    assert written == [(STORED_V1[0], [["reports", "sales", 1]])]
    await SkillsAgent(model=model, skills=[Reports], store=writer.store).session("s").answer("Hi")
    assert [tool.name for tool in model.requests[2].tools] == ["show", "stock", "sales"]


async def test_instructions_come_from_the_scope_before_each_request():
    def instructions(who: str = IgnoreDepends(tenant)):
        return [f"For {who}.", *skill.shelf.revealed()]

    skill, model = Reports(instructions=instructions, preview="Reports."), ScriptedModel(call("show", names=["x"]), "a")
    agent = SkillsAgent(model=model, skills=[skill])
    with pytest.raises(UnboundError, match="test_shelf_tenant"):
        await agent.answer("Hi")
    await agent.session(scopes=[tenant.bind("ann")]).answer("Hi")
    assert [request.system for request in model.requests] == ["For ann.", "For ann.\n\nx"]
    assert agent.toolbox.instructions == "Reports."


async def test_a_loader_that_a_scoped_skill_holds_closes_with_that_skill():
    events = []

    class Inner(SkillSet):
        async def setup(self):
            events.append("up")

        async def teardown(self):
            events.append("down")

        def extra_tools(self):
            return [sales]

    @lifetime("agent")
    def inner():
        return Inner()

    class Outer(SkillSet):
        def extra_tools(self):
            return [IgnoreDepends(inner)]

    async with Toolbox(skills=[IgnoreDepends(lambda: Outer.prefixed("a"))]) as toolbox:
        assert (await toolbox.call("a_sales")).value == 1
        assert events == ["up", "down"]


async def test_misuse_is_explained():
    skill = Reports(instructions=lambda: 3)
    with pytest.raises(UsageError, match="only a tool can reveal"):
        skill.show(["sales"])
    with pytest.raises(UsageError, match="only by the tools of the skill"):
        await skill.shelf.tools()
    with pytest.raises(UsageError, match="a list of names"):
        skill.shelf.reveal("sales")
    with pytest.raises(DeclarationError, match="must be a string or a list"):
        await Toolbox(skills=[skill]).offered()
    with pytest.raises(DeclarationError, match="Return it from extra_tools"):
        Toolbox(skills=[skill.shelf])
    with pytest.raises(DeclarationError, match="takes a loader"):
        Shelf("a", instructions="Be brief.")
