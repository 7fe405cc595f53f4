"""`Offer`: the tools and instructions of one scope. Everything lists and finds tools through one."""

import difflib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from skills_di.errors import ToolError
from skills_di.injection.implicit import Implicit, implicits_set_by
from skills_di.injection.plans.uses import Requirements, Use
from skills_di.injection.state import Scope, remember
from skills_di.messages import ToolDefinition
from skills_di.records import ToolVersion
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.conditions import Condition
from skills_di.tools.options import LEGAL_NAME

Ask = Callable[[Condition], Awaitable[bool]]
"""Says whether a condition holds for the scope in question."""


class Guidance(NamedTuple):
    """One skill's instructions, and the names of the tools that they are about."""

    text: str
    tools: tuple[str, ...]


class Offer:
    """It never changes, so whatever follows from it can be cached. Adding a tool makes a new one.

    At first it holds every tool that a scope may get. `narrowed` asks their conditions, and leaves the rest out.

    Args:
        read_only: List only the tools that run in read-only mode. `find` gives the rest too, for the door to refuse.
        hooks: Injected functions that run whichever tools are offered, such as a policy.
        varies: Another scope may have tools that this one lacks.
        met: The conditions that are known to hold.
    """

    def __init__(
        self,
        tools: Mapping[str, Blueprint],
        guidance: Sequence[Guidance] = (),
        *,
        read_only: bool = False,
        hooks: tuple[Use, ...] = (),
        varies: bool = False,
        met: frozenset[Condition] = frozenset(),
    ) -> None:
        self.tools = {name: tool for name, tool in tools.items() if tool.runs_read_only or not read_only}
        self.hooks = hooks
        self.varies = varies
        self._all = tools
        self._guidance = guidance
        self._read_only = read_only
        self._met = met
        self._narrowed: dict[frozenset[Condition], Offer] = {}

    @cached_property
    def instructions(self) -> str:
        return "\n\n".join(dict.fromkeys(part.text for part in self._guidance))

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

    @cached_property
    def agents(self) -> list[Any]:
        """The runtime of each agent behind a tool that is known to be offered."""
        return [each.agent for each in self._reachable() if each.agent is not None]

    @cached_property
    def settable(self) -> frozenset[Implicit[Any]]:
        """The implicits that one of its tools can be seen to set."""
        tools = (each for tool in self.tools.values() for each in (tool, *tool.calls))
        return frozenset(found for tool in tools if tool.injector for found in implicits_set_by(tool.injector.function))

    @cached_property
    def _conditions(self) -> tuple[Condition, ...]:
        return tuple(dict.fromkeys(condition for tool in self._all.values() for condition in tool.conditions))

    @cached_property
    def has_conditions(self) -> bool:
        return bool(self._conditions)

    def with_tools(self, more: Mapping[str, Blueprint], guidance: Sequence[Guidance] = ()) -> "Offer":
        return self._with({**self._all, **more}, (*self._guidance, *guidance), self._met) if more or guidance else self

    def _with(self, tools: Mapping[str, Blueprint], guidance: Sequence[Guidance], met: frozenset[Condition]) -> "Offer":
        varies = self.varies or len(tools) < len(self._all)
        return Offer(tools, guidance, read_only=self._read_only, hooks=self.hooks, varies=varies, met=met)

    async def narrowed(self, ask: Ask) -> "Offer":
        """Without the tools whose `when` does not hold now, and the instructions of skills that have none left."""
        if not self._conditions:
            return self
        met = frozenset([each for each in self._conditions if await ask(each)])
        if (offer := self._narrowed.get(met)) is None:
            tools = {name: tool for name, tool in self._all.items() if tool.is_offered(met)}
            listed = tools.keys() & self.tools.keys()
            guidance = [
                part for part in self._guidance if listed.intersection(part.tools) or tools.keys() >= set(part.tools)
            ]
            remember(self._narrowed, met, offer := self._with(tools, guidance, met))
        return offer

    def get(self, name: str) -> Blueprint | None:
        """The tool with this name: the one on the wire or, if that had to be made legal, the one that was declared."""
        if (tool := self._all.get(name)) is None and not LEGAL_NAME.fullmatch(name):
            return next((tool for tool in self._all.values() if tool.options.name == name), None)
        return tool

    async def find(self, name: str, ask: Ask) -> Blueprint:
        """`get`, if the tool's `when` holds now. Otherwise it raises `ToolError`, with the nearest offered names."""
        if (tool := self.get(name)) is not None:
            condition = tool.options.condition
            if condition is None or await ask(condition):
                return tool
        others = [key for key, other in (await self.narrowed(ask)).tools.items() if other is not tool]
        raise unknown_tool(name, others)

    def check(self, scope: Scope) -> None:
        """Raise if a hook, a condition, or a tool that is known to be offered needs what cannot be supplied."""
        self._requirements.check(scope)

    def check_call(self, tool: Blueprint, policy: Use | None, scope: Scope) -> None:
        """`check`, for what one call of one of its tools runs."""
        uses = [use for each in tool.reachable(self._met) for use in each.own_uses]
        Requirements(uses if policy is None else [policy, *uses]).check(scope)

    @cached_property
    def _requirements(self) -> Requirements:
        conditions = {condition: None for tool in self.tools.values() for condition in tool.conditions}
        tools = (use for tool in self._reachable() for use in tool.own_uses)
        return Requirements([*self.hooks, *(condition.setting.use for condition in conditions), *tools])

    def _reachable(self) -> Iterator[Blueprint]:
        for tool in self.tools.values():
            yield from tool.reachable(self._met)


def unknown_tool(name: str, offered: Iterable[str]) -> ToolError:
    nearest = difflib.get_close_matches(name[:100], offered, n=5, cutoff=0)
    hint = f"The nearest names are: {', '.join(nearest)}." if nearest else "No tools are available."
    return ToolError(f"There is no tool named `{name[:100]}`. {hint}")
