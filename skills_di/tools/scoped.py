"""`ScopedTools`: the skills and tools that a loader gives to one scope."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Set
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import LIFETIME, name_of
from skills_di.injection.markers import IgnoreDepends
from skills_di.injection.plans.graph import Node, Source, same_value
from skills_di.injection.plans.injector import Plan
from skills_di.injection.settings import Setting
from skills_di.tools.bundles import Bundle, NestedLoader, Nesting, parts_of
from skills_di.tools.calling.frame import Frame, active
from skills_di.tools.gathering import Recent, gathered
from skills_di.tools.offer import Offer
from skills_di.tools.setups import Setup, Setups
from skills_di.tools.skillset import Prefixed, SkillSet
from skills_di.tools.tool import Tool, as_tool

_PLAIN = {Tool, FunctionType}
"""Items that are the same tool whenever they are given."""


@dataclass(slots=True, eq=False, repr=False)
class _Given:
    """One item of a loader's value."""

    bundle: Bundle
    setup: Setup | None = None
    latest: Bundle | None = None
    """What its skill had when it was last set up, with no prefix."""

    async def ready(self, frame: Frame) -> Bundle:
        if self.setup is not None and (latest := await self.setup.ensure(frame)) is not self.latest:
            self.bundle, self.latest = self.bundle.with_tools_of(latest), latest
        return self.bundle


@dataclass(slots=True, eq=False, repr=False)
class _Value:
    """A loader's value, once it is read."""

    recent: Recent
    given: list[_Given] = field(default_factory=list)
    loaders: list["ScopedTools"] = field(default_factory=list)
    """Those that its skills hold."""


class ScopedTools:
    """The loader's value is read, and its skills are kept in use, by a second loader that has the same lifetime."""

    def __init__(self, marker: Dependant, nesting: Nesting, setups: Setups) -> None:
        self.name = name_of(marker.dependency)
        self.setting = Setting(marker, "skills", f"the loader of skills `{self.name}`")
        self._nesting = nesting
        self._setups = setups
        self._readers: dict[str | None, Setting] = {}
        self._recent = Recent()
        """For values with no lifetime. One that has a lifetime keeps its own, which ends with it."""

    async def add_to(self, offer: Offer, frame: Frame) -> Offer:
        """The offer with what the loader gives this frame. Its skills stay set up at least until the frame ends."""
        plan = self.setting.plan(frame.scope_now())
        if plan.needs_run:
            level = _lifetime(plan)
            reader = self._readers.get(level) or self._readers.setdefault(level, self._reader(level))
        elif (bundle := self._plain_tools(await frame.hold(self.setting), self._recent)) is not None:
            # There is nothing to close, so no task has to hold it.
            return gathered(offer, [bundle], self.name, self._recent)
        else:
            reader = self._reader_of_loaded
        value: _Value = await frame.hold(reader)
        offer = gathered(offer, [await given.ready(frame) for given in value.given], self.name, value.recent)
        for loader in value.loaders:
            offer = await loader.add_to(offer, frame)
        return offer

    @cached_property
    def _reader_of_loaded(self) -> Setting:
        """For a value that the frame has loaded already."""

        async def loaded() -> Any:
            now = active.get()
            assert now is not None
            return await now.frame.hold(self.setting)

        return self._reader(None, IgnoreDepends(loaded))

    def _reader(self, level: str | None, marker: Dependant | None = None) -> Setting:
        async def read(_: object, given: Any = marker or self.setting.marker) -> AsyncIterator[_Value]:
            value = _Value(self._recent if level is None else Recent())
            async with AsyncExitStack() as stack:
                for part in self._parts(given, value.recent):
                    if isinstance(part, Bundle):
                        value.given.append(await self._use(part, stack))
                    else:
                        value.loaders.append(loader := ScopedTools(*part, self._setups))
                        stack.push_async_callback(self._setups.agent.close_values_of, loader)
                yield value

        read.__qualname__ = self.name
        if level is not None:
            setattr(read, LIFETIME, level)
        # As a method, so that what it keeps can be closed when the skill that holds this loader is no longer in use.
        return Setting(MethodType(read, self), "skills", self.setting.use.injector.subject)

    def _parts(self, given: Any, recent: Recent) -> Iterable[Bundle | NestedLoader]:
        if (bundle := self._plain_tools(given, recent)) is not None:
            return [bundle]
        return (part for item in self._items(given) for part in parts_of(item, self._nesting))

    def _plain_tools(self, given: Any, recent: Recent) -> Bundle | None:
        """The value as one bundle, if it is None, or a list that has only functions and `Tool`s."""
        given = () if given is None else given
        if type(given) not in (list, tuple):
            return None
        bundle: Bundle | None = recent.find(given)
        if bundle is None and set(map(type, given)) <= _PLAIN:
            bundle = Bundle(tuple(map(as_tool, given)), self.name).at(self._nesting)
            if self._nesting.shelf is not None:
                recent.keep(given[:], len(given), bundle)
        return bundle

    async def _use(self, bundle: Bundle, stack: AsyncExitStack) -> _Given:
        if bundle.skill is None or id(bundle.skill) in self._setups.declared:
            return _Given(bundle)
        setup = await stack.enter_async_context(self._setups.using(bundle.skill))
        return _Given(bundle, setup if bundle.needs_setup else None)

    def _items(self, given: Any) -> Iterator[Any]:
        if isinstance(given, SkillSet | Prefixed | Tool) or callable(given):
            yield given
        elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set):
            for item in given:
                yield from self._items(item)
        elif given is not None:
            raise DeclarationError(
                f"`{self.name}` gave a {type(given).__name__}. "
                "A loader in skills= or tools= gives a skill, a tool, a list of them or None."
            )


def _lifetime(plan: Plan) -> str | None:
    """That of the loader's value under this plan's scope. An override may have changed it."""
    (parameter,) = plan.nodes.values()
    node: Node = parameter.inputs[0][1]
    while node.target is same_value:
        node = node.inputs[0][1]
    return node.target.level if node.source is Source.KEPT else None
