"""A `Toolbox` as a pydantic-ai toolset, and pydantic-ai's models as ours."""

import copy
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_core import SchemaValidator, core_schema

from skills_di._extras import needs_extra
from skills_di.files import File
from skills_di.integrations.approvals import Questions, may_ask
from skills_di.integrations.offers import depends_on_caller, offer_for
from skills_di.integrations.pydantic_ai_model import as_model
from skills_di.integrations.returned_files import other_files, shown_files
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import (
    Blueprint,
    Offer,
    ScopesHook,
    Toolbox,
    ToolResult,
    View,
    checked_hook,
    for_request,
    view_of,
)

with needs_extra("Exporting to pydantic-ai", "pydantic-ai"):
    from pydantic_ai import RunContext
    from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
    from pydantic_ai.messages import BinaryContent, ModelResponse, ToolReturn, ToolReturnPart
    from pydantic_ai.tools import ToolAnnotations, ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

__all__ = ["as_model", "as_toolset"]

Deps = TypeVar("Deps")
_ASKED = "skills_di.asked"
_LEFT_TO_THE_TOOLBOX = SchemaValidator(core_schema.any_schema())


def as_toolset(
    toolbox: Toolbox, *, scopes: ScopesHook[RunContext[Deps]] | None = None, pause: bool = False
) -> AbstractToolset[Deps]:
    """Make a toolset for `Agent(toolsets=[...])`, which gives each run step its scope's tools and instructions.

    You still close the toolbox yourself.

    Args:
        scopes: A sync or async function from the `RunContext` to scopes: `lambda ctx: [user.bind(ctx.deps.id)]`.
        pause: End the run with `DeferredToolRequests` when a call needs approval and the toolbox has no approver.
            Otherwise such a call is refused.
    """
    require_values(pause=pause)
    return _Toolset(toolbox, checked_hook(scopes, "scopes"), pause)


class _Toolset(AbstractToolset[Deps]):
    def __init__(self, toolbox: Toolbox, scopes: ScopesHook[RunContext[Deps]] | None, pause: bool) -> None:
        self._toolbox = toolbox
        self._view = view_of(toolbox)
        self._scopes = scopes
        self._pause = pause
        self._questions = Questions()
        self._step_offer: Offer | None = None
        """Set only on a copy that serves one step of one run."""

    @property
    def id(self) -> None:
        return None

    async def for_run_step(self, ctx: RunContext[Deps]) -> AbstractToolset[Deps]:
        """Load the offer once, so that a step's instructions are about that step's tools."""
        if not depends_on_caller(self._view):
            return self
        step = copy.copy(self)
        step._step_offer = await offer_for(self._toolbox, self._scopes, ctx)  # noqa: SLF001
        return step

    async def _offer(self, ctx: RunContext[Deps]) -> Offer:
        return self._step_offer or await offer_for(self._toolbox, self._scopes, ctx)

    async def get_instructions(self, ctx: RunContext[Deps]) -> str | None:
        return (await self._offer(ctx)).instructions or None

    async def get_tools(self, ctx: RunContext[Deps]) -> dict[str, ToolsetTool[Deps]]:
        offer = await self._offer(ctx)
        await self._note_denials(ctx)
        return {
            name: ToolsetTool(
                toolset=self, tool_def=_describe(tool), max_retries=ctx.max_retries, args_validator=_LEFT_TO_THE_TOOLBOX
            )
            for name, tool in offer.tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Deps], tool: ToolsetTool[Deps]
    ) -> str | ToolReturn:
        scoped = await for_request(self._toolbox, self._scopes, ctx)
        if self._pause and may_ask(self._view, name):
            result = await self._call_or_defer(view_of(scoped), name, tool_args, ctx)
        else:
            result = await scoped.call(name, tool_args)
        if result.is_error:
            # Not ModelRetry, which would urge the model to repeat a denied write, and end the run at the second error.
            raise ToolFailed(result.content)
        return _with_files(result) if result.files else result.content

    async def _call_or_defer(
        self, view: View, name: str, arguments: dict[str, Any], ctx: RunContext[Deps]
    ) -> ToolResult:
        questions, ticket = self._questions, _ticket(ctx, ctx.tool_call_id)
        if ctx.tool_call_approved:
            question = await questions.find(view, ticket, name, arguments)
            is_for_it = question is not None and _last_asked(ctx) in (None, question.call_id)
            is_stale = await questions.was_answered(view, ticket, name) or await questions.has_expired(
                view, ticket, name
            )
            if is_for_it or is_stale:
                return await questions.answer(view, ticket, name, arguments, approves=True)
        # Any other approval was given in another process, or edits the arguments. It is asked about again, and not run.
        outcome = await questions.call(view, ticket, name, arguments, must_ask=ctx.tool_call_approved)
        if isinstance(outcome, ToolResult):
            return outcome
        _note_asked(ctx, outcome.id)
        raise ApprovalRequired({"arguments": outcome.arguments, "reason": outcome.reason})

    async def _note_denials(self, ctx: RunContext[Deps]) -> None:
        """pydantic-ai tells a toolset nothing of a denial. But it is in the history by the next model request."""
        for part in ctx.messages[-1].parts if self._questions and ctx.messages else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                view = view_of(await for_request(self._toolbox, self._scopes, ctx))
                await self._questions.note_denial(view, _ticket(ctx, part.tool_call_id), part.tool_name)


def _with_files(result: ToolResult) -> ToolReturn:
    shown, others = [*map(_binary, shown_files(result))], [*map(_binary, other_files(result))]
    value = [result.content, *shown] if shown else result.content
    return ToolReturn(value, metadata={"files": others} if others else None)


def _binary(file: File) -> BinaryContent:
    return BinaryContent.narrow_type(BinaryContent(file.data, media_type=file.media_type, identifier=file.name))


def _note_asked(ctx: RunContext[Any], question_id: str) -> None:
    """Mark the history with the question. An older answer then cannot pass for the answer to this one."""
    for index, reply in reversed(list(enumerate(ctx.messages))):
        if isinstance(reply, ModelResponse):
            metadata = reply.metadata or {}
            asked = {**metadata.get(_ASKED, {}), ctx.tool_call_id: question_id}
            ctx.messages[index] = replace(reply, metadata={**metadata, _ASKED: asked})
            return


def _last_asked(ctx: RunContext[Any]) -> str | None:
    reply = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    asked: dict[str | None, str] = ((reply and reply.metadata) or {}).get(_ASKED, {})
    return asked.get(ctx.tool_call_id)


def _ticket(ctx: RunContext[Any], call_id: str | None) -> str:
    return f"{ctx.conversation_id} {call_id}"  # Some models give every conversation the same ids.


def _describe(tool: Blueprint) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name,
        description=tool.definition.description,
        parameters_json_schema=tool.copy_of_schema(),
        strict=False,
        sequential=tool.options.exclusive,
        annotations=ToolAnnotations(read_only=not tool.writes, idempotent=tool.options.repeatable),
    )
