"""A `Toolbox` as tools of the OpenAI Agents SDK."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, TypeVar

from skills_di._extras import needs_extra
from skills_di.files import PDF, File
from skills_di.injection.state import current_scope
from skills_di.integrations.approvals import Questions, may_ask
from skills_di.integrations.offers import offer_for, refuse_loaders, without_taken_names
from skills_di.integrations.returned_files import encoded, file_name, other_files, shown_files
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import (
    Blueprint,
    Offer,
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
    from agents import FunctionTool, RunContextWrapper, ToolOutputFileContent, ToolOutputImage, ToolOutputText
    from agents.tool import FunctionToolCustomDataContext
    from agents.tool_context import ToolContext

__all__ = ["ToolboxAgent", "as_tools"]

Context = TypeVar("Context")
_Output = str | list[ToolOutputText | ToolOutputImage | ToolOutputFileContent]
_OTHER_FILES = "skills_di_files"


def as_tools(
    toolbox: Toolbox, *, scopes: ScopesHook[RunContextWrapper[Any]] | None = None, pause: bool = False
) -> list[agents.Tool]:
    """Return the toolbox's present tools, for `Agent(tools=...)`.

    If a skill adds tools in `setup`, open the toolbox first. A tool with `when` is enabled only in runs where the
    condition holds.

    Args:
        scopes: A sync or async function from the run's context to scopes: `lambda ctx: [user.bind(ctx.context)]`.
        pause: Interrupt the run when a call needs approval and the toolbox has no approver. Otherwise such a call is
            refused.

    Raises:
        DeclarationError: The toolbox has a loader of tools. Use `ToolboxAgent`.
    """
    require_values(pause=pause)
    view = view_of(toolbox)
    refuse_loaders(view, "ToolboxAgent(name, toolbox=...)")
    export = _Export(toolbox, scopes, Questions() if pause else None)
    return [export.tool(tool) for tool in view.catalog.declared().tools.values()]


@dataclass
class ToolboxAgent(agents.Agent[Context]):
    """An `Agent` that adds to each model request the tools and instructions that a toolbox offers that run.

    It also takes all the arguments of `Agent`. You still close the toolbox yourself.
    """

    toolbox: Toolbox = field(kw_only=True, repr=False)
    """The toolbox whose tools and instructions are added."""
    scopes: ScopesHook[RunContextWrapper[Context]] | None = field(default=None, kw_only=True, repr=False)
    """A function from the run's context to scopes, as for `as_tools`."""
    pause: bool = field(default=False, kw_only=True)
    """Whether a call that needs approval interrupts the run, as for `as_tools`."""

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        require_values(pause=self.pause)
        self._export = _Export(self.toolbox, self.scopes, Questions() if self.pause else None)

    async def get_all_tools(self, run_context: RunContextWrapper[Context]) -> list[agents.Tool]:
        """Return the agent's own tools, and then the toolbox's tools for this run. The SDK calls this."""
        own = await super().get_all_tools(run_context)
        offer = await self._export.offer(run_context)
        offered = without_taken_names(offer, {tool.name for tool in (*self.tools, *own)})
        for tool in offered:
            await self._export.note_denials(run_context, tool.name)
        return [*own, *map(self._export.tool, offered)]

    async def get_system_prompt(self, run_context: RunContextWrapper[Context]) -> str | None:
        """Return the agent's own instructions, and then the toolbox's for this run. The SDK calls this."""
        parts = await super().get_system_prompt(run_context), (await self._export.offer(run_context)).instructions
        return "\n\n".join(filter(None, parts)) or None


class _Export:
    """What the tools of one export share. With no `questions`, a run never pauses."""

    def __init__(
        self, toolbox: Toolbox, scopes: ScopesHook[RunContextWrapper[Any]] | None, questions: Questions | None
    ) -> None:
        self._toolbox, self._view = toolbox, view_of(toolbox)
        self._scopes = checked_hook(scopes, "scopes")
        self._questions = questions
        self._loading: dict[tuple[int, int], asyncio.Task[Offer]] = {}

    def tool(self, tool: Blueprint) -> FunctionTool:
        name = tool.name
        questions = self._questions if may_ask(self._view, name) else None
        may_be_withheld = bool(tool.options.condition or self._view.runtime.required)

        async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
            assert questions is not None
            return await questions.ask_if_needed(view_of(await self._scoped(context)), call_id, name, arguments)

        async def invoke(context: ToolContext[Any], arguments: str) -> _Output:
            scoped = await self._scoped(context)
            if questions is not None and context.is_tool_approved(context.tool_name, context.tool_call_id):
                return _output(await _run_approved(scoped, name, arguments, context, questions), context)
            return _output(await scoped.call(name, arguments), context)

        async def is_enabled(context: RunContextWrapper[Any], agent: object) -> bool:
            is_offered = not may_be_withheld or name in (await self._shared_offer(context)).tools
            await self.note_denials(context, name)
            return is_offered

        return FunctionTool(
            name=name,
            description=tool.definition.description,
            params_json_schema=tool.copy_of_schema(),
            on_invoke_tool=invoke,
            custom_data_extractor=_custom_data,
            strict_json_schema=False,  # Strict mode would make every optional argument required.
            needs_approval=False if questions is None else needs_approval,
            is_enabled=is_enabled if may_be_withheld or questions is not None else True,
        )

    async def offer(self, context: RunContextWrapper[Any]) -> Offer:
        return await offer_for(self._toolbox, self._scopes, context)

    async def note_denials(self, context: RunContextWrapper[Any], name: str) -> None:
        """The SDK tells a tool nothing of a rejection. But it asks for the tools before each model request."""
        if questions := self._questions:
            for call_id in questions.tickets(name):
                if context.is_tool_approved(name, call_id) is False:
                    await questions.note_denial(view_of(await self._scoped(context)), call_id, name)

    def _shared_offer(self, context: RunContextWrapper[Any]) -> asyncio.Task[Offer]:
        """The SDK asks all of a run's tools at once whether they are enabled, and one offer answers them all."""
        key = id(context), id(current_scope.get())  # The task keeps both alive, so neither id is reused meanwhile.
        if (task := self._loading.get(key)) is None or task.done():
            task = self._loading[key] = asyncio.create_task(self.offer(context))
            task.add_done_callback(lambda _: self._loading.pop(key, None))
        return task

    async def _scoped(self, context: RunContextWrapper[Any]) -> Toolbox:
        return await for_request(self._toolbox, self._scopes, context)


def _output(result: ToolResult, context: ToolContext[Any]) -> _Output:
    if others := other_files(result):
        # The SDK asks for custom data afterwards, with this call's own context.
        setattr(context, _OTHER_FILES, others)
    if shown := shown_files(result):
        return [ToolOutputText(text=result.content), *map(_part, shown)]
    return result.content


def _part(file: File) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{file.media_type};base64,{encoded(file)}"
    if file.media_type == PDF:
        return ToolOutputFileContent(file_data=url, filename=file_name(file))
    return ToolOutputImage(image_url=url)


def _custom_data(call: FunctionToolCustomDataContext) -> dict[str, Any] | None:
    files: list[File] = vars(call.tool_context).pop(_OTHER_FILES, [])
    described = [{"name": file.name, "media_type": file.media_type, "base64": encoded(file)} for file in files]
    return {"files": described} if described else None


async def _run_approved(
    toolbox: Toolbox, name: str, arguments: str, context: ToolContext[Any], questions: Questions
) -> ToolResult:
    view = view_of(toolbox)
    # The SDK has no way to ask whether `always_approve=True` was given. But only then is an unknown call id approved.
    is_always_approved = context.is_tool_approved(context.tool_name, random_call_id())
    if is_always_approved and not await questions.was_put(view, context.tool_call_id, name):
        return await toolbox.call(name, arguments, approver=lambda _: True)
    return await questions.answer(view, context.tool_call_id, name, arguments, approves=True)
