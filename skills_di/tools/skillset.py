"""`SkillSet`: a class whose decorated methods are tools."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, singledispatchmethod
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.markers import Marker
from skills_di.tools.kinds.function import class_docstring, declared_options
from skills_di.tools.options import legal_name
from skills_di.tools.shelf import Shelf
from skills_di.tools.tool import Tool


@dataclass(frozen=True)
class Prefixed:
    """A skill whose tools are named `prefix_name`."""

    skill: "SkillSet | type[SkillSet]"
    prefix: str

    def __post_init__(self) -> None:
        legal_name(self.prefix)


class _Prefixer:
    def __get__(self, instance: "SkillSet | None", owner: "type[SkillSet]") -> Callable[[str], Prefixed]:
        return partial(Prefixed, owner if instance is None else instance)


class SkillSet:
    """A class whose decorated methods are tools. Subclass it as a plain class, a dataclass or a pydantic model.

    The subclass's docstring joins the system prompt. The model cannot see a skill's attributes, but every session and
    tenant of an agent shares them, so get tenants' data from loaders.
    """

    __slots__ = ()

    prefixed = _Prefixer()
    """`skill.prefixed("x")` renames the tools to `x_name`, for when two skills clash. It works on the class too."""

    async def setup(self) -> None:
        """Override this to prepare the skill. Each agent or toolbox runs it once, under its own scopes.

        It runs before the first call.
        """

    async def teardown(self) -> None:
        """Override this to clean up. It runs when the agent or toolbox closes, in the task that ran `setup`."""

    def extra_tools(self) -> Iterable[Tool | Callable[..., Any] | Shelf]:
        """Override this to return tools that are known only at run time.

        It is called when the skill is added, and again after `setup`. The first time, it may also return a `Shelf`, and
        `IgnoreDepends(loader)` for tools that differ between scopes.
        """
        return ()


Skill = SkillSet | type[SkillSet] | Prefixed


def tools_of(skill: SkillSet) -> Iterator[Tool]:
    """Its class's, inherited ones first. A method that overrides a tool is a tool only if it is decorated."""
    attributes: dict[str, Any] = {}
    for cls in reversed(type(skill).__mro__[:-1]):
        if cls.__module__ != "pydantic.main":
            attributes.update(vars(cls))
    for name, value in (attributes | getattr(skill, "__dict__", {})).items():
        if isinstance(value, Marker):
            raise DeclarationError(
                f"`{type(skill).__name__}.{name}` is a marker, but a skill's attributes are not injected: every "
                "tenant shares them. Put it on a tool's parameter."
            )
        if isinstance(value, singledispatchmethod) and declared_options(value.func) is not None:
            raise DeclarationError(
                f"`{type(skill).__name__}.{name}` is a singledispatchmethod. Call it from a plain tool method."
            )
    for attribute in attributes.values():
        if isinstance(attribute, Tool):
            yield attribute
        elif (callable(attribute) or isinstance(attribute, classmethod)) and declared_options(attribute) is not None:
            bind = getattr(attribute, "__get__", None) if not isinstance(attribute, partial) else None
            yield Tool.from_function(bind(skill, type(skill)) if bind else attribute)


def instructions_of(skill: SkillSet) -> str:
    classes = (cls for cls in type(skill).__mro__ if issubclass(cls, SkillSet) and cls is not SkillSet)
    return inspect.cleandoc(next(filter(None, map(class_docstring, classes)), ""))
