"""`Toolbox`: tools under a scope, with no model."""

import copy
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

from skills_di.errors import DeclarationError
from skills_di.injection.implicit import Implicit
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.limits import Limits
from skills_di.plain_arguments import require_values
from skills_di.tools.audit.logs import Log, checked_log
from skills_di.tools.bundles import Addable
from skills_di.tools.calling.gates import Approver
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.catalog import Catalog
from skills_di.tools.offer import Offer
from skills_di.tools.results import ToolResult
from skills_di.tools.skillset import Skill
from skills_di.tools.tool import Tool
from skills_di.tools.view import View

DEFAULT_LIMITS = Limits()


class Toolbox:
    """Runs tools without a model: in a test, a loop of your own, an MCP server or another framework.

    Close it, or use `async with`, if a skill or a long-lived loader needs closing.

    Args:
        skills: `SkillSet` instances, or classes, which the toolbox instantiates once. An `IgnoreDepends(loader)` item
            adds the skills and tools that the loader gives in each scope.
        tools: Functions and `Tool`s, and loaders as in `skills`.
        scopes: Overrides and bindings for every call.
        require: Implicits that must be bound. If one is not, every call raises `UnboundError`.
        read_only: Offer and run only view actions.
        policy: An injected function that gets each validated `ToolCall` and returns a `Decision`.
        approver: A function that gets each `ToolCall` that needs approval, and returns a bool or a `Decision`. Without
            one, such calls are refused.
        log: A store in which to record every run of a tool.
        tracing: Makes OpenTelemetry spans and metrics: True, a tracer provider, or a tuple of a tracer provider and a
            meter provider.
        limits: Limits on calls and results.
    """

    def __init__(
        self,
        *,
        skills: Iterable[Skill] = (),
        tools: Iterable[Tool | Callable[..., Any]] = (),
        scopes: Scopes | None = None,
        require: Iterable[Implicit[Any]] = (),
        read_only: bool = False,
        policy: Callable[..., Any] | None = None,
        approver: Approver | None = None,
        log: Log | None = None,
        tracing: object = False,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        require_values(read_only=read_only, tracing=tracing, limits=limits)
        require_values(functions_are_values=True, approver=approver)
        log = None if log is None else checked_log(log)
        runtime = Runtime(
            read_scopes(scopes),
            read_only=read_only,
            policy=policy,
            log=log,
            tracing=tracing,
            limits=limits,
            require=require,
        )
        self._view = View(Catalog(runtime), approver)
        for name, items in (("skills", skills), ("tools", tools)):
            if not isinstance(items, Iterable) or hasattr(items, "prefixed"):
                raise DeclarationError(f"{name}= takes a list, as in {name}=[...].")
            for item in items:
                self.add(item)

    def add(self, skill_or_tool: Addable) -> None:
        """Add a skill, a tool or a loader of them, for this toolbox and every view of it."""
        self._view.catalog.add(skill_or_tool)

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The declared tools, by name, whatever their `when`."""
        catalog = self._view.catalog
        return MappingProxyType({name: catalog.tools[name] for name in catalog.declared().tools})

    @property
    def instructions(self) -> str:
        """The declared skills' docstrings, for a system prompt."""
        return self._view.catalog.declared().instructions

    def schemas(self) -> list[dict[str, Any]]:
        """Return the declared tools as Chat Completions definitions. If tools differ between scopes, use `offered`."""
        return _schemas(self._view.catalog.declared())

    async def offered(self) -> list[dict[str, Any]]:
        """Return the definitions of the tools that the current scope may call.

        Unlike `schemas`, this includes the tools that loaders give, and leaves out each tool whose `when` is false.
        """
        return _schemas(await self._view.offer())

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        approver: Approver | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        """Run a tool on a model's arguments, and return its result.

        A failure of the call is reported in the result, and is not raised. A failure of a skill's `setup`, or of a
        loader of skills, is raised. The call never changes the caller's context variables.

        Args:
            name: The tool's name.
            arguments: A dict or JSON text.
            approver: Decides this call, in place of the toolbox's approver.
            call_id: The call's idempotency key. Give the same one when you retry a call. Never use a model's own id.

        Raises:
            ScopeMismatch: Two scopes give an identity different values.
            UnboundError: An implicit in `require` is not bound.
        """
        if approver is not None or call_id is not None:
            require_values(call_id=call_id)
            require_values(functions_are_values=True, approver=approver)
        return await self._view.call(name, arguments, approver, call_id)

    def scoped(self, scopes: Scopes | None = None) -> "Toolbox":
        """Return a cheap view of the toolbox for one conversation, with these scopes on top of the toolbox's.

        Until you close or drop it, the view keeps what its tools set and publish, and its session-lifetime values. Like
        a session, it belongs to the identity of its first call.
        """
        return with_view(self, self._view.for_conversation(scopes))

    async def close(self) -> None:
        """Close long-lived values and tear skills down. On a view, close only the view's own values."""
        await (self._view.conversation or self._view.runtime).close()

    async def __aenter__(self) -> Self:
        """Run the skills' `setup`, and return the toolbox. Leaving the block calls `close`."""
        try:
            await self._view.catalog.set_up()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _schemas(offer: Offer) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": name, "description": tool.definition.description, "parameters": tool.copy_of_schema()},
        }
        for name, tool in offer.tools.items()
    ]


def view_of(toolbox: Toolbox) -> View:
    if not isinstance(toolbox, Toolbox):
        raise DeclarationError(
            f"a host takes a Toolbox, not a {type(toolbox).__name__}. Pass Toolbox(skills=[...]) or agent.toolbox."
        )
    return toolbox._view  # noqa: SLF001


def with_view(toolbox: Toolbox, view: View) -> Toolbox:
    """A copy of the toolbox, of the same class, that calls through another view."""
    copied = copy.copy(toolbox)
    copied._view = view  # noqa: SLF001
    return copied
