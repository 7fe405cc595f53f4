"""A `Toolbox` as LangChain tools."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from skills_di._extras import needs_extra
from skills_di.agent.hosting import run_sync
from skills_di.integrations.approvals import Arguments, Questions, may_ask
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import ScopesHook, Toolbox, ToolResult, View, checked_hook, for_request, view_of

with needs_extra("Exporting to LangChain", "langchain"):
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.errors import GraphInterrupt
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import interrupt

__all__ = ["as_tools"]

_Call = Callable[[Arguments, str], Coroutine[Any, Any, str]]


def as_tools(
    toolbox: Toolbox, *, scopes: ScopesHook[Runtime[Any]] | None = None, pause: bool = False
) -> list[BaseTool]:
    """The tools that the toolbox has now, for `create_agent`. Open it first if a skill finds tools in `setup`.

    Args:
        scopes: Gives each call's scopes from LangGraph's `Runtime`, sync or async:
            `lambda runtime: [user.bind(runtime.context.id)]`.
        pause: Interrupt the graph when a call needs approval and the toolbox has no approver. Resuming with the `id`
            in the interrupt's value approves the call, and anything else denies it. Otherwise such a call is refused.
    """
    require_values(pause=pause)
    checked_hook(scopes, "scopes")
    catalog, questions = view_of(toolbox).catalog, Questions()

    async def call(name: str, arguments: Arguments, call_id: str) -> str:
        runtime = get_runtime() or Runtime()
        scoped = await for_request(toolbox, scopes, runtime)
        if pause and may_ask(view_of(scoped), catalog.declared().get(name)):
            # Some models give every call the same id, so the ticket names the graph's task too.
            task = runtime.execution_info
            ticket = f"{task and task.thread_id} {task and task.checkpoint_ns} {call_id}"
            result = await _call_or_interrupt(view_of(scoped), name, arguments, ticket, questions)
        else:
            result = await scoped.call(name, arguments)
        if result.is_error:
            raise ToolException(result.content)
        return result.content

    exported: list[BaseTool] = []
    for name, tool in toolbox.tools.items():
        described = {"name": name, "description": tool.description, "args_schema": tool.parameters}
        exported.append(_Tool(partial(call, name), **described, handle_tool_error=True))
    return exported


class _Tool(BaseTool):
    # Private, so that nothing of the toolbox is in a repr, a trace or a serialised graph.
    _call: _Call = PrivateAttr()

    def __init__(self, call: _Call, /, **fields: Any) -> None:
        super().__init__(**fields)
        self._call = call

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `config`, `run_manager` or `self` would clash with LangChain's own.
        return (tool_input, tool_call_id or ""), {}

    async def _arun(self, arguments: Any, call_id: str) -> str:
        return await self._call(arguments, call_id)

    def _run(self, arguments: Any, call_id: str) -> str:
        return run_sync(self._call(arguments, call_id))


async def _call_or_interrupt(
    view: View, name: str, arguments: Arguments, ticket: str, questions: Questions
) -> ToolResult:
    """LangGraph resumes by running this again from the top, and `interrupt` then returns in place of raising."""
    question = await questions.find(view, ticket, name, arguments)
    # A node that runs again may hold the answer to another call, or to an `interrupt` of the application's own.
    if not await questions.needed_none(view, ticket, name):
        # Look for an answer before anything else, so that it is never taken for a fresh call, even in another process.
        try:
            answer = interrupt(None)
        except (GraphInterrupt, RuntimeError, KeyError):  # There is none; or, with the last two, no graph at all.
            pass
        else:
            # A bare True would not do: calls that share a node get its answers in whatever order they ask.
            approves = question is not None and answer == question.call_id
            return await questions.answer(view, ticket, name, arguments, approves=approves)
    if question is None:
        if isinstance(outcome := await questions.call(view, ticket, name, arguments), ToolResult):
            return outcome
        question = await questions.find(view, ticket, name, arguments)
        assert question is not None
    shown = question.frozen(view, arguments)
    answer = interrupt({"id": question.call_id, "tool": name, "arguments": shown, "reason": question.reason})
    return await questions.answer(view, ticket, name, arguments, approves=answer == question.call_id)
