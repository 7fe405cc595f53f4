"""`Toolbox`: tools under a scope, with no model."""

import copy
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self, TypeVar

from skills_di.errors import DeclarationError
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.state import Override
from skills_di.limits import Limits
from skills_di.tools.audit.logs import Log, checked_log, report
from skills_di.tools.calling.door import FAILED, Approver, dispatch
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.runtime import Conversation, Runtime
from skills_di.tools.catalog import Addable
from skills_di.tools.results import ToolResult
from skills_di.tools.skillset import Skill
from skills_di.tools.tool import Tool

T = TypeVar("T")
DEFAULT_LIMITS = Limits()


class Toolbox:
    """Runs tools for any host. Close it, or use `async with`, if a skill or a long-lived loader needs closing.

    Args:
        skills: `SkillSet` classes, each instantiated once, or instances.
        tools: Functions and `Tool`s.
        scopes: Overrides and bindings for every call.
        read_only: Offer and run view actions only.
        policy: An injected function that sees each validated `ToolCall` and returns a `Decision`.
        approver: Asked, with the `ToolCall`, about each call that needs approval. With none, such calls are refused.
        log: A store in which to record every run.
        tracing: True, or an OpenTelemetry tracer provider, to make spans.
        limits: On the size of arguments and results.
    """

    def __init__(
        self,
        *,
        skills: Iterable[Skill] = (),
        tools: Iterable[Tool | Callable[..., Any]] = (),
        scopes: Scopes | None = None,
        read_only: bool = False,
        policy: Callable[..., Any] | None = None,
        approver: Approver | None = None,
        log: Log | None = None,
        tracing: object = False,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        log = None if log is None else checked_log(log)
        self._runtime = Runtime(
            read_scopes(scopes), read_only=read_only, policy=policy, log=log, tracing=tracing, limits=limits
        )
        self._approver = approver
        self._overrides: tuple[Override, ...] = ()
        self._conversation: Conversation | None = None
        for name, items in (("skills", skills), ("tools", tools)):
            if not isinstance(items, Iterable) or hasattr(items, "prefixed"):
                raise DeclarationError(f"{name}= takes a list, as in {name}=[...].")
            for item in items:
                self.add(item)

    def add(self, skill_or_tool: Addable) -> None:
        """Add a skill or a tool, for this toolbox and every view of it."""
        self._runtime.catalog.add(skill_or_tool)

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools on offer, by name."""
        return MappingProxyType(self._runtime.catalog.offer(self._runtime.read_only).tools)

    @property
    def instructions(self) -> str:
        """The skills' docstrings, for a system prompt."""
        return "\n\n".join(self._runtime.catalog.instructions)

    def schemas(self) -> list[dict[str, Any]]:
        """The tools on offer, as Chat Completions definitions."""
        return [
            {"type": "function", "function": {"name": name, "description": t.description, "parameters": t.parameters}}
            for name, t in self.tools.items()
        ]

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        approver: Approver | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        """Run a tool on a model's arguments, given as a dict or as JSON text.

        Whatever goes wrong with the call is in the result. Only a disagreement on identity (`ScopeMismatch`) or a
        skill's failed `setup` is raised. The caller's context is never written to.

        Args:
            approver: For this call, in place of the toolbox's.
            call_id: Becomes the idempotency key. Give the same one when retrying a call, and never a model's own id.
        """
        approver = approver or self._approver
        return await self._in_frame(lambda frame: dispatch(frame, name, arguments, approver=approver, call_id=call_id))

    async def _in_frame(self, action: Callable[[Frame], Awaitable[T]]) -> T | ToolResult:
        """Run an action in the environment of one call. Hosts that review and run in different requests use it too."""
        runtime = self._runtime
        identity = await runtime.claims(self._overrides).settle()
        conversation = self._conversation
        if conversation is None:
            conversation = Conversation(runtime)
            conversation.party = identity
        conversation.claim(identity)
        frame = Frame(conversation, identity, self._overrides)
        await runtime.catalog.set_up(runtime.owner)
        try:
            result = await action(frame)
        finally:
            frame.open = False
            failure = await self._end_call(frame)
        return failure or result

    async def _end_call(self, frame: Frame) -> ToolResult | None:
        """A view keeps what the call published. A bare call was a session of its own, which now closes."""
        conversation = frame.conversation
        if conversation is self._conversation:
            for table, rows in frame.published:
                conversation.tables.setdefault(table, []).extend(rows)
        else:
            try:
                await conversation.close_soon()
            except Exception as error:
                report("a session-lifetime loader failed to close", error, frame.secrets)
                return ToolResult(FAILED, True, exception=error)
        return None

    def scoped(self, scopes: Scopes | None = None) -> "Toolbox":
        """A cheap view for one conversation.

        It keeps what its tools set and publish, and its session-lifetime values, until it is closed or dropped. Like a
        session, it belongs to the identity of its first call.
        """
        view = copy.copy(self)
        view._overrides = (*self._overrides, *read_scopes(scopes))
        view._conversation = Conversation(self._runtime)
        weakref.finalize(view, view._conversation.abandon).atexit = False
        return view

    async def close(self) -> None:
        """Close long-lived values and tear skills down. On a view, close only the view's own values."""
        await (self._conversation or self._runtime).close()

    async def __aenter__(self) -> Self:
        try:
            await self._runtime.catalog.set_up(self._runtime.owner)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
