"""What each activity does. Any of them may be repeated, and an attempt that was given up for dead may still be running.

| Step | Why a repeat is safe |
|---|---|
| open | The request's id is committed with its rows. |
| chat | A repeat first replaces the lease, so the store refuses the earlier attempt. Then it looks for the reply. |
| call | `started` is committed before a write runs, and only the first result of a call counts. |
| finish, abort | They release the lease, and then act on what the store holds. |
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from temporalio import activity

from skills_di.errors import LimitExceeded, SessionConflict, UsageError
from skills_di.injection.running.threads import wait_for
from skills_di.integrations.temporal.outputs import SchemaOutput
from skills_di.integrations.temporal.turns import StepTurn
from skills_di.integrations.temporal.wire import PAYLOAD_BYTES, Hold, Outcome, Request, Step, pack, size
from skills_di.tools.audit.logs import logger


async def open_request(turn: StepTurn, request: Request) -> Outcome:
    """Begin a turn, and give its hold. Any other request is served here in full."""
    if request.method == "pending":
        return _checked_size(Outcome(pending=tuple(turn.journal.pending())))
    if request.method in ("answer", "resume"):
        return await _begin(turn, request)
    await _decide(turn, request)
    return Outcome()


async def _begin(turn: StepTurn, request: Request) -> Outcome:
    if request.method == "resume" and not turn.journal.messages:
        raise UsageError("this session has no turn to resume. Start one with answer(text).")
    if request.method == "resume" and turn.journal.typed and request.output is None:
        raise UsageError("this turn was asked for a typed answer. Give the type again: resume(output=...).")
    turn.output = None if request.output is None else SchemaOutput(request.output)
    await turn.prepare()
    async with turn.ledger.acquired(keep=True) as token:
        if request.id not in turn.journal.requests:
            async with turn.recorded_as(request.id):
                if request.method == "answer":
                    await turn.begin(request.content)
        if not turn.is_of(request.id):
            raise _superseded(turn)
        hold = Hold(token=token, max_steps=turn.engine.max_steps, lease_seconds=turn.frame.limits.lease_seconds)
        return Outcome(hold=hold, progress=await turn.progress())


async def _decide(turn: StepTurn, request: Request) -> None:
    if request.id in turn.journal.requests:
        return
    turn.waiting(request.call_id)  # Before the lease, which would make the session if there is none.
    async with turn.ledger.acquired(keep=False):
        if request.id in turn.journal.requests:
            return
        async with turn.recorded_as(request.id):
            if request.method == "approve":
                await turn.approve(request.call_id)
            elif request.method == "deny":
                await turn.deny(request.call_id, request.content)
            else:
                await turn.supply(request.call_id, request.content)


async def progress(turn: StepTurn, step: Step) -> Outcome:
    async with _holding(turn, step):
        return Outcome(progress=await turn.progress())


async def chat(turn: StepTurn, step: Step) -> Outcome:
    turn.output = None if step.output is None else SchemaOutput(step.output)
    async with _holding(turn, step, fence=activity.info().attempt > 1) as hold:
        if turn.journal.steps == step.replies:
            await turn.chat()
        return Outcome(hold=hold, progress=await turn.progress())


async def call(turn: StepTurn, step: Step) -> Outcome:
    conversation = turn.frame.conversation
    async with _holding(turn, step):
        state = turn.journal.calls.get(step.call_id)
        status = await turn.call(step.call_id, run=step.run)
        # Later calls wait for a write that timed out, and only this process can see it end.
        for ended in conversation.runtime.straggling(conversation.party, writes_only=True):
            await wait_for(ended)
    if state is not None:
        _report_what_stays_behind(turn, state.tool)
    # Only from the last call to end: a list of the others in each result would grow as the square of their number.
    return Outcome(status=status, progress=None if turn.journal.calls else await turn.progress())


def _report_what_stays_behind(turn: StepTurn, tool: str) -> None:
    conversation = turn.frame.conversation
    # Only a warning, because libraries set these for their own use: `decimal` does.
    if names := sorted(variable.name for variable in conversation.owner.variables):
        logger.warning(
            "tool `%s` set the context variables %s, which later calls on Temporal will not see. Use an Implicit.",
            tool,
            names,
        )
    if conversation.unsaved:
        raise UsageError(
            f"tool `{tool}` ran, but set an implicit that is secret or has no JSON form, which later calls on "
            "Temporal would not see. Have it set an id instead, and give the agent a loader that looks the value up."
        )


async def finish(turn: StepTurn, step: Step) -> Outcome:
    """Free the session, and say what the turn came to."""
    await turn.ledger.revoke(step.hold.token)
    await turn.ledger.refresh()
    journal = turn.journal
    pending = tuple(journal.pending())
    if not turn.is_of(step.request_id) or (not pending and (journal.calls or journal.awaits_reply)):
        raise _superseded(turn)
    return _checked_size(Outcome(pending=pending) if pending else Outcome(text=turn.answer()))


async def abort(turn: StepTurn, step: Step) -> Outcome:
    """Free the session after a failure or a cancellation, and leave its history valid."""
    await turn.ledger.revoke(step.hold.token)
    await turn.ledger.refresh()
    if turn.is_of(step.request_id) and turn.journal.calls:
        async with turn.ledger.acquired(keep=False):
            if turn.is_of(step.request_id):
                await turn.close_calls("The turn was interrupted.")
    return Outcome()


@asynccontextmanager
async def _holding(turn: StepTurn, step: Step, *, fence: bool = False) -> AsyncIterator[Hold]:
    """Be the session's writer, with the skills set up. `fence` shuts earlier attempts out, and changes the hold."""
    ledger, runtime = turn.ledger, turn.engine.runtime
    if not fence:
        async with ledger.borrowed(step.hold.token):
            await runtime.catalog.set_up(runtime.owner)
            yield step.hold
        return
    await ledger.revoke(step.hold.token)
    async with ledger.acquired(keep=True) as token:
        if not turn.is_of(step.request_id):
            raise _superseded(turn)
        await runtime.catalog.set_up(runtime.owner)
        yield replace(step.hold, token=token)


def _superseded(turn: StepTurn) -> SessionConflict:
    return SessionConflict(
        f"a writer outside this workflow took session {turn.ledger.id!r} in the middle of the turn. "
        "Read the session again before going on."
    )


def _checked_size(outcome: Outcome) -> Outcome:
    if (found := size(pack(outcome))) > PAYLOAD_BYTES:
        what = "the arguments of the pending calls take" if outcome.pending else "the answer takes"
        raise LimitExceeded(
            f"{what} {found:,} bytes as JSON, and at most {PAYLOAD_BYTES:,} can pass through Temporal. Nothing is "
            "lost: use agent.session(id) on the same store to read it, or go on with answer(text)."
        )
    return outcome
