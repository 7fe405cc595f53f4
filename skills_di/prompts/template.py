"""`Template`: a prompt that reads variables and calls view actions under the session's scope."""

import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError, TemplateError, ToolError
from skills_di.injection.secrets import hide_within
from skills_di.prompts.nearest import no_such
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.nested import NestedCalls, by_name
from skills_di.tools.results import to_json_value
from skills_di.tools.tool import Tool

LONGEST = 1_000_000


class Template:
    """A prompt or personality in Jinja's sandbox: `Template('Write in this tone: {{ house_style("tone") }}')`.

    A name that it calls is a view action; any other is a variable. It sees both as JSON values with secrets hidden,
    and what it inserts is never rendered again. Needs the `templates` extra.

    Args:
        source: Jinja, from an author whom you trust. Pass anyone else's text as a variable.
        tools: View actions and `Snippets` for this template alone, which the model is not offered. It may also call
            the agent's own view actions.
    """

    def __init__(self, source: str, *, tools: Iterable[Tool | Callable[..., Any]] = ()) -> None:
        with needs_extra("Template", "templates"):
            from jinja2 import TemplateSyntaxError, meta, nodes

            from skills_di.prompts.environment import environment

        if not isinstance(source, str) or len(source) > LONGEST:
            raise DeclarationError(f"a template is text of at most {LONGEST:,} characters.")
        self._tools = by_name(tools, "a template")
        if writer := next((tool for tool in self._tools.values() if tool.writes), None):
            raise DeclarationError(_not_a_view(writer))
        try:
            tree = environment.parse(source)
            loading = (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)
            if other := next(filter(None, map(tree.find, loading)), None):
                raise TemplateSyntaxError("a template cannot load another. Share text with Snippets.", other.lineno)
            names = frozenset(meta.find_undeclared_variables(tree))
            self._called = names & {c.node.name for c in tree.find_all(nodes.Call) if isinstance(c.node, nodes.Name)}
            self._read = names - self._called
            self._template = environment.from_string(tree)
        except TemplateSyntaxError as error:
            raise DeclarationError(f"line {error.lineno} of the template is not valid: {error.message}") from None
        except (RecursionError, SyntaxError):  # Python's own limits, on the code that Jinja generates.
            raise DeclarationError("the template is nested too deeply.") from None

    def _variables(self) -> frozenset[str]:
        """The names that it reads, other than those of tools."""
        return self._read

    async def _render(self, variables: Mapping[str, Any], frame: Frame) -> str:
        self._check_own_tools(frame)
        try:
            values = {name: self._variable(name, variables, frame) for name in self._read}
            functions = {name: self._function(name, frame) for name in self._called}
            return await self._text(values | functions)
        except Exception as error:
            steps = traceback.extract_tb(error.__traceback__)
            where = next((f"line {s.lineno} of " for s in reversed(steps) if s.filename == "<template>"), "")
            cause = error.__cause__ if isinstance(error, ToolError) else error
            raise TemplateError(frame.hide(f"{where}the template could not be rendered: {error}")) from cause

    def _check_own_tools(self, frame: Frame) -> None:
        """What a toolbox does for the tools that it holds: no clash of implicits, and none unbound, secrets known."""
        catalog = frame.runtime.catalog
        for tool in self._tools.values():
            catalog.implicits = catalog.with_implicits(tool._blueprint.implicits)
            for use in tool._blueprint.uses():
                use.requirements(frame.scope_now())
        catalog.note_default_secrets(frame.scope)

    async def _text(self, names: Mapping[str, Any]) -> str:
        parts, length = [], 0
        async with aclosing(self._template.generate_async(names)) as generated:
            async for part in generated:
                parts.append(part)
                if (length := length + len(part)) > LONGEST:
                    raise ValueError(f"it is longer than the limit of {LONGEST:,} characters.")
        return "".join(parts)

    def _variable(self, name: str, variables: Mapping[str, Any], frame: Frame) -> Any:
        if name not in variables:
            # An error only if it is used, so that `default` and `is defined` work.
            hint = f"{no_such('variable', name, variables)} Give it in variables=, on the agent or the session."
            return self._template.environment.undefined(hint)
        try:
            return hide_within(to_json_value(variables[name]), frame.secrets)
        except ValueError:
            raise TypeError(f"the variable `{name}` ({type(variables[name]).__name__}) has no JSON form.") from None

    def _function(self, name: str, frame: Frame) -> Callable[..., Any]:
        from skills_di.prompts.environment import BUILT_IN

        tools = frame.runtime.catalog.tools | self._tools
        if name in BUILT_IN and name not in tools:
            return BUILT_IN[name]
        if name not in tools:
            raise LookupError(no_such("view action", name, (key for key, tool in tools.items() if not tool.writes)))
        if tools[name].writes:
            raise TypeError(_not_a_view(tools[name]))
        return _caller(tools[name], frame)


def _caller(tool: Tool, frame: Frame) -> Callable[..., Awaitable[Any]]:
    # Not a `partial`, whose public `args` would lead a template to the frame.
    async def call(*args: Any, **kwargs: Any) -> Any:
        from jinja2 import Undefined

        for value in (*args, *kwargs.values()):
            if isinstance(value, Undefined):
                str(value)  # Raises the error that names what is missing.
        return await NestedCalls(frame).value_of(tool, args, kwargs)

    return call


def _not_a_view(tool: Tool) -> str:
    return f"a template may call view actions only, and `{tool.name}` may write. If it only reads, use @view_action."
