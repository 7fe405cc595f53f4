"""A `Toolbox` as LangChain tools."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from skills_di._extras import needs_extra
from skills_di.agent.state.queue import run_sync
from skills_di.integrations.approvals import DECLINED, STALE, Arguments, OpenQuestions, call_or_ask, refusal
from skills_di.integrations.hosting import ScopesHook, checked_hook, checked_toolbox, view_for
from skills_di.tools.results import ToolResult
from skills_di.tools.toolbox import Toolbox

with needs_extra("Exporting to LangChain", "langchain"):
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import interrupt

__all__ = ["as_tools"]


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
    checked_hook(scopes, "scopes")
    questions = OpenQuestions()

    async def call(name: str, arguments: Arguments, call_id: str) -> str:
        runtime = get_runtime() or Runtime()
        view = await view_for(toolbox, scopes, runtime)
        if pause:
            # Some models give every conversation the same ids.
            ticket = f"{runtime.execution_info and runtime.execution_info.thread_id} {call_id}"
            result = await _call_or_interrupt(view, name, arguments, ticket, questions)
        else:
            result = await view.call(name, arguments)
        if result.is_error:
            raise ToolException(result.content)
        return result.content

    exported: list[BaseTool] = []
    for name, tool in checked_toolbox(toolbox).tools.items():
        native = _Tool(name=name, description=tool.description, args_schema=tool.parameters, handle_tool_error=True)
        native._call = partial(call, name)
        exported.append(native)
    return exported


class _Tool(BaseTool):
    # Private, so that nothing of the toolbox is in a repr, a trace or a serialised graph.
    _call: Callable[[Arguments, str], Coroutine[Any, Any, str]] = PrivateAttr()

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `config`, `run_manager` or `self` would clash with LangChain's own.
        return (tool_input, tool_call_id or ""), {}

    async def _arun(self, arguments: Any, call_id: str) -> str:
        return await self._call(arguments, call_id)

    def _run(self, arguments: Any, call_id: str) -> str:
        return run_sync(self._call(arguments, call_id))


async def _call_or_interrupt(
    view: Toolbox, name: str, arguments: Arguments, ticket: str, questions: OpenQuestions
) -> ToolResult:
    """LangGraph resumes by running this again from the top, and `interrupt` then returns in place of raising."""
    question = asked_before = await questions.find(view, ticket, name, arguments)
    if question is None:
        outcome = await call_or_ask(view, name, arguments)
        if isinstance(outcome, ToolResult):
            return outcome
        question = await questions.put(view, ticket, name, arguments, outcome)
    shown = question.completed(view, arguments)
    answer = interrupt({"id": question.call_id, "tool": name, "arguments": shown, "reason": question.reason})
    if await questions.take(view, ticket, name, arguments) is not asked_before:
        return refusal(STALE)
    # A bare True would not do: calls that share a node get its answers in whatever order they ask.
    return await question.run_approved(view, name, arguments) if answer == question.call_id else refusal(DECLINED)
