"""Compiling a template, and rendering it in a frame."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError, TemplateError, ToolError
from skills_di.json_values import to_json_value
from skills_di.prompts.nearest import no_such
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.calling.inner import by_name, call_for_value
from skills_di.tools.offer import Offer
from skills_di.tools.tool import Tool, blueprints_of

LONGEST = 1_000_000


class CompiledTemplate:
    def __init__(self, source: str, tools: Iterable[Tool | Callable[..., Any]]) -> None:
        with needs_extra("Template", "templates"):
            from jinja2 import TemplateSyntaxError, meta, nodes

            from skills_di.prompts.environment import environment

        if not isinstance(source, str) or len(source) > LONGEST:
            raise DeclarationError(f"a template is text of at most {LONGEST:,} characters.")
        self.tools = by_name(blueprints_of(tools), "a template")
        self._own_offer = Offer(self.tools)
        if writer := next((tool for tool in self.tools.values() if tool.writes), None):
            raise DeclarationError(_not_a_view(writer))
        try:
            tree = environment.parse(source)
            loading = (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)
            if other := next(filter(None, map(tree.find, loading)), None):
                raise TemplateSyntaxError("a template cannot load another. Share text with Snippets.", other.lineno)
            names = frozenset(meta.find_undeclared_variables(tree))
            self._called = names & {c.node.name for c in tree.find_all(nodes.Call) if isinstance(c.node, nodes.Name)}
            self.variables = names - self._called
            self._template = environment.from_string(tree)
        except TemplateSyntaxError as error:
            raise DeclarationError(f"line {error.lineno} of the template is not valid: {error.message}") from None
        except (RecursionError, SyntaxError):  # Python's own limits, on the code that Jinja generates.
            raise DeclarationError("the template is nested too deeply.") from None

    async def render(self, variables: Mapping[str, Any], frame: Frame, offer: Offer, gate: InnerGate) -> str:
        """It may call its own tools, and the view actions of `offer`."""
        own = await self._own_tools(frame)
        offer = await offer.whole.narrowed(frame.holds) if offer.stocks else offer
        offer, may_lack = offer.with_tools(own.tools), offer.varies or own.varies
        try:
            values = {name: self._variable(name, variables, frame) for name in self.variables}
            functions = {name: self._function(name, frame, offer, gate, may_lack) for name in self._called}
            return await self._text(values | functions)
        except Exception as error:
            steps = traceback.extract_tb(error.__traceback__)
            where = next((f"line {s.lineno} of " for s in reversed(steps) if s.filename == "<template>"), "")
            cause = error.__cause__ if isinstance(error, ToolError) else error
            raise TemplateError(f"{where}the template could not be rendered: {error}") from cause

    async def _own_tools(self, frame: Frame) -> Offer:
        """A toolbox checks the implicits of the tools that it holds, and these are not among them."""
        frame.runtime.declare(implicit for tool in self.tools.values() for implicit in tool.implicits)
        frame.runtime.note_default_secrets(frame.secrets)
        self._own_offer.check(frame.scope_now())
        offer = await self._own_offer.narrowed(frame.holds)
        offer.check(frame.scope_now())
        return offer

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
            return frame.secrets.hide_within(to_json_value(variables[name]))
        except ValueError:
            raise TypeError(f"the variable `{name}` ({type(variables[name]).__name__}) has no JSON form.") from None

    def _function(self, name: str, frame: Frame, offer: Offer, gate: InnerGate, may_lack: bool) -> Any:
        """With `may_lack`, a missing tool is an error only if it is called, so that `is defined` works."""
        from skills_di.prompts.environment import BUILT_IN

        if (tool := offer.get(name)) is not None:
            return _calling(name, tool, frame, offer, gate)
        if name in BUILT_IN:
            return BUILT_IN[name]
        hint = no_such("view action", name, (key for key, tool in offer.tools.items() if not tool.writes))
        if not may_lack:
            raise LookupError(hint)
        return self._template.environment.undefined(hint)


def _calling(name: str, tool: Blueprint, frame: Frame, offer: Offer, gate: InnerGate) -> Callable[..., Any]:
    from jinja2 import Undefined

    if tool.writes:
        raise TypeError(_not_a_view(tool))

    # Not a `partial`, whose public `args` would lead a template to the frame.
    async def call(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, Undefined):
                str(value)  # Raises the error that names what is missing.
        return await call_for_value(frame, offer, gate, name, args, kwargs)

    return call


def _not_a_view(tool: Blueprint) -> str:
    return f"a template may call view actions only, and `{tool.name}` may write. If it only reads, use @view_action."
