"""The door: every call, on every path, is validated, decided, run and logged here.

find -> when? -> read-only? -> parse -> validate -> fill Depends -> policy -> approval -> review
     -> hidden loaders -> body -> clean-up -> hide secrets -> cut -> log -> commit
"""

import asyncio
import inspect
from contextvars import Context
from dataclasses import replace
from functools import partial
from typing import Any

from skills_di.errors import ToolError, UsageError
from skills_di.injection.implicit import Implicit
from skills_di.injection.plans.compiler import MissingArgument
from skills_di.injection.plans.injector import Purpose
from skills_di.injection.running.run import Run
from skills_di.injection.running.supervision import TimedOut, supervise
from skills_di.injection.running.threads import changes, on_thread
from skills_di.injection.state import current_scope
from skills_di.messages import ToolCall
from skills_di.tools.audit import logs
from skills_di.tools.calling.frame import Frame, active
from skills_di.tools.calling.gates import Approver, Gate
from skills_di.tools.calling.policy import denial, read_decision
from skills_di.tools.calling.screening import Attempt, Screening
from skills_di.tools.offer import Offer
from skills_di.tools.options import wire_name
from skills_di.tools.results import (
    FAILED,
    UNKNOWN,
    Effects,
    Finished,
    Paused,
    ToolResult,
    got_no_reply,
    interrupted,
    render,
    result_of,
)
from skills_di.tools.schemas.arguments import invalid_arguments

NOBODY_TO_ASK = "This call needs approval or an answer from outside, and nobody can be asked here. It did not run."


async def take_call(frame: Frame, offer: Offer, attempt: Attempt, gate: Gate) -> Finished | Paused | None:
    """Take a call as far as the gate allows. None if the gate held it back, with neither a result nor a question.

    A failure of the call is its result. Only a cancellation, or an error of the gate itself, is raised.
    """
    screening = Screening(frame, offer, attempt, gate)
    if frame.log is not None and attempt.settled is None:
        await frame.load_secrets()
    if (settled := attempt.settled) is not None:
        result = _success(screening, settled.value) if settled.error is None else _failure(screening, settled.error)
        return await _finish(screening, gate, result)
    try:
        paused = await screening.check(attempt.arguments, attempt.version)
        if paused is not None and gate.approver is not None and not (paused.call.needs_result or paused.for_review):
            await _ask(gate.approver, paused.call)
            # The scope or the policy may have changed while the approver was thinking.
            paused = await screening.check(paused.frozen, paused.call.version)
    except Exception as error:
        return await _refuse(screening, gate, error)
    if paused is not None and not (paused.for_review and gate.looks_ahead):
        return paused if await gate.keep(paused) else await _refuse(screening, gate, ToolError(NOBODY_TO_ASK))
    if gate.looks_ahead or not await gate.may_run(screening.blueprint):
        return None
    if frame.tracing is None:
        return await _run(screening, gate)
    with frame.tracing.call_span(screening.blueprint.name, attempt.id, frame.session_id, screening.context) as span:
        finished = await _run(screening, gate)
        if finished is not None and finished.result.is_error:
            frame.tracing.fail(span, finished.result.exception)
        return finished


async def _ask(approver: Approver, call: ToolCall) -> None:
    answer = approver(call)
    decision = read_decision(await answer if inspect.isawaitable(answer) else answer)
    if decision.verdict != "allow":
        raise denial(decision.reason)


async def _refuse(screening: Screening, gate: Gate, error: Exception) -> Finished | None:
    if gate.looks_ahead:
        return None
    result, frame = _failure(screening, error), screening.frame
    if frame.tracing is not None:
        # A name that the model made up is its text, which no span holds.
        name = screening.blueprint.name if hasattr(screening, "blueprint") else "_OTHER"
        with frame.tracing.call_span(name, screening.attempt.id, frame.session_id, frame.context.copy()) as span:
            frame.tracing.fail(span, error)
    if screening.attempt.has_started:
        result = replace(result, content=f"Error: {interrupted(writes=True)} It was not run again. {result.content}")
    return await _finish(screening, gate, result)


async def _run(screening: Screening, gate: Gate) -> Finished | None:
    blueprint, context, run = screening.blueprint, screening.context, Run(asyncio.get_running_loop())
    assert blueprint.injector is not None
    before = context.copy()
    args, kwargs = blueprint.call_form(screening.values)
    if blueprint.writes:
        screening.active.note_write()
        run.drain_seconds = screening.frame.limits.drain_seconds
    try:
        plan = blueprint.injector.plan(context[current_scope], Purpose.TOOL, len(args), kwargs)
        screening.nodes |= plan.nodes
        timeout, detach = blueprint.options.timeout, partial(screening.frame.note_straggler, blueprint.writes)
        value = await supervise(plan, context, args, kwargs, run=run, timeout=timeout, on_detach=detach)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        screening.active.has_ended = True
        began = run.began and not screening.active.is_queued
        may_have_written = (blueprint.writes and began) or screening.active.has_written or screening.attempt.has_started
        if not isinstance(error, TimedOut) and gate.is_suspended(was_cancelled=run.stopped is not None):
            if run.stopped is not None:
                raise
            return None
        if run.stopped is None:
            _collect_settings(before, context, screening.effects)
        else:  # It was given up, and may still be running. Only what it has spent counts.
            screening.effects = Effects(usage=list(screening.effects.usage), requests=list(screening.effects.requests))
            if isinstance(error, asyncio.CancelledError):
                text = f"Error: {interrupted(writes=may_have_written)}"
                await _finish(screening, gate, ToolResult(text, True, exception=error))
                raise
        is_unknown = (
            blueprint.writes and run.began and (run.has_returned or screening.active.has_written or got_no_reply(error))
        )
        is_unknown = may_have_written if isinstance(error, TimedOut) else is_unknown
        return await _finish(screening, gate, _failure(screening, error, is_unknown=is_unknown))
    screening.active.has_ended = True
    _collect_settings(before, context, screening.effects)
    return await _finish(screening, gate, _success(screening, value, blueprint.returns))


def _collect_settings(before: Context, after: Context, effects: Effects) -> None:
    """Find the implicits and raw context variables that a tool set."""
    for variable, value in changes(before, after).items():
        if variable is current_scope:
            for key, entry in value.entries.items():
                is_value = isinstance(key, Implicit) and not key.identity and entry.override.signature is None
                if is_value and entry is not before[current_scope].entries.get(key):
                    effects.implicits[key] = entry.override
        # `decimal` sets its variable when it is first used, which does not mean that the tool wants it kept.
        elif variable is not active and variable is not logs.active_log and variable.name != "decimal_context":
            effects.variables[variable] = value


def _success(screening: Screening, value: Any, returns: Any = Any) -> ToolResult:
    frame = screening.frame
    try:
        return result_of(value, frame.secrets, frame.limits, returns)
    except ToolError as refusal:
        return _failure(screening, refusal)
    except Exception as cause:
        error = UsageError(f"tool `{screening.attempt.tool}` returned a {type(value).__name__}, which cannot be sent.")
        error.__cause__ = cause
        logs.report(str(error), error, frame.secrets)
        return ToolResult("Error: the tool ran, but its result cannot be sent as text or JSON.", True, value, error)


def _failure(screening: Screening, error: BaseException, *, is_unknown: bool = False) -> ToolResult:
    frame = screening.frame
    if isinstance(error, MissingArgument):
        error = invalid_arguments([f"{error.name}: Field required, as no value for it is known here. Supply it."])
    if isinstance(error, ToolError):
        text = f"Error: {error}"
    elif isinstance(error, TimedOut):
        text = f"Error: the call timed out: {error}. {UNKNOWN if is_unknown else ''}".rstrip()
    else:
        session = "" if frame.session_id is None else f" of session {frame.secrets.hide(frame.session_id)!r}"
        logs.report(
            f"tool `{screening.attempt.tool}` failed in call {screening.attempt.id!r}{session}", error, frame.secrets
        )
        text = f"{FAILED} {UNKNOWN}" if is_unknown else FAILED
    return ToolResult(render(text, frame.secrets, frame.limits.result_chars), True, exception=error)


async def _finish(screening: Screening, gate: Gate, result: ToolResult) -> Finished:
    frame, effects = screening.frame, screening.effects
    if effects.tables:
        kept = [] if result.is_error else effects.tables
        effects.tables = [(name, frame.secrets.hide_within(rows)) for name, rows in kept]
    finished = Finished(result, effects)
    try:
        # If a call's own commit was cancelled, the turn settles it afterwards. It has its entry already.
        if frame.log is not None and screening.attempt.id not in frame.logged:
            frame.logged.add(screening.attempt.id)
            await _log(screening, frame.log, result)
    finally:  # Even if the turn is cancelled meanwhile: the call has happened.
        await gate.commit(frame, finished)
    return finished


async def _log(screening: Screening, log: logs.Log, result: ToolResult) -> None:
    attempt, frame, blueprint = screening.attempt, screening.frame, screening.offer.get(screening.attempt.tool)
    if attempt.settled is not None and attempt.version is not None:
        # The tool need not be on offer: the process in which a call is decided may never have set its skill up.
        tool, version = blueprint.name if blueprint else wire_name(attempt.tool), attempt.version
        inputs = attempt.arguments, dict.fromkeys(attempt.arguments, "model")
    elif blueprint is not None:
        tool, version = blueprint.name, blueprint.version
        inputs = logs.describe_inputs(blueprint, screening.values, "model", screening.nodes)
    else:
        return
    entry = logs.new_entry(tool, version, attempt.id, frame.session_id, inputs, result, screening.started)
    await on_thread(logs.record, log, entry, blueprint, frame.secrets)
