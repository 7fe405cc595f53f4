"""`Offer`: the tools and instructions of one scope. Everything lists and finds tools through one."""

import difflib
from collections.abc import Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from skills_di.errors import ToolError
from skills_di.injection.plans.graph import Kept
from skills_di.injection.plans.uses import Use
from skills_di.injection.state import Scope, Shape
from skills_di.messages import ToolDefinition
from skills_di.records import ToolVersion
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.options import LEGAL_NAME


class Offer:
    """It never changes, so whatever follows from it can be cached. Adding a tool makes a new one.

    Args:
        read_only: List only the tools that run in read-only mode. `find` gives the rest too, for the door to refuse.
        hooks: Injected functions that run for every call, such as a policy.
    """

    def __init__(
        self,
        tools: Mapping[str, Blueprint],
        instructions: str = "",
        *,
        read_only: bool = False,
        hooks: tuple[Use, ...] = (),
    ) -> None:
        self.tools = {name: tool for name, tool in tools.items() if tool.runs_read_only or not read_only}
        self.instructions = instructions
        self._all = tools
        self.hooks = hooks
        self._checked: WeakKeyDictionary[Shape, tuple[int, list[Kept]]] = WeakKeyDictionary()

    @cached_property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        return tuple(tool.definition for tool in self.tools.values())

    @cached_property
    def listing(self) -> list[dict[str, str]]:
        """Each tool's name and version, as a session records them."""
        return [{"name": name, "version": tool.version} for name, tool in self.tools.items()]

    @cached_property
    def versions(self) -> list[ToolVersion]:
        return [tool.version_record for tool in self.tools.values()]

    def with_tools(self, more: Mapping[str, Blueprint]) -> "Offer":
        return Offer({**self._all, **more}, self.instructions, hooks=self.hooks) if more else self

    def get(self, name: str) -> Blueprint | None:
        """The tool with this name: the one on the wire or, if that had to be made legal, the one that was declared."""
        if (tool := self._all.get(name)) is None and not LEGAL_NAME.fullmatch(name):
            return next((tool for tool in self._all.values() if tool.options.name == name), None)
        return tool

    def find(self, name: str) -> Blueprint:
        """`get`, but it raises `ToolError` with the nearest names."""
        if (tool := self.get(name)) is not None:
            return tool
        nearest = difflib.get_close_matches(name[:100], self.tools, n=5, cutoff=0)
        hint = f"The nearest names are: {', '.join(nearest)}." if nearest else "No tools are available."
        raise ToolError(f"There is no tool named `{name[:100]}`. {hint}")

    def check(self, scope: Scope) -> None:
        """Raise if any hidden dependency of any listed tool cannot be supplied. No loader runs."""
        epoch, needed = self._checked.get(scope.shape, (-1, []))
        if epoch != Shape.epoch:
            epoch = Shape.epoch
            uses = [*self.hooks, *(use for tool in self.tools.values() for use in tool.uses())]
            needed = list({(k.level, id(k.loader)): k for use in uses for k in use.requirements(scope)}.values())
            self._checked[scope.shape] = (epoch, needed)
        for kept in needed:
            getattr(scope, kept.level).check(kept, scope)
