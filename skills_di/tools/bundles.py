"""`Bundle`: what one item of `skills=` or `tools=` contributes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fast_depends.dependencies import Dependant

from skills_di.errors import DeclarationError
from skills_di.injection.settings import is_marker, marker_for
from skills_di.injection.state import Variable
from skills_di.tools.live import for_loaders
from skills_di.tools.offer import MountedShelf
from skills_di.tools.shelf import Shelf, contents_of
from skills_di.tools.skillset import Prefixed, Skill, SkillSet, instructions_of, tools_of
from skills_di.tools.tool import Tool, as_tool, blueprint_of

Addable = Skill | Tool | Callable[..., Any]


class Nesting(NamedTuple):
    """Where an item stands among the skills that hold it."""

    prefix: str = ""
    shelf: str | None = None
    """The key of the shelf that it is on."""
    is_scoped: bool = False
    """True if a loader gave it, or gave a skill that holds it."""


class Bundle(NamedTuple):
    tools: tuple[Tool, ...]
    source: str
    """Where they came from, for errors."""
    instructions: str = ""
    skill: SkillSet | None = None
    held: tuple[Any, ...] = ()
    """The shelves and loaders among its skill's `extra_tools`."""
    nesting: Nesting = Nesting()

    @property
    def needs_setup(self) -> bool:
        kind = SkillSet if self.skill is None else type(self.skill)
        return kind.setup is not SkillSet.setup or kind.teardown is not SkillSet.teardown

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.tools)

    @property
    def shelves(self) -> list[MountedShelf]:
        shelves = (contents_of(each)[0] for each in self.held if isinstance(each, Shelf))
        return [shelf._replace(prefix=self.nesting.prefix, skill_tools=self.names) for shelf in shelves]

    def read_again(self) -> "Bundle":
        """A skill may know more tools once it is set up."""
        return self if self.skill is None else self.with_tools_of(bundle_of(self.skill))

    def with_tools_of(self, later: "Bundle") -> "Bundle":
        return later.at(self.nesting)._replace(held=self.held)

    def at(self, nesting: Nesting) -> "Bundle":
        if not nesting.prefix:
            return self._replace(nesting=nesting)
        tools = tuple(Tool(blueprint_of(tool).renamed(nesting.prefix + tool.name)) for tool in self.tools)
        return self._replace(tools=tools, nesting=nesting)


class NestedLoader(NamedTuple):
    """A loader of skills and tools, and the nesting of whatever it gives."""

    marker: Dependant
    nesting: Nesting


def parts_of(item: Addable, nesting: Nesting) -> Iterator[Bundle | NestedLoader]:
    """The item itself, and then whatever it holds, at any depth."""
    if is_marker(item):
        yield NestedLoader(marker_for(item), nesting._replace(is_scoped=True))
        return
    if isinstance(item, Prefixed):
        yield from parts_of(item.skill, nesting._replace(prefix=f"{nesting.prefix}{item.prefix}_"))
        return
    yield (bundle := bundle_of(for_loaders(item) if nesting.is_scoped else item).at(nesting))
    for held in bundle.held:
        if not isinstance(held, Shelf):
            yield from parts_of(held, nesting)
            continue
        shelf, items = contents_of(held)
        on_it = nesting._replace(shelf=shelf._replace(prefix=nesting.prefix).key)
        for each in items:
            yield from parts_of(each, on_it)


def bundle_of(item: Any) -> Bundle:
    if isinstance(item, type):
        item = _instantiate(item)
    if isinstance(item, SkillSet):
        return _of_skill(item)
    if isinstance(item, Variable):
        raise DeclarationError(
            f"the implicit `{item.name}` is not a tool. To take tools from it, write IgnoreDepends({item.name})."
        )
    if isinstance(item, Shelf):
        raise DeclarationError("a Shelf belongs to the skill whose tools reveal it. Return it from extra_tools().")
    tool = as_tool(item)
    return Bundle((tool,), f"`{blueprint_of(tool).declared_in or tool.name}`")


def _of_skill(skill: SkillSet) -> Bundle:
    tools, held = list(tools_of(skill)), []
    extras: Iterable[Any] = skill.extra_tools()
    for extra in extras:
        if isinstance(extra, Tool):
            tools.append(extra)
        elif isinstance(extra, Shelf) or is_marker(extra):
            held.append(extra)
        else:
            tools.append(as_tool(extra))
    return Bundle(tuple(tools), f"skill `{type(skill).__name__}`", instructions_of(skill), skill, tuple(held))


def _instantiate(skill: type) -> SkillSet:
    if not issubclass(skill, SkillSet):
        raise DeclarationError(f"`{skill.__name__}` is not a SkillSet. Make it a subclass of one.")
    try:
        return skill()
    except (TypeError, ValueError) as error:
        raise DeclarationError(
            f"`{skill.__name__}()` failed: {error}. If it needs arguments, pass an instance: [{skill.__name__}(...)]."
        ) from error
