"""`Catalog`: the skills and tools that a toolbox was given, from which it makes its offers."""

from collections.abc import AsyncIterator, Callable, Collection
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.lifetimes import lifetime
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.offer import Offer
from skills_di.tools.skillset import Prefixed, Skill, SkillSet, instructions_of, tools_of
from skills_di.tools.tool import Tool, as_tool, blueprint_of

Addable = Skill | Tool | Callable[..., Any]


class Catalog:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.tools: dict[str, Tool] = {}
        self.setups: list[Kept] = []
        """Each skill's `setup` is a value that the agent keeps: made once, and undone when the agent closes."""
        self._instructions: list[str] = []
        self._sources: dict[str, str] = {}
        """Where each tool came from, for errors."""
        self._offers: dict[bool, Offer] = {}

    def add(self, item: Addable) -> None:
        """Add all of a skill's tools, or one tool. On an error nothing is added."""
        skill, prefix = (item.skill, f"{item.prefix}_") if isinstance(item, Prefixed) else (item, "")
        if isinstance(skill, type):
            skill = _instantiate(skill)
        if not isinstance(skill, SkillSet):
            tool = as_tool(skill)
            self._register([tool], f"`{blueprint_of(tool).declared_in or tool.name}`")
            return
        names = self._add_tools(skill, prefix, ())
        if (text := instructions_of(skill)) and text not in self._instructions:
            self._instructions.append(text)
            self._offers = {}
        if type(skill).setup is not SkillSet.setup or type(skill).teardown is not SkillSet.teardown:
            self.setups.append(Kept("agent", self._lifecycle(skill, prefix, names)))

    def _add_tools(self, skill: SkillSet, prefix: str, replacing: Collection[str]) -> list[str]:
        tools = [Tool(blueprint_of(tool).renamed(prefix + tool.name)) if prefix else tool for tool in tools_of(skill)]
        self._register(tools, f"skill `{type(skill).__name__}`", replacing)
        return [tool.name for tool in tools]

    def _register(self, added: list[Tool], source: str, replacing: Collection[str] = ()) -> None:
        tools = {name: tool for name, tool in self.tools.items() if name not in replacing}
        for tool in added:
            if tool.name in tools:
                raise DeclarationError(
                    f"two tools are named `{tool.name}`: one from {self._sources.get(tool.name, source)} and one from "
                    f'{source}. Rename one with name=, or a skill\'s with skill.prefixed("x").'
                )
            tools[tool.name] = tool
        self.runtime.declare(implicit for tool in added for implicit in blueprint_of(tool).implicits)
        for blueprint in map(blueprint_of, added):
            self._sources[blueprint.name] = source
            provider = blueprint.injector and blueprint.injector.provider
            if provider and provider not in self.runtime.providers:
                self.runtime.providers.append(provider)
        self.tools, self._offers = tools, {}

    def _lifecycle(self, skill: SkillSet, prefix: str, names: list[str]) -> Callable[..., Any]:
        async def set_up() -> None:
            nonlocal names
            await skill.setup()
            try:
                names = self._add_tools(skill, prefix, names)
            except BaseException:
                await skill.teardown()
                raise

        async def set_up_and_tear_down() -> AsyncIterator[None]:
            await set_up()
            yield
            await skill.teardown()

        return lifetime("agent")(set_up if type(skill).teardown is SkillSet.teardown else set_up_and_tear_down)

    async def set_up(self) -> None:
        keeper = self.runtime.keeper
        try:
            for kept in self.setups:
                await keeper.get_async(kept, Run(), keeper.scope)
        except Exception as error:
            keeper.secrets.keep_out_of(error)
            raise

    def declared(self, *, read_only: bool = False) -> Offer:
        """The tools that are known now, with no skill set up for the purpose."""
        read_only = read_only or self.runtime.read_only
        if (offer := self._offers.get(read_only)) is None:
            tools = {name: blueprint_of(tool) for name, tool in self.tools.items()}
            hooks = (self.runtime.policy,) if self.runtime.policy else ()
            offer = Offer(tools, "\n\n".join(self._instructions), read_only=read_only, hooks=hooks)
            self._offers[read_only] = offer
        return offer

    async def offer(self, frame: Frame) -> Offer:
        """What this frame is offered, once the skills are set up."""
        if self.setups:
            await self.set_up()
        return self.declared(read_only=frame.read_only)


def _instantiate(skill: type) -> SkillSet:
    if not issubclass(skill, SkillSet):
        raise DeclarationError(f"`{skill.__name__}` is not a SkillSet. Make it a subclass of one.")
    try:
        return skill()
    except (TypeError, ValueError) as error:
        raise DeclarationError(
            f"`{skill.__name__}()` failed: {error}. If it needs arguments, pass an instance: [{skill.__name__}(...)]."
        ) from error
