"""The one door: every call, from any host, is validated, reviewed, run and recorded here."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple

from skills_di.errors import ToolError, UsageError
from skills_di.injection.plans.compiler import MissingArgument
from skills_di.injection.plans.graph import Node
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.running.supervision import TimedOut, supervise
from skills_di.injection.running.threads import on_thread, wait_for
from skills_di.injection.secrets import hide_within
from skills_di.injection.state import current_scope
from skills_di.messages import ToolCall
from skills_di.tools.audit import logs
from skills_di.tools.calling.current import Active, Call, active, new_call_id
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.policy import Decision, denial, read_decision
from skills_di.tools.calling.tables import DataTables
from skills_di.tools.catalog import runs_read_only
from skills_di.tools.results import ToolResult, render
from skills_di.tools.schemas.arguments import invalid_arguments, read_arguments
from skills_di.tools.schemas.freezing import freeze, shown
from skills_di.tools.tool import Tool

Approver = Callable[[ToolCall], bool | Decision | Awaitable[bool | Decision]]
FAILED = "Error: the tool failed."
NOBODY_TO_ASK = "This call needs approval or an answer from outside, and nobody can be asked here. It did not run."
UNKNOWN = "It may or may not have taken effect: outcome unknown. Check before trying it again."


class Request(NamedTuple):
    """A call that cannot run until someone decides."""

    call: ToolCall
    frozen: dict[str, Any]
    """The arguments to validate again when it runs."""


class Dispatch:
    """One call on its way through the door: `review`, then `run`. Neither raises, except to be cancelled."""

    def __init__(self, frame: Frame, tool: Tool | str, call_id: str, *, trial: bool = False) -> None:
        """A `trial` only looks ahead at a call that cannot run yet, so its refusal is not logged."""
        self._trial = trial
        self._frame = frame
        self._wanted = tool
        self._id = call_id
        self._started = time.perf_counter()
        self._tool: Tool | None = None
        self._sent: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._nodes: dict[str, Node] = {}
        self.result: ToolResult | None = None
        """Known before it is logged."""

    @property
    def tool(self) -> Tool:
        assert self._tool is not None
        return self._tool

    async def review(self, arguments: Any, *, approved: str | None = None) -> ToolResult | Request | None:
        """A refusal, a request for a decision, or None if the call may run. No hidden loader of the tool runs here.

        `approved` is the version for which `arguments`, frozen by an earlier request, were approved.
        """
        frame, wanted = self._frame, self._wanted
        try:
            self._tool = wanted if isinstance(wanted, Tool) else frame.runtime.catalog.find(wanted, frame.read_only)
            if frame.read_only and not runs_read_only(self.tool):
                raise ToolError(f"`{self.tool.name}` may write, and only reading is allowed here.")
            if approved is not None and approved != self.tool.version:
                raise ToolError("The tool has changed since this call was approved, so it did not run.")
            if frame.runtime.stragglers:
                await self._after_unfinished_writes()
            self._sent = read_arguments(arguments, frame.limits)
            self._context = self._new_context(body=True)
            self._values = self._validate(self._sent, frozen=approved is not None)
            blueprint = self.tool._blueprint
            if frame.policing or blueprint.options.approval or blueprint.injector is None:
                return await self._decide(approved is not None)
        except Exception as error:
            return await self.refuse(error)
        return None

    async def run(self) -> ToolResult:
        if (tracing := self._frame.tracing) is None:
            return await self._run()
        attributes = {
            "gen_ai.tool.name": self.tool.name,
            "gen_ai.tool.call.id": self._id,
            "gen_ai.tool.type": "function",
            "gen_ai.conversation.id": self._frame.session_id,
        }
        with tracing.span("execute_tool", self.tool.name, self._context, attributes) as span:
            result = await self._run()
            if result.is_error:
                tracing.fail(span, result.exception)
            return result

    async def refuse(self, error: BaseException) -> ToolResult:
        return await self._recorded(self._failure(error))

    async def _after_unfinished_writes(self) -> None:
        frame = self._frame
        callers = frame.parent.enclosing() if frame.parent else ()
        if any(
            outer.runtime is frame.runtime and outer.conversation.party == frame.conversation.party for outer in callers
        ):
            return  # The unfinished write may be the very tool that makes this call.
        try:
            async with asyncio.timeout(self.tool._blueprint.options.timeout):
                for ended in frame.runtime.straggling(frame.conversation.party, writes_only=True):
                    await wait_for(ended)
        except TimeoutError:
            raise ToolError("An earlier write has not ended yet, so this call did not run.") from None

    def _new_context(self, *, body: bool, frame: Frame | None = None) -> Context:
        own = self._frame
        call = Call(
            id=self._id,
            tool=self.tool.name,
            session_id=own.session_id,
            read_only=own.read_only or not self.tool.writes,
            _identity=own.identity,
        )
        frame = frame or own
        tables = DataTables(frame.conversation.tables)
        return frame.new_context(Active(frame, call, tables, self.tool._blueprint if body else None))

    def _validate(self, sent: dict[str, Any], *, frozen: bool) -> dict[str, Any]:
        return self._context.run(self.tool._blueprint.parameters.validate, sent, self._frame.limits, frozen=frozen)

    async def _decide(self, approved: bool) -> Request | None:
        blueprint = self.tool._blueprint
        if blueprint.injector is not None and not blueprint.fillable <= self._values.keys():
            args, kwargs = blueprint.call_form(self.tool._bound, self._values)
            context = self._new_context(body=False)
            plan = blueprint.injector.plan(context[current_scope], Purpose.FILL, len(args), kwargs)
            self._values |= await supervise(plan, context, args, kwargs, timeout=blueprint.options.timeout)
            self._nodes |= plan.nodes
        ask = None
        for frame in self._frame.policing:
            decision = await self._consult(frame)
            if decision.verdict == "deny":
                raise ToolError(denial(decision.reason))
            ask = decision.reason if decision.verdict == "ask" else ask
        if not approved and ask is None and await self._needs_approval():
            ask = ""
        if blueprint.injector is not None and (approved or ask is None):
            return None
        frozen, self._values = freeze(
            blueprint.parameters, self._sent, self._values, partial(self._validate, frozen=True)
        )
        if hide_within(frozen, self._frame.secrets) != frozen:
            raise UsageError("an argument holds a secret, which is never stored, so the call cannot wait for approval.")
        needs_result = approved or ask is None
        return Request(self._proposal(self._frame.hide(ask or ""), needs_result), frozen)

    def _proposal(self, reason: str = "", needs_result: bool = False) -> ToolCall:
        arguments = shown(self.tool._blueprint.parameters, self._sent, self._values)
        return ToolCall(
            id=self._id,
            tool=self.tool.name,
            arguments=hide_within(arguments, self._frame.secrets),
            version=self.tool.version,
            writes=self.tool.writes,
            reason=reason,
            needs_result=needs_result,
        )

    async def _consult(self, frame: Frame) -> Decision:
        assert frame.runtime.policy is not None
        try:
            return read_decision(await self._hook(frame.runtime.policy.injector, (self._proposal(),), {}, frame))
        except ToolError as error:
            return Decision.deny(str(error))
        except Exception as error:
            logs.report(f"the policy failed on `{self.tool.name}`, so the call is denied", error, self._frame.secrets)
            return Decision.deny()

    async def _needs_approval(self) -> bool:
        blueprint = self.tool._blueprint
        if (predicate := blueprint.options.predicate) is None:
            return bool(blueprint.options.approval)
        answer = await self._hook(predicate, (), blueprint.predicate_arguments(self._values), self._frame)
        if answer is None:  # A forgotten `return` must not let the call through.
            raise UsageError(f"{predicate.subject} returned None. Return True or False.")
        return bool(answer)

    async def _hook(self, hook: Injector, args: tuple[Any, ...], kwargs: Mapping[str, Any], frame: Frame) -> Any:
        context = self._new_context(body=False, frame=frame)
        return await supervise(
            hook.plan(context[current_scope], Purpose.HOOK, len(args), kwargs), context, args, kwargs
        )

    async def _run(self) -> ToolResult:
        frame, blueprint, context = self._frame, self.tool._blueprint, self._context
        assert blueprint.injector is not None
        before = context.copy()
        args, kwargs = blueprint.call_form(self.tool._bound, self._values)
        detach = partial(frame.note_straggler, self.tool.writes)
        frame.conversation.has_written |= self.tool.writes
        try:
            plan = blueprint.injector.plan(context[current_scope], Purpose.TOOL, len(args), kwargs)
            self._nodes |= plan.nodes
            value = await supervise(plan, context, args, kwargs, timeout=blueprint.options.timeout, on_detach=detach)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if _we_are_cancelled(error):
                await self._recorded(ToolResult(interrupted(self.tool.writes), True, exception=error))
                raise
            if not isinstance(error, TimedOut):
                frame.keep_writes(before, context)
            return await self.refuse(error)
        frame.keep_writes(before, context)
        now = before[active]
        frame.published += now.tables._published if now and now.tables is not None else ()
        return await self._recorded(self._success(value))

    def _success(self, value: Any) -> ToolResult:
        try:
            return ToolResult(render(value, self._frame.secrets, self._frame.limits.result_chars), value=value)
        except Exception as cause:
            error = UsageError(f"tool `{self.tool.name}` returned a {type(value).__name__}, which cannot be sent.")
            error.__cause__ = cause
            logs.report(str(error), error, self._frame.secrets)
            return ToolResult("Error: the tool ran, but its result cannot be sent as text or JSON.", True, value, error)

    def _failure(self, error: BaseException) -> ToolResult:
        if isinstance(error, MissingArgument):
            error = invalid_arguments([f"{error.name}: Field required, as no value for it is known here. Supply it."])
        if isinstance(error, ToolError):
            text = f"Error: {error}"
        elif isinstance(error, TimedOut):
            text = f"Error: the call timed out: {error}. {UNKNOWN if self.tool.writes else ''}".rstrip()
        else:
            logs.report(f"tool `{self.tool.name if self._tool else self._wanted}` failed", error, self._frame.secrets)
            text = FAILED
        return ToolResult(render(text, self._frame.secrets, self._frame.limits.result_chars), True, exception=error)

    async def _recorded(self, result: ToolResult) -> ToolResult:
        frame, self.result = self._frame, result
        if frame.log is not None and self._tool is not None and not self._trial:
            record = partial(
                logs.record,
                frame.log,
                self.tool._blueprint,
                call_id=self._id,
                session_id=frame.session_id,
                values=self._values,
                given_by="model",
                nodes=self._nodes,
                result=result,
                started=self._started,
                ended=time.perf_counter(),
                secrets=frame.secrets,
            )
            await on_thread(record)
        return result


def _we_are_cancelled(error: BaseException) -> bool:
    """False if the tool only awaited something that was cancelled, which is its own failure."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def interrupted(writes: bool) -> str:
    return f"Error: the call was interrupted. {UNKNOWN if writes else ''}".rstrip()


async def dispatch(
    frame: Frame, tool: Tool | str, arguments: Any, *, approver: Approver | None = None, call_id: str | None = None
) -> ToolResult:
    """Take a call all the way, where there is no session to pause."""
    call_id = call_id or new_call_id()
    step = Dispatch(frame, tool, call_id)
    outcome = await step.review(arguments)
    if isinstance(outcome, Request) and not outcome.call.needs_result:
        try:
            await _approve(outcome.call, approver)
        except Exception as error:
            return await step.refuse(error)
        # Reviewed afresh: the scope or the policy may have changed while the approver was thinking.
        outcome = await step.review(outcome.frozen, approved=outcome.call.version)
    if isinstance(outcome, Request):
        return await step.refuse(ToolError(NOBODY_TO_ASK))
    return outcome or await step.run()


async def _approve(call: ToolCall, approver: Approver | None) -> None:
    if approver is None:
        raise ToolError(NOBODY_TO_ASK)
    answer = approver(call)
    decision = read_decision(await answer if inspect.isawaitable(answer) else answer)
    if decision.verdict != "allow":
        raise ToolError(denial(decision.reason))
