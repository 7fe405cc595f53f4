"""`Bundle`: what one item of `skills=` or `tools=` contributes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from skills_di.errors import DeclarationError
from skills_di.injection.state import Variable
from skills_di.tools.skillset import Prefixed, Skill, SkillSet, instructions_of, tools_of
from skills_di.tools.tool import Tool, as_tool, blueprint_of

Addable = Skill | Tool | Callable[..., Any]


class Bundle(NamedTuple):
    tools: list[Tool]
    source: str
    """Where they came from, for errors."""
    instructions: str = ""
    skill: SkillSet | None = None
    prefix: str = ""

    @property
    def needs_setup(self) -> bool:
        kind = SkillSet if self.skill is None else type(self.skill)
        return kind.setup is not SkillSet.setup or kind.teardown is not SkillSet.teardown

    def read_again(self) -> "Bundle":
        """A skill may know more tools once it is set up."""
        return self if self.skill is None else _of_skill(self.skill).prefixed(self.prefix)

    def prefixed(self, prefix: str) -> "Bundle":
        tools = [Tool(blueprint_of(tool).renamed(prefix + tool.name)) for tool in self.tools] if prefix else self.tools
        return self._replace(tools=tools, prefix=prefix)


def bundle_of(item: Addable) -> Bundle:
    inner, prefix = (item.skill, f"{item.prefix}_") if isinstance(item, Prefixed) else (item, "")
    if isinstance(inner, type):
        inner = _instantiate(inner)
    if isinstance(inner, SkillSet):
        return _of_skill(inner).prefixed(prefix)
    if isinstance(inner, Variable):
        raise DeclarationError(
            f"the implicit `{inner.name}` is not a tool. To take tools from it, write IgnoreDepends({inner.name})."
        )
    tool = as_tool(inner)
    return Bundle([tool], f"`{blueprint_of(tool).declared_in or tool.name}`")


def _of_skill(skill: SkillSet) -> Bundle:
    return Bundle(list(tools_of(skill)), f"skill `{type(skill).__name__}`", instructions_of(skill), skill)


def _instantiate(skill: type) -> SkillSet:
    if not issubclass(skill, SkillSet):
        raise DeclarationError(f"`{skill.__name__}` is not a SkillSet. Make it a subclass of one.")
    try:
        return skill()
    except (TypeError, ValueError) as error:
        raise DeclarationError(
            f"`{skill.__name__}()` failed: {error}. If it needs arguments, pass an instance: [{skill.__name__}(...)]."
        ) from error
