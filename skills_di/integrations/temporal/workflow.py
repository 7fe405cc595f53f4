"""The workflow: one request to a session. For a turn, it is `run_turn` over activities.

It ends with the turn, so a session that is idle or waits for approval has no workflow at all. A change to the commands
that it issues must replay the kept histories: see `workflow.patched`.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from skills_di.agent.hosting import Progress, Status, run_turn
from skills_di.errors import SessionConflict, SkillsError
from skills_di.integrations.temporal.failures import described, from_failure, to_failure
from skills_di.integrations.temporal.wire import WORKFLOW, Activity, Hold, Payload, Report, Request, Step, pack, unpack

# Every step is safe to repeat, a write's too: its second attempt finds the first one's `started` row in the store.
# Attempts are bounded, so that a call which kills its worker does not go on to kill them all for ever.
_RETRIES = RetryPolicy(maximum_attempts=8, maximum_interval=timedelta(seconds=30))
_LONGEST_STEP = timedelta(days=1)
_OPENING_HEARTBEAT_SECONDS = 30.0
"""For the first step, which is how the workflow learns the agent's own `lease_seconds`."""
_CALLS_AT_ONCE = 128
"""Keeps one workflow task's commands within Temporal's 4 MB, whatever `calls_per_reply` is."""


class _HistoryFull(Exception):
    pass


# No user code runs here, so the sandbox would guard nothing, and it would import skills-di afresh for each turn.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class RequestWorkflow:
    @workflow.run
    async def run(self, payload: dict[str, Any]) -> dict[str, Any]:
        try:
            return pack(await _serve(unpack(Request, payload)))
        except SkillsError as error:
            failure = to_failure(error)
        raise failure


async def _serve(request: Request) -> Report:
    hold, progress = request.hold, None
    if hold is None:
        opened = await _execute(Activity.OPEN, pack(request), _OPENING_HEARTBEAT_SECONDS)
        if opened.hold is None:
            return opened
        hold, progress = opened.hold, opened.progress
    io = _Activities(request, hold, progress)
    try:
        await run_turn(io, hold.max_steps)
    except _HistoryFull:
        # The loop can start from any committed rows, so the hold is all that the next run needs.
        workflow.continue_as_new(pack(replace(request, content=None, hold=io.hold)))
    except (ActivityError, SkillsError, asyncio.CancelledError) as error:
        # After a conflict, the open calls are the other writer's.
        if not isinstance(cause := from_failure(error), SessionConflict):
            with suppress(ActivityError):
                await io.end(Activity.ABORT, failure=described(cause))
        raise
    return await io.end(Activity.FINISH)


class _Activities:
    """A `TurnIO`."""

    def __init__(self, request: Request, hold: Hold, progress: Progress | None) -> None:
        self.hold = hold
        self._request = request
        self._reported = progress
        """What the last step said of the turn, which saves asking."""
        self._replies = 0
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def progress(self) -> Progress:
        if self._reported is None:
            await self.step(Activity.PROGRESS)
        progress, self._reported = self._reported, None
        assert progress is not None
        self._replies = progress.steps
        return progress

    async def chat(self) -> None:
        _check_may_go_on()
        await self.step(Activity.CHAT, replies=self._replies, output=self._request.output)

    async def call(self, call_id: str, *, run: bool) -> Status:
        async with self._slots:
            _check_may_go_on()
            status = (await self.step(Activity.CALL, call_id=call_id, run=run)).status
        assert status is not None
        return status

    async def end(self, activity: Activity, **details: Any) -> Report:
        """Run the step that frees the session. It is too late to cancel."""
        ending = asyncio.create_task(self.step(activity, **details))
        with suppress(asyncio.CancelledError):
            await asyncio.shield(ending)
        return await ending

    async def step(self, activity: Activity, **details: Any) -> Report:
        step = Step(request_id=self._request.id, address=self._request.address, hold=self.hold, **details)
        outcome = await _execute(activity, pack(step), self.hold.lease_seconds)
        self.hold = outcome.hold or self.hold
        self._reported = outcome.progress or self._reported
        return outcome


def _check_may_go_on() -> None:
    # An activity that completes as it is being cancelled swallows the cancellation.
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
    if workflow.info().is_continue_as_new_suggested():
        raise _HistoryFull


async def _execute(activity: Activity, payload: Payload, heartbeat_seconds: float) -> Report:
    result = await workflow.execute_activity(
        activity.value,
        payload,
        start_to_close_timeout=_LONGEST_STEP,
        heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
        retry_policy=_RETRIES,
        # Tools finish their clean-up before the session passes to the next turn.
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return unpack(Report, result)
