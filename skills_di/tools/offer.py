"""`Offer`: the tools and instructions of one scope. Everything lists and finds tools through one."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from skills_di.errors import ToolError
from skills_di.injection.implicit import Implicit, implicits_set_by
from skills_di.injection.plans.uses import Requirements, Use
from skills_di.injection.settings import Setting
from skills_di.injection.state import Scope, remember
from skills_di.messages import Message, ToolDefinition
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


class MountedShelf(NamedTuple):
    """A `Shelf`, as one skill of an offer has it."""

    name: str
    prefix: str
    skill_tools: tuple[str, ...]
    """The names of that skill's own tools."""
    instructions: Setting | None
    preview: str

    @property
    def key(self) -> str:
        """What sessions know it by."""
        return self.prefix + self.name


class Stock(NamedTuple):
    """The tools that were declared on one shelf, or that one loader gave it. Many offers may share them."""

    key: str
    offer: "Offer"


class Offer:
    """It never changes, so whatever follows from it can be cached. Adding a tool makes a new one.

    At first it holds every tool that a scope may get. `narrowed` asks their conditions, and leaves the rest out.

    Args:
        read_only: List only the tools that run in read-only mode. `find` gives the rest too, for the door to refuse.
        hooks: Injected functions that run whichever tools are offered, such as a policy.
        varies: Another scope may have tools that this one lacks.
        met: The conditions that are known to hold.
        stocks: Tools that are found and checked like the others, but not listed until `showing` names them.
        shelved: The names of the tools that are listed only because this is a `whole` offer.
        texts: What the shelves' loaders of instructions gave. None if they have not run.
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
        shelves: tuple[MountedShelf, ...] = (),
        stocks: tuple[Stock, ...] = (),
        shelved: frozenset[str] = frozenset(),
        texts: tuple[str, ...] | None = None,
    ) -> None:
        self.tools = {name: tool for name, tool in tools.items() if tool.runs_read_only} if read_only else tools
        self.read_only = read_only
        self.hooks = hooks
        self.varies = varies
        self.shelves = shelves
        self.stocks = stocks
        self.shelved = shelved
        self.faces: tuple[Any, ...] | None = None
        """For a shelf: the `Tool` of each of its tools, once they have been asked for."""
        self._all = tools
        self._guidance = guidance
        self._met = met
        self._texts = texts
        self._narrowed: dict[frozenset[Condition], Offer] = {}
        self._showing: dict[tuple[str, ...], Offer] = {}
        self._with_texts: dict[tuple[str, ...], Offer] = {}

    @cached_property
    def instructions(self) -> str:
        return self._joined([shelf.preview for shelf in self.shelves] if self._texts is None else self._texts)

    def instructions_beside(self, messages: Sequence[Message]) -> str:
        """`instructions`, without a shelf's texts that these messages already have as results of tools."""
        if not self._texts:
            return self.instructions
        results = [message.get("content") for message in messages if message["role"] == "tool"]
        return self._joined(text for text in self._texts if text not in results)

    def _joined(self, texts: Iterable[str]) -> str:
        return "\n\n".join(dict.fromkeys(filter(None, (*(part.text for part in self._guidance), *texts))))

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
        own = [each.agent for each in self._reachable() if each.agent is not None]
        return own + [agent for stock in self.stocks for agent in stock.offer.agents]

    @cached_property
    def settable(self) -> frozenset[Implicit[Any]]:
        """The implicits that one of its tools can be seen to set."""
        tools = (each for tool in self.tools.values() for each in (tool, *tool.calls))
        own = frozenset(found for tool in tools if tool.injector for found in implicits_set_by(tool.injector.function))
        return own.union(*(stock.offer.settable for stock in self.stocks))

    @cached_property
    def specimens(self) -> list[Blueprint]:
        """One of its tools for each combination of implicits and provider that they have."""
        return list({(t.implicits, t.injector and t.injector.provider): t for t in self._all.values()}.values())

    @cached_property
    def _conditions(self) -> tuple[Condition, ...]:
        return tuple(dict.fromkeys(condition for tool in self._all.values() for condition in tool.conditions))

    @cached_property
    def has_conditions(self) -> bool:
        return bool(self._conditions)

    def with_tools(self, more: Mapping[str, Blueprint], guidance: Sequence[Guidance] = ()) -> "Offer":
        return self._with({**self._all, **more}, (*self._guidance, *guidance)) if more or guidance else self

    def with_shelves(self, shelves: tuple[MountedShelf, ...]) -> "Offer":
        return self._with(self._all, self._guidance, shelves=self.shelves + shelves) if shelves else self

    def with_stock(self, stock: Stock, *, lasting: bool) -> "Offer":
        """If the stock is `lasting`, so is the result: the next turn then has nothing to check or list afresh."""
        joined = stock.offer._joined_to if lasting else {}  # noqa: SLF001
        if (offer := joined.get(self)) is None or offer.stocks[-1] != stock:
            offer = joined[self] = self._with(self._all, self._guidance, stocks=(*self.stocks, stock))
        return offer

    @cached_property
    def _joined_to(self) -> MutableMapping["Offer", "Offer"]:
        return WeakKeyDictionary()

    def with_texts(self, texts: tuple[str, ...]) -> "Offer":
        if not any(shelf.instructions or shelf.preview for shelf in self.shelves):
            return self
        if (offer := self._with_texts.get(texts)) is None:
            remember(self._with_texts, texts, offer := self._with(self._all, self._guidance, texts=texts))
        return offer

    def _with(self, tools: Mapping[str, Blueprint], guidance: Sequence[Guidance], **changes: Any) -> "Offer":
        varies = self.varies or len(tools) < len(self._all)
        shelving = {"shelves": self.shelves, "stocks": self.stocks, "shelved": self.shelved, "texts": self._texts}
        changes = {"met": self._met, **shelving, **changes}
        return Offer(tools, guidance, read_only=self.read_only, hooks=self.hooks, varies=varies, **changes)

    def showing(self, names: tuple[str, ...]) -> "Offer":
        """With these shelved tools listed after the others, and with their skills' instructions."""
        if not self.stocks:
            return self
        if (offer := self._showing.get(names)) is None:
            tools = {name: tool for name in names if (tool := self.get(name)) is not None}
            parts = [part for stock in self.stocks for part in stock.offer.guidance_for(names)]
            remember(self._showing, names, offer := self._with({**self._all, **tools}, (*self._guidance, *parts)))
        return offer

    def guidance_for(self, names: Iterable[str]) -> list[Guidance]:
        """That of the skills which have these tools, and of those which have no tools."""
        return [self._guidance_by_tool[name] for name in names if name in self._guidance_by_tool] + self._general

    @cached_property
    def _guidance_by_tool(self) -> dict[str, Guidance]:
        return {name: part for part in self._guidance for name in part.tools}

    @cached_property
    def _general(self) -> list[Guidance]:
        return [part for part in self._guidance if not part.tools]

    @property
    def whole(self) -> "Offer":
        """With every shelved tool listed, whatever its `when`."""
        return self._whole if self.stocks else self

    @cached_property
    def _whole(self) -> "Offer":
        tools, guidance = dict(self._all), list(self._guidance)
        for stock in self.stocks:
            tools |= stock.offer._all  # noqa: SLF001
            guidance += stock.offer._guidance  # noqa: SLF001
        return self._with(tools, guidance, stocks=(), shelved=frozenset(tools.keys() - self._all.keys()))

    def holds(self, name: str) -> bool:
        """True if a tool has this name on the wire, listed or not."""
        return name in self._all or self.shelf_of(name) is not None

    def shelf_of(self, name: str) -> str | None:
        return next((stock.key for stock in self.stocks if stock.offer.holds(name)), None)

    def shared_names(self, other: "Offer") -> frozenset[str]:
        own = frozenset(self._all.keys() & other._all.keys())  # noqa: SLF001
        return own.union(*(stock.offer.shared_names(other) for stock in self.stocks))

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
            remember(self._narrowed, met, offer := self._with(tools, guidance, met=met))
        return offer

    def get(self, name: str) -> Blueprint | None:
        """The tool with this name: the one on the wire or, if that had to be made legal, the one that was declared."""
        if (tool := self._all.get(name)) is None and not LEGAL_NAME.fullmatch(name):
            tool = next((tool for tool in self._all.values() if tool.options.name == name), None)
        for stock in self.stocks:
            tool = tool or stock.offer.get(name)
        return tool

    async def find(self, name: str, ask: Ask) -> Blueprint:
        """`get`, if the tool's `when` holds now. Otherwise it raises `ToolError`, with the nearest offered names."""
        if (tool := self.get(name)) is not None:
            condition = tool.options.condition
            if condition is None or await ask(condition):
                return tool
        others = [*(await self.narrowed(ask)).tools]
        for stock in self.stocks:
            others += await stock.offer.resembling(name, ask)
        raise unknown_tool(name, [key for key in dict.fromkeys(others) if tool is None or key != tool.name])

    async def resembling(self, name: str, ask: Ask) -> list[str]:
        """The offered names that this one could be a slip for. Comparing it with thousands in full would be slow."""
        wanted = _letter_pairs(name[:100])
        tools = (await self.narrowed(ask)).tools
        shares = {key: len(wanted & pairs) / len(wanted | pairs) for key, pairs in self._pairs.items() if key in tools}
        return sorted((key for key in shares if shares[key] >= 0.5), key=shares.__getitem__, reverse=True)[:10]

    @cached_property
    def _pairs(self) -> dict[str, frozenset[tuple[str, str]]]:
        return {name: _letter_pairs(name) for name in self.tools}

    def check(self, scope: Scope) -> None:
        """Raise if a hook, a condition, or a tool that is known to be offered needs what cannot be supplied."""
        self._requirements.check(scope)
        for stock in self.stocks:
            stock.offer.check(scope)

    def check_call(self, tool: Blueprint, policy: Use | None, scope: Scope) -> None:
        """`check`, for what one call of one of its tools runs."""
        uses = [use for each in tool.reachable(self._met) for use in each.own_uses]
        Requirements(uses if policy is None else [policy, *uses]).check(scope)

    @cached_property
    def _requirements(self) -> Requirements:
        conditions = {condition: None for tool in self.tools.values() for condition in tool.conditions}
        tools = (use for tool in self._reachable() for use in tool.own_uses)
        loaders = (shelf.instructions.use for shelf in self.shelves if shelf.instructions is not None)
        return Requirements([*self.hooks, *loaders, *(condition.setting.use for condition in conditions), *tools])

    def _reachable(self) -> Iterator[Blueprint]:
        for tool in self.tools.values():
            yield from tool.reachable(self._met)


def _letter_pairs(name: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {name.lower()} "))


def unknown_tool(name: str, offered: Iterable[str]) -> ToolError:
    import difflib

    nearest = difflib.get_close_matches(name[:100], offered, n=5, cutoff=0)
    hint = f"The nearest names are: {', '.join(nearest)}." if nearest else "No tools are available."
    return ToolError(f"There is no tool named `{name[:100]}`. {hint}")
