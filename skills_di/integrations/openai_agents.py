"""A `Toolbox` as tools of the OpenAI Agents SDK."""

from typing import Any

from skills_di._extras import needs_extra
from skills_di.integrations.approvals import STALE, OpenQuestions, would_ask
from skills_di.integrations.hosting import ScopesHook, checked_hook, checked_toolbox, view_for
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.calling.policy import Decision
from skills_di.tools.results import ToolResult
from skills_di.tools.tool import Tool
from skills_di.tools.toolbox import Toolbox

with needs_extra("Exporting to the OpenAI Agents SDK", "openai-agents"):
    import agents
    from agents import FunctionTool, RunContextWrapper
    from agents.tool_context import ToolContext

__all__ = ["as_tools"]


def as_tools(
    toolbox: Toolbox, *, scopes: ScopesHook[RunContextWrapper[Any]] | None = None, pause: bool = False
) -> list[agents.Tool]:
    """The tools that the toolbox has now, for `Agent(tools=...)`. Open it first if a skill finds tools in `setup`.

    Args:
        scopes: Gives each call's scopes from the run's context, sync or async: `lambda ctx: [user.bind(ctx.context)]`.
        pause: Interrupt the run when a call needs approval and the toolbox has no approver. Otherwise such a call is
            refused.
    """
    toolbox, scopes = checked_toolbox(toolbox), checked_hook(scopes, "scopes")
    questions = OpenQuestions() if pause and toolbox._approver is None else None
    return [_export(toolbox, tool, scopes, questions) for tool in toolbox.tools.values()]


def _export(
    toolbox: Toolbox, tool: Tool, scopes: ScopesHook[RunContextWrapper[Any]] | None, questions: OpenQuestions | None
) -> FunctionTool:
    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        assert questions is not None
        view = await view_for(toolbox, scopes, context)
        if request := await would_ask(view, tool.name, arguments):
            await questions.put(view, call_id, tool.name, arguments, request)
        return request is not None

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        view = await view_for(toolbox, scopes, context)
        if questions is not None and context.is_tool_approved(context.tool_name, context.tool_call_id):
            return (await _run_approved(view, tool.name, arguments, context, questions)).content
        return (await view.call(tool.name, arguments)).content

    may_ask = questions is not None and bool(tool._blueprint.options.approval or toolbox._runtime.policy)
    return FunctionTool(
        name=tool.name,
        description=tool.description,
        params_json_schema=tool.parameters,
        on_invoke_tool=invoke,
        strict_json_schema=False,  # Strict mode would make every optional argument required.
        needs_approval=needs_approval if may_ask else False,
    )


async def _run_approved(
    view: Toolbox, name: str, arguments: str, context: ToolContext[Any], questions: OpenQuestions
) -> ToolResult:
    if question := await questions.take(view, context.tool_call_id, name, arguments):
        return await question.run_approved(view, name, arguments)
    # After `always_approve=True` the SDK asks no more questions, and it alone covers a call id that was never seen.
    always = context.is_tool_approved(context.tool_name, new_call_id())
    return await view.call(name, arguments, approver=lambda _: Decision.allow() if always else Decision.deny(STALE))
