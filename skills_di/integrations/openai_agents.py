"""A `Toolbox` as tools of the OpenAI Agents SDK."""

from typing import Any

from skills_di._extras import needs_extra
from skills_di.integrations.approvals import Questions, may_ask
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import (
    Blueprint,
    ScopesHook,
    Toolbox,
    ToolResult,
    checked_hook,
    for_request,
    random_call_id,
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
    require_values(pause=pause)
    view, scopes = view_of(toolbox), checked_hook(scopes, "scopes")
    questions = Questions() if pause and view.approver is None else None
    return [_export(toolbox, tool, scopes, questions) for tool in view.catalog.declared().tools.values()]


def _export(
    toolbox: Toolbox, tool: Blueprint, scopes: ScopesHook[RunContextWrapper[Any]] | None, questions: Questions | None
) -> FunctionTool:
    name = tool.name

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        assert questions is not None
        return await questions.ask_if_needed(
            view_of(await for_request(toolbox, scopes, context)), call_id, name, arguments
        )

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        scoped = await for_request(toolbox, scopes, context)
        if questions is not None and asks and context.is_tool_approved(context.tool_name, context.tool_call_id):
            return (await _run_approved(scoped, name, arguments, context, questions)).content
        return (await scoped.call(name, arguments)).content

    async def is_enabled(context: RunContextWrapper[Any], agent: object) -> bool:
        # The SDK tells a tool nothing of a rejection. But it asks this before each model request.
        for call_id in questions.tickets(name) if questions else ():
            if questions is not None and context.is_tool_approved(name, call_id) is False:
                await questions.note_denial(view_of(await for_request(toolbox, scopes, context)), call_id, name)
        return True

    asks = questions is not None and may_ask(view_of(toolbox), tool)
    return FunctionTool(
        name=name,
        description=tool.definition.description,
        params_json_schema=tool.copy_of_schema(),
        on_invoke_tool=invoke,
        strict_json_schema=False,  # Strict mode would make every optional argument required.
        needs_approval=needs_approval if asks else False,
        is_enabled=is_enabled if asks else True,
    )


async def _run_approved(
    toolbox: Toolbox, name: str, arguments: str, context: ToolContext[Any], questions: Questions
) -> ToolResult:
    view = view_of(toolbox)
    # The SDK has no way to ask whether `always_approve=True` was given. But only then is an unknown call id approved.
    is_always_approved = context.is_tool_approved(context.tool_name, random_call_id())
    if is_always_approved and not await questions.was_put(view, context.tool_call_id, name):
        return await toolbox.call(name, arguments, approver=lambda _: True)
    return await questions.answer(view, context.tool_call_id, name, arguments, approves=True)
