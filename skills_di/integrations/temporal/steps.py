"""What each activity does. Any of them may be repeated, and an attempt that was given up for dead may still be running.

| Step | Why a repeat is safe |
|---|---|
| open | The request's id is committed with its rows. |
| chat | A repeat first replaces the lease, so the store refuses the earlier attempt. Then it looks for the reply. |
| call | `started` is committed before a write runs, and only the first result of a call counts. |
| finish, abort | They release the lease, and then act on what the store holds. |
"""

import asyncio
from dataclasses import asdict, replace

from temporalio import activity

from skills_di.agent.hosting import (
    CallingTurn,
    CallState,
    JournalGate,
    StoredConversation,
    Turn,
    error_of,
    interruption,
    stop_elsewhere,
)
from skills_di.errors import LimitExceeded, SessionConflict, UsageError
from skills_di.injection.running.threads import wait_for
from skills_di.integrations.temporal.following import read_batch
from skills_di.integrations.temporal.questions import question_of
from skills_di.integrations.temporal.wire import PAYLOAD_BYTES, Hold, Report, Request, Step, pack, size
from skills_di.tools.hosting import Blueprint, Finished, Frame, logger


class StepGate(JournalGate):
    """For a call of which another attempt may follow, or may be running at the same time."""

    def __init__(self, conversation: StoredConversation, call: CallState, turn: CallingTurn, looks_ahead: bool) -> None:
        super().__init__(call, turn, looks_ahead)
        self._conversation = conversation
        self._may_run_again = False

    async def may_run(self, blueprint: Blueprint) -> bool:
        self._may_run_again = blueprint.options.repeatable
        return await super().may_run(blueprint)

    async def commit(self, frame: Frame, finished: Finished) -> None:
        # A worker that stops, or was given up for dead, cancels its attempt. That is not the result of the call.
        task = asyncio.current_task()
        if (
            self._may_run_again
            and task
            and task.cancelling()
            and isinstance(finished.result.exception, asyncio.CancelledError)
        ):
            return
        # The journal ignores a second result, but not the effects that would be committed with it.
        await self._conversation.refresh()
        if self.call.result is None:
            await super().commit(frame, finished)


async def open_request(turn: Turn, conversation: StoredConversation, request: Request) -> Report:
    """Begin a turn, and give its hold. Any other request is served here in full."""
    match request.method:
        case "pending":
            return _checked_size(Report(pending=tuple(turn.journal.pending())))
        case "follow":
            return await read_batch(conversation, request.place, has_workflow=request.content)
        case "cancel":
            return Report(has_stopped=await stop_elsewhere(conversation))
        case "approve":
            await turn.approve(request.call_id)
        case "deny":
            await turn.deny(request.call_id, request.content)
        case "supply":
            await turn.supply(request.call_id, request.content)
        case "answer" | "answer_with_files" | "resume":
            with turn.span():
                await turn.open(question_of(request, turn.frame.limits))
            trace = None if turn.frame.tracing is None else turn.frame.tracing.headers_of(turn.frame.context)
            _check_still_ours(turn, request.id)
            progress, seconds = await turn.progress(), turn.frame.limits.lease_seconds
            hold = Hold(
                token=conversation.hand_over(), max_steps=turn.agent.max_steps, lease_seconds=seconds, trace=trace
            )
            return Report(hold=hold, progress=progress)
    return Report()


async def progress(turn: Turn, conversation: StoredConversation, step: Step) -> Report:
    await conversation.borrow(step.hold.token)
    return Report(progress=await turn.progress())


async def chat(turn: Turn, conversation: StoredConversation, step: Step) -> Report:
    await _check_not_stopped(conversation, step)
    if activity.info().attempt == 1:
        await conversation.borrow(step.hold.token)
    else:
        await conversation.revoke(step.hold.token)
        await conversation.acquire()
        _check_still_ours(turn, step.request_id)
    if turn.journal.steps == step.replies and not turn.journal.calls:
        await turn.chat()
    return Report(progress=await turn.progress(), hold=replace(step.hold, token=conversation.hand_over()))


async def call(turn: Turn, conversation: StoredConversation, step: Step) -> Report:
    await _check_not_stopped(conversation, step)
    await conversation.borrow(step.hold.token)
    await turn.frame.load_secrets()
    state = turn.journal.calls.get(step.call_id)
    status = await turn.call(step.call_id, run=step.run)
    # Later calls wait for a write that timed out, and only this process can see it end.
    for ended in conversation.runtime.straggling(conversation.party, writes_only=True):
        await wait_for(ended)
    if state is not None:
        _report_what_stays_behind(conversation, state.tool)
    # Only the last call to end reports progress. If each listed the others, the history would grow quadratically.
    return Report(status=status, progress=None if turn.journal.calls else await turn.progress())


def _report_what_stays_behind(conversation: StoredConversation, tool: str) -> None:
    # Only a warning, because libraries set these for their own use.
    if names := sorted(variable.name for variable in conversation.keeper.variables):
        logger.warning(
            "tool `%s` set the context variables %s, which later calls on Temporal will not see. Use an Implicit.",
            tool,
            names,
        )
    if conversation.has_unstored_implicits:
        raise UsageError(
            f"tool `{tool}` ran, but set an implicit that is secret or has no JSON form, which later calls on "
            "Temporal would not see. Have it set an id instead, and give the agent a loader that looks the value up."
        )


async def finish(turn: Turn, conversation: StoredConversation, step: Step) -> Report:
    """Free the session, and say what the turn came to."""
    await conversation.revoke(step.hold.token)
    await conversation.refresh()
    journal = turn.journal
    pending = tuple(journal.pending())
    if not journal.is_turn_of(step.request_id) or (not pending and (journal.calls or journal.awaits_reply)):
        raise _superseded(turn)
    return _checked_size(Report(pending=pending) if pending else Report(text=turn.answer()))


async def abort(turn: Turn, conversation: StoredConversation, step: Step) -> Report:
    """Free the session after a failure or a cancellation, and leave its history valid."""
    await conversation.revoke(step.hold.token)
    await conversation.refresh()
    if turn.journal.is_turn_of(step.request_id) and not turn.journal.is_over:
        await conversation.acquire()
        if turn.journal.is_turn_of(step.request_id):
            await turn.abort(interruption(None) if step.failure is None else error_of(asdict(step.failure)))
    return Report()


async def _check_not_stopped(conversation: StoredConversation, step: Step) -> None:
    if await conversation.was_asked_to_stop(step.hold.token):
        raise interruption(None)


def _check_still_ours(turn: Turn, request_id: str) -> None:
    if not turn.journal.is_turn_of(request_id):
        raise _superseded(turn)


def _superseded(turn: Turn) -> SessionConflict:
    return SessionConflict(
        f"a writer outside this workflow took session {turn.conversation.id!r} in the middle of the turn. "
        "Read the session again before going on."
    )


def _checked_size(outcome: Report) -> Report:
    if (found := size(pack(outcome))) > PAYLOAD_BYTES:
        what = "the arguments of the pending calls take" if outcome.pending else "the answer takes"
        raise LimitExceeded(
            f"{what} {found:,} bytes as JSON, and at most {PAYLOAD_BYTES:,} can pass through Temporal. Nothing is "
            "lost: use agent.session(id) on the same store to read it, or go on with answer(text)."
        )
    return outcome
