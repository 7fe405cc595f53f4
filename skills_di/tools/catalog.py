"""The tools of one toolbox, by name."""

import difflib
from collections.abc import AsyncIterator, Callable, Iterable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from skills_di.errors import DeclarationError, ToolError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.lifetimes import Owner, lifetime
from skills_di.injection.plans.graph import Kept
from skills_di.injection.state import Defaults, Scope, Shape, Variable
from skills_di.messages import ToolDefinition
from skills_di.records import ToolVersion
from skills_di.tools.blueprint import Use
from skills_di.tools.options import LEGAL_NAME, Access
from skills_di.tools.skillset import Prefixed, Skill, SkillSet, instructions_of, tools_of
from skills_di.tools.tool import Tool, as_tool, renamed

Addable = Skill | Tool | Callable[..., Any]


class Offer:
    """The tools on offer at one moment. Adding a tool makes a new offer, so what is derived here can be cached."""

    def __init__(self, tools: dict[str, Tool], hooks: tuple[Use, ...]) -> None:
        self.tools = tools
        self.definitions: tuple[ToolDefinition, ...] = tuple(tool._blueprint.definition for tool in tools.values())
        self._hooks = hooks
        self._checked: WeakKeyDictionary[Shape, tuple[int, list[Kept]]] = WeakKeyDictionary()

    @cached_property
    def row(self) -> dict[str, Any]:
        """For the `tools` subject; one object for all sessions."""
        return {"tools": [{"name": name, "version": tool.version} for name, tool in self.tools.items()]}

    @cached_property
    def versions(self) -> list[ToolVersion]:
        return [ToolVersion(tool=n, version=t.version, definition=t._blueprint.content) for n, t in self.tools.items()]

    def check(self, scope: Scope) -> None:
        """Raise `UnboundError` if any hidden dependency of any tool cannot be supplied."""
        epoch, needed = self._checked.get(scope.shape, (-1, []))
        if epoch != Defaults._epoch:
            epoch = Defaults._epoch
            uses = [*self._hooks, *(use for tool in self.tools.values() for use in tool._blueprint.uses())]
            needed = list({(k.level, id(k.loader)): k for use in uses for k in use.requirements(scope)}.values())
            self._checked[scope.shape] = (epoch, needed)
        for kept in needed:
            getattr(scope, kept.level).recipe(kept)


class Catalog:
    def __init__(self, hooks: tuple[Use, ...] = ()) -> None:
        self.tools: dict[str, Tool] = {}
        self.instructions: list[str] = []
        self.implicits: dict[str, Variable] = {}
        """Those that tools and scopes are declared to use."""
        self.providers: list[Defaults] = []
        self._hooks = hooks
        self._owners: dict[str, str] = {}
        self._setups: list[Kept] = []
        self._offers: dict[bool, Offer] = {}
        for hook in hooks:
            self.implicits = self.with_implicits(hook.implicits())

    def add(self, item: Addable) -> None:
        """Add all of a skill's tools, or one tool. On an error nothing is added."""
        skill, prefix = (item.skill, f"{item.prefix}_") if isinstance(item, Prefixed) else (item, "")
        if isinstance(skill, type) and issubclass(skill, SkillSet):
            skill = _instantiate(skill)
        if not isinstance(skill, SkillSet):
            if isinstance(skill, type):
                raise DeclarationError(f"`{skill.__name__}` is not a SkillSet. Make it a subclass of one.")
            tool = as_tool(skill)
            self._register([tool], f"`{tool._blueprint.declared_in or tool.name}`")
            return
        names = self._add_tools(skill, prefix, set())
        if (text := instructions_of(skill)) and text not in self.instructions:
            self.instructions.append(text)
        if type(skill).setup is not SkillSet.setup or type(skill).teardown is not SkillSet.teardown:
            self._setups.append(Kept("agent", self._lifecycle(skill, prefix, names), (), ()))

    def _add_tools(self, skill: SkillSet, prefix: str, known: set[str]) -> set[str]:
        tools = [renamed(tool, prefix + tool.name) if prefix else tool for tool in tools_of(skill)]
        self._register(tools, f"skill `{type(skill).__name__}`", replacing=known)
        return {tool.name for tool in tools}

    def _register(self, tools: list[Tool], owner: str, replacing: Iterable[str] = ()) -> None:
        catalog = {name: tool for name, tool in self.tools.items() if name not in replacing}
        for tool in tools:
            if tool.name in catalog:
                raise DeclarationError(
                    f"two tools are named `{tool.name}`: one from {self._owners.get(tool.name, owner)} and one from "
                    f'{owner}. Rename one with name=, or a skill\'s with skill.prefixed("x").'
                )
            catalog[tool.name] = tool
        self.implicits = self.with_implicits(implicit for tool in tools for implicit in tool._blueprint.implicits)
        for tool in tools:
            self._owners[tool.name] = owner
            injector = tool._blueprint.injector
            if injector is not None and injector.provider is not None and injector.provider not in self.providers:
                self.providers.append(injector.provider)
        self.tools, self._offers = catalog, {}

    def with_implicits(self, more: Iterable[object]) -> dict[str, Variable]:
        """The known implicits and these. Stores and owners know an implicit by name, so two may not share one."""
        known = self.implicits
        for implicit in more:
            if isinstance(implicit, Variable) and known.get(implicit.name) is not implicit:
                if implicit.name in known:
                    raise DeclarationError(
                        f"two different implicits are named `{implicit.name}`. Share one object, or rename one."
                    )
                known = known | {implicit.name: implicit}
        return known

    def note_default_secrets(self, scope: Scope) -> None:
        for implicit in self.implicits.values():
            if implicit.secret and implicit._default is not EMPTY:
                scope.note_secret(implicit._default)

    def _lifecycle(self, skill: SkillSet, prefix: str, names: set[str]) -> Callable[..., Any]:
        """Set-up is a value that the agent keeps: made once under concurrency, and undone when the agent closes."""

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

    async def set_up(self, owner: Owner) -> None:
        for kept in self._setups:
            await owner.get_async(kept)

    def offer(self, read_only: bool) -> Offer:
        if (offer := self._offers.get(read_only)) is None:
            tools = {name: tool for name, tool in self.tools.items() if not read_only or runs_read_only(tool)}
            offer = self._offers[read_only] = Offer(tools, self._hooks)
        return offer

    def find(self, name: str, read_only: bool) -> Tool:
        """The tool of that name, on the wire or as declared. Raises `ToolError` with the nearest names on offer."""
        tool = self.tools.get(name)
        if tool is None and not LEGAL_NAME.fullmatch(name):
            tool = next((tool for tool in self.tools.values() if tool._blueprint.options.name == name), None)
        if tool is not None:
            return tool
        name = name[:100]
        nearest = difflib.get_close_matches(name, self.offer(read_only).tools, n=5, cutoff=0)
        hint = f"The nearest names are: {', '.join(nearest)}." if nearest else "No tools are available."
        raise ToolError(f"There is no tool named `{name}`. {hint}")


def runs_read_only(tool: Tool) -> bool:
    return tool._blueprint.options.access in (Access.VIEW, Access.DELEGATE)


def _instantiate(skill: type[SkillSet]) -> SkillSet:
    try:
        return skill()
    except (TypeError, ValueError) as error:
        raise DeclarationError(
            f"`{skill.__name__}()` failed: {error}. If it needs arguments, pass an instance: [{skill.__name__}(...)]."
        ) from error
