"""A `Toolbox` as LangChain tools."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from functools import partial
from itertools import count, groupby
from typing import Any, TypeVar

from pydantic import PrivateAttr

from skills_di._extras import needs_extra
from skills_di.agent.hosting import run_sync
from skills_di.files import PDF, SHOWN_TYPES, File
from skills_di.integrations.approvals import Arguments, Questions, may_ask
from skills_di.integrations.offers import offer_for, refuse_loaders, without_taken_names
from skills_di.integrations.returned_files import encoded, file_name, other_files, shown_files
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import (
    Blueprint,
    ScopesHook,
    Toolbox,
    ToolResult,
    View,
    checked_hook,
    for_request,
    logger,
    view_of,
)

with needs_extra("Exporting to LangChain", "langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.errors import GraphInterrupt
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import interrupt

__all__ = ["as_middleware", "as_tools"]

T = TypeVar("T")
_Block = dict[str, Any]
_Output = tuple[str | list[_Block], list[_Block] | None]
"""A `ToolMessage`'s content and artifact."""
_Call = Callable[[Arguments, str], Coroutine[Any, Any, _Output]]
_numbers = count(1)


def as_tools(
    toolbox: Toolbox, *, scopes: ScopesHook[Runtime[Any]] | None = None, pause: bool = False
) -> list[BaseTool]:
    """Return the toolbox's present tools, for `create_agent`.

    If a skill adds tools in `setup`, open the toolbox first. Every run is shown the same list, so use `as_middleware`
    if tools differ between scopes. A tool with `when` is always listed, with a warning, and a call to it is refused
    where the condition is false.

    Args:
        scopes: A sync or async function from LangGraph's `Runtime` to scopes:
            `lambda runtime: [user.bind(runtime.context.id)]`.
        pause: Interrupt the graph when a call needs approval and the toolbox has no approver. Resuming with the `id` in
            the interrupt's value approves the call, and anything else denies it. Without `pause`, such a call is
            refused.

    Raises:
        DeclarationError: The toolbox has a loader of tools. Use `as_middleware`.
    """
    export, view = _Export(toolbox, scopes, pause), view_of(toolbox)
    refuse_loaders(view, "create_agent(middleware=[as_middleware(toolbox)])")
    tools = view.catalog.declared().tools.values()
    if conditional := [f"`{tool.name}`" for tool in tools if tool.options.condition]:
        logger.warning(
            "as_tools() shows %s to every run, and checks `when` only at the call. Use as_middleware() to hide them.",
            ", ".join(conditional),
        )
    return [export.tool(tool) for tool in tools]


def as_middleware(
    toolbox: Toolbox, *, scopes: ScopesHook[Runtime[Any]] | None = None, pause: bool = False
) -> AgentMiddleware[Any, Any]:
    """Make middleware for `create_agent`, which adds the scope's tools and instructions to each model request.

    Use it in place of `as_tools`, which takes the same arguments. You still close the toolbox yourself.
    """
    return _Middleware(_Export(toolbox, scopes, pause))


class _Export:
    """What the tools of one export share."""

    def __init__(self, toolbox: Toolbox, scopes: ScopesHook[Runtime[Any]] | None, pause: bool) -> None:
        require_values(pause=pause)
        self._toolbox, self._view = toolbox, view_of(toolbox)
        self._scopes = checked_hook(scopes, "scopes")
        self._pause = pause
        self._questions = Questions()

    def tool(self, tool: Blueprint) -> BaseTool:
        described = {
            "name": tool.name,
            "description": tool.definition.description,
            "args_schema": tool.copy_of_schema(),
        }
        call = partial(self._call, tool.name)
        return _Tool(call, **described, handle_tool_error=True, response_format="content_and_artifact")

    async def with_offer(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        offer = await offer_for(self._toolbox, self._scopes, request.runtime)
        taken = {
            tool.name if isinstance(tool, BaseTool) else tool.get("function", tool).get("name")
            for tool in request.tools
        }
        tools = [*request.tools, *map(self.tool, without_taken_names(offer, taken))]
        if not getattr(request.model, "use_responses_api", True):
            request = request.override(messages=[*_with_files_apart(request.messages)])
        return request.override(tools=tools, system_message=_followed_by(request.system_message, offer.instructions))

    async def with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """A call to a name that is not offered is left to other middleware, and then refused by LangChain itself."""
        if request.tool is not None:
            return request
        name = request.tool_call["name"]
        tool = self._view.catalog.declared().tools.get(name)
        if tool is None or tool.options.condition is not None:
            tool = (await offer_for(self._toolbox, self._scopes, get_runtime() or Runtime())).tools.get(name)
        return request if tool is None else request.override(tool=self.tool(tool))

    async def _call(self, name: str, arguments: Arguments, call_id: str) -> _Output:
        runtime = get_runtime() or Runtime()
        scoped = await for_request(self._toolbox, self._scopes, runtime)
        if self._pause and may_ask(self._view, name):
            # Some models give every call the same id, so the ticket names the graph's task too.
            task = runtime.execution_info
            ticket = f"{task and task.thread_id} {task and task.checkpoint_ns} {call_id}"
            result = await _call_or_interrupt(view_of(scoped), name, arguments, ticket, self._questions)
        else:
            result = await scoped.call(name, arguments)
        if result.is_error:
            raise ToolException(result.content)
        shown, others = [*map(_block, shown_files(result))], [*map(_block, other_files(result))]
        return [{"type": "text", "text": result.content}, *shown] if shown else result.content, others or None


class _Middleware(AgentMiddleware[Any, Any]):
    def __init__(self, export: _Export) -> None:
        self._export = export
        self._name = f"skills_di_{next(_numbers)}"

    @property
    def name(self) -> str:
        return self._name  # An agent refuses two of one name, and may have several toolboxes.

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], T]) -> T:
        return handler(run_sync(self._export.with_offer(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[T]]
    ) -> T:
        return await handler(await self._export.with_offer(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], T]) -> T:
        return handler(run_sync(self._export.with_tool(request)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[T]]) -> T:
        return await handler(await self._export.with_tool(request))


def _block(file: File) -> _Block:
    data = {"base64": encoded(file), "mime_type": file.media_type}
    if file.media_type in SHOWN_TYPES and file.media_type != PDF:
        return {"type": "image", **data}
    return {"type": "file", **data, "extras": {"filename": file_name(file)}}


def _with_files_apart(messages: Iterable[AnyMessage]) -> Iterator[AnyMessage]:
    """Chat Completions takes only text in a result, so the files of one reply's results follow in a user's message."""
    for _, run in groupby(messages, type):
        files: list[Any] = []
        for message in run:
            if isinstance(message, ToolMessage) and (found := _files_in(message)):
                files += [{"type": "text", "text": f"The files that the call {message.tool_call_id} returned:"}, *found]
                yield message.model_copy(update={"content": message.text})
            else:
                yield message
        if files:
            yield HumanMessage(files)


def _files_in(message: ToolMessage) -> list[_Block]:
    blocks = () if isinstance(message.content, str) else message.content
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in ("image", "file")]


def _followed_by(system: SystemMessage | None, instructions: str) -> SystemMessage | None:
    if not instructions:
        return system
    if system is None or not system.content:
        return SystemMessage(instructions)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{instructions}"})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": instructions}]})


class _Tool(BaseTool):
    # Private, so that nothing of the toolbox is in a repr, a trace or a serialised graph.
    _call: _Call = PrivateAttr()

    def __init__(self, call: _Call, /, **fields: Any) -> None:
        super().__init__(**fields)
        self._call = call

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # As keywords, arguments named `config`, `run_manager` or `self` would clash with LangChain's own.
        return (tool_input, tool_call_id or ""), {}

    async def _arun(self, arguments: Any, call_id: str) -> _Output:
        return await self._call(arguments, call_id)

    def _run(self, arguments: Any, call_id: str) -> _Output:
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
