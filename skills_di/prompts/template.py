"""`Template`: a prompt that reads variables and calls view actions under the session's scope."""

from collections.abc import Collection, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError, SkillsError, TemplateError
from skills_di.tools.dispatch import dispatch
from skills_di.tools.frames import Frame
from skills_di.tools.tool import Tool

if TYPE_CHECKING:
    from jinja2 import Environment


class Template:
    """Jinja source, run in its sandbox: `Template('Write in this tone: {{ house_style("tone") }}')`."""

    def __init__(self, source: str) -> None:
        environment = _environment()
        from jinja2 import TemplateSyntaxError, meta

        try:
            tree = environment.parse(source)
            self._names = frozenset(meta.find_undeclared_variables(tree))
            self._template = environment.from_string(tree)
        except TemplateSyntaxError as error:
            raise DeclarationError(f"line {error.lineno} of the template is not valid: {error.message}") from error

    def _variables(self, tools: Collection[str]) -> frozenset[str]:
        """The names that it reads, other than those of tools."""
        return self._names.difference(tools)

    async def _render(self, variables: Mapping[str, Any], frame: Frame) -> str:
        tools = frame.runtime.catalog.tools
        calls = {name: partial(_call, frame, tools[name]) for name in self._names if name in tools}
        try:
            return await self._template.render_async({**variables, **calls})
        except SkillsError:
            raise
        except Exception as error:
            raise TemplateError(frame.hide(f"the template could not be rendered: {error}")) from error


async def _call(frame: Frame, tool: Tool, /, *args: Any, **kwargs: Any) -> str:
    if tool.writes:
        raise TemplateError(f"a template may call view actions only, and `{tool.name}` is not one.")
    result = await dispatch(frame, tool, dict(zip(tool.parameters["properties"], args, strict=False)) | kwargs)
    if result.is_error:
        raise TemplateError(f"the template's call to `{tool.name}` failed. {result.content}") from result.exception
    return result.content


@cache
def _environment() -> "Environment":
    with needs_extra("Template", "templates"):
        from jinja2 import StrictUndefined
        from jinja2.sandbox import ImmutableSandboxedEnvironment
    return ImmutableSandboxedEnvironment(enable_async=True, undefined=StrictUndefined)
