"""A `Toolbox` as tools of the OpenAI Agents SDK."""

from typing import Any

from skills_di._extras import needs_extra
from skills_di.integrations.approvals import Questions
from skills_di.tools.hosting import (
    Blueprint,
    ScopesHook,
    Toolbox,
    ToolResult,
    View,
    checked_hook,
    random_call_id,
    view_for,
    view_of,
)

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
    view, scopes = view_of(toolbox), checked_hook(scopes, "scopes")
    questions = Questions() if pause and view.approver is None else None
    return [_export(view, tool, scopes, questions) for tool in view.catalog.declared().tools.values()]


def _export(
    whole: View, tool: Blueprint, scopes: ScopesHook[RunContextWrapper[Any]] | None, questions: Questions | None
) -> FunctionTool:
    name = tool.name

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        assert questions is not None
        return await questions.ask_if_needed(await view_for(whole, scopes, context), call_id, name, arguments)

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        view = await view_for(whole, scopes, context)
        if questions is not None and context.is_tool_approved(context.tool_name, context.tool_call_id):
            return (await _run_approved(view, name, arguments, context, questions)).content
        return (await view.call(name, arguments)).content

    async def is_enabled(context: RunContextWrapper[Any], agent: object) -> bool:
        # The SDK tells a tool nothing of a rejection. But it asks this before each model request.
        for call_id in questions.tickets(name) if questions else ():
            if questions is not None and context.is_tool_approved(name, call_id) is False:
                await questions.note_denial(await view_for(whole, scopes, context), call_id, name)
        return True

    may_ask = questions is not None and bool(tool.options.approval or whole.runtime.policy)
    return FunctionTool(
        name=name,
        description=tool.definition.description,
        params_json_schema=tool.copy_of_schema(),
        on_invoke_tool=invoke,
        strict_json_schema=False,  # Strict mode would make every optional argument required.
        needs_approval=needs_approval if may_ask else False,
        is_enabled=is_enabled if may_ask else True,
    )


async def _run_approved(
    view: View, name: str, arguments: str, context: ToolContext[Any], questions: Questions
) -> ToolResult:
    # After `always_approve=True` the SDK asks no more questions, and it alone covers a call id that was never seen.
    is_always_approved = context.is_tool_approved(context.tool_name, random_call_id())
    if is_always_approved and not await questions.was_put(view, context.tool_call_id, name):
        return await view.call(name, arguments, approver=lambda _: True)
    return await questions.answer(view, context.tool_call_id, name, arguments, approves=True)
