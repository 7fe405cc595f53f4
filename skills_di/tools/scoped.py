"""`ScopedTools`: the skills and tools that a loader gives to one scope."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Set
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import LIFETIME, name_of
from skills_di.injection.plans.graph import Node, Source, same_value
from skills_di.injection.settings import Setting
from skills_di.injection.state import Scope
from skills_di.tools.bundles import Bundle, bundle_of
from skills_di.tools.calling.frame import Frame
from skills_di.tools.setups import Setup, Setups
from skills_di.tools.skillset import Prefixed, SkillSet
from skills_di.tools.tool import Tool


@dataclass(slots=True)
class _Given:
    """One item of a loader's value."""

    bundle: Bundle
    setup: Setup | None = None
    latest: Bundle | None = None
    """What its skill had when it was last set up, with no prefix."""

    async def ready(self, frame: Frame) -> Bundle:
        if self.setup is not None and (latest := await self.setup.ensure(frame)) is not self.latest:
            self.bundle, self.latest = latest.prefixed(self.bundle.prefix), latest
        return self.bundle


class ScopedTools:
    """The loader's value is read, and its skills are kept in use, by a second loader that has the same lifetime."""

    def __init__(self, marker: Dependant, setups: Setups) -> None:
        self.name = name_of(marker.dependency)
        self.setting = Setting(marker, "skills", f"the loader of skills `{self.name}`")
        self._setups = setups
        self._readers: dict[str | None, Setting] = {}

    async def load(self, frame: Frame) -> list[Bundle]:
        """They stay set up at least until the frame ends."""
        level = self._lifetime(frame.scope_now())
        reader = self._readers.get(level) or self._readers.setdefault(level, self._reader(level))
        return [await given.ready(frame) for given in await frame.hold(reader)]

    def _lifetime(self, scope: Scope) -> str | None:
        """That of the loader's value under this scope. An override may have changed it."""
        (parameter,) = self.setting.plan(scope).nodes.values()
        node: Node = parameter.inputs[0][1]
        while node.target is same_value:
            node = node.inputs[0][1]
        return node.target.level if node.source is Source.KEPT else None

    def _reader(self, level: str | None) -> Setting:
        async def read(given: Any = self.setting.marker) -> AsyncIterator[list[_Given]]:
            async with AsyncExitStack() as stack:
                yield [await self._use(bundle_of(item), stack) for item in self._items(given)]

        read.__qualname__ = self.name
        if level is not None:
            setattr(read, LIFETIME, level)
        return Setting(read, "skills", self.setting.use.injector.subject)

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
