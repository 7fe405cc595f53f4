"""A `Toolbox` as a pydantic-ai toolset."""

from typing import Any, TypeVar

from pydantic_core import SchemaValidator, core_schema

from skills_di._extras import needs_extra
from skills_di.integrations.approvals import OpenQuestions, call_or_ask
from skills_di.integrations.hosting import ScopesHook, checked_hook, checked_toolbox, view_for
from skills_di.tools.results import ToolResult
from skills_di.tools.tool import Tool
from skills_di.tools.toolbox import Toolbox

with needs_extra("Exporting to pydantic-ai", "pydantic-ai"):
    from pydantic_ai import RunContext
    from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
    from pydantic_ai.tools import ToolAnnotations, ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

__all__ = ["as_toolset"]

Deps = TypeVar("Deps")
_LEFT_TO_THE_TOOLBOX = SchemaValidator(core_schema.any_schema())


def as_toolset(
    toolbox: Toolbox, *, scopes: ScopesHook[RunContext[Deps]] | None = None, pause: bool = False
) -> AbstractToolset[Deps]:
    """The toolbox's tools and instructions, for `Agent(toolsets=[...])`. The toolbox stays yours to close.

    Args:
        scopes: Gives each call's scopes from the `RunContext`, sync or async: `lambda ctx: [user.bind(ctx.deps.id)]`.
        pause: End the run with `DeferredToolRequests` when a call needs approval and the toolbox has no approver.
            Otherwise such a call is refused.
    """
    return _Toolset(checked_toolbox(toolbox), checked_hook(scopes, "scopes"), pause)


class _Toolset(AbstractToolset[Deps]):
    def __init__(self, toolbox: Toolbox, scopes: ScopesHook[RunContext[Deps]] | None, pause: bool) -> None:
        self._toolbox = toolbox
        self._scopes = scopes
        self._pause = pause
        self._questions = OpenQuestions()

    @property
    def id(self) -> None:
        return None

    async def get_instructions(self, ctx: RunContext[Deps]) -> str | None:
        return self._toolbox.instructions or None

    async def get_tools(self, ctx: RunContext[Deps]) -> dict[str, ToolsetTool[Deps]]:
        runtime = self._toolbox._runtime
        await runtime.catalog.set_up(runtime.owner)  # Some skills have no tools until then.
        return {
            name: ToolsetTool(
                toolset=self, tool_def=_describe(tool), max_retries=ctx.max_retries, args_validator=_LEFT_TO_THE_TOOLBOX
            )
            for name, tool in self._toolbox.tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Deps], tool: ToolsetTool[Deps]
    ) -> str:
        view = await view_for(self._toolbox, self._scopes, ctx)
        result = await (self._call_or_defer(view, name, tool_args, ctx) if self._pause else view.call(name, tool_args))
        if result.is_error:
            # Not ModelRetry, which would urge the model to repeat a denied write, and end the run at the second error.
            raise ToolFailed(result.content)
        return result.content

    async def _call_or_defer(
        self, view: Toolbox, name: str, arguments: dict[str, Any], ctx: RunContext[Deps]
    ) -> ToolResult:
        ticket = f"{ctx.conversation_id} {ctx.tool_call_id}"  # Some models give every conversation the same ids.
        if ctx.tool_call_approved and (question := await self._questions.take(view, ticket, name, arguments)):
            return await question.run_approved(view, name, arguments)
        outcome = await call_or_ask(view, name, arguments)
        if isinstance(outcome, ToolResult):
            return outcome
        await self._questions.put(view, ticket, name, arguments, outcome)
        raise ApprovalRequired({"arguments": outcome.call.arguments, "reason": outcome.call.reason})


def _describe(tool: Tool) -> ToolDefinition:
    options = tool._blueprint.options
    return ToolDefinition(
        name=tool.name,
        description=tool.description,
        parameters_json_schema=tool.parameters,
        strict=False,
        sequential=options.exclusive,
        annotations=ToolAnnotations(read_only=not tool.writes, idempotent=options.repeatable),
    )
