"""Starting, awaiting and cancelling the workflows of requests."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from skills_di.injection.running.threads import finish
from skills_di.integrations.temporal.failures import from_failure
from skills_di.integrations.temporal.wire import METHOD_MEMO, TURN_METHODS, WORKFLOW, Payload, Report, unpack

_Handle = WorkflowHandle[Any, Payload]
_STOPPING_SECONDS = 10.0
"""A step hears of a cancellation within five seconds, at its next heartbeat, and then cleans up."""


class Runs:
    def __init__(self, client: Client, task_queue: str) -> None:
        self._client, self._task_queue = client, task_queue

    async def run(self, payload: Payload, workflow_id: str) -> Report:
        """Cancelling this cancels the workflow."""
        handle = await self._start(payload, workflow_id)
        try:
            return await _result(handle)
        except asyncio.CancelledError:
            await _cancel(handle)
            raise

    async def begin(self, payload: Payload, workflow_id: str) -> None:
        """Return once the first step, which stores the question, is done. Raises what kept it from that."""
        handle = await self._start(payload, workflow_id)
        first_run = self._client.get_workflow_handle(workflow_id, run_id=handle.result_run_id)
        async for event in first_run.fetch_history_events(wait_new_event=True):
            if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                return
        await _result(handle)

    async def running(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        try:
            workflow = await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            raise
        return workflow if workflow.status is WorkflowExecutionStatus.RUNNING else None

    async def cancel_turn(self, workflow_id: str) -> bool:
        """False if no turn is running under this id. A decision, which shares the id, is left alone."""
        workflow = await self.running(workflow_id)
        if workflow is None or await workflow.memo_value(METHOD_MEMO, "answer") not in TURN_METHODS:
            return False
        chain = self._client.get_workflow_handle(workflow_id, first_execution_run_id=workflow.raw_info.first_run_id)
        try:
            await chain.cancel()
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:  # It has just ended.
                return False
            raise
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOPPING_SECONDS):
                await self._wait_for(workflow_id, workflow.run_id)
        return True

    async def _start(self, payload: Payload, workflow_id: str) -> _Handle:
        """After whatever is running under the id."""
        memo = {METHOD_MEMO: payload["method"]}
        while True:
            starting: asyncio.Future[_Handle] = asyncio.ensure_future(
                self._client.start_workflow(WORKFLOW, payload, id=workflow_id, task_queue=self._task_queue, memo=memo)
            )
            try:
                # A start that was abandoned half-way could leave a turn running that its caller meant to cancel.
                await finish(starting)
                return starting.result()
            except WorkflowAlreadyStartedError as running:
                await self._wait_for(workflow_id, running.run_id)
            except asyncio.CancelledError:
                if starting.exception() is None:
                    await _cancel(starting.result())
                raise

    async def _wait_for(self, workflow_id: str, run_id: str | None) -> None:
        with suppress(WorkflowFailureError):
            await self._client.get_workflow_handle(workflow_id, run_id=run_id).result()


async def _result(handle: _Handle) -> Report:
    try:
        return unpack(Report, await handle.result())
    except WorkflowFailureError as error:
        raise from_failure(error.cause) from error


async def _cancel(handle: _Handle) -> None:
    # The handle names its own chain of runs, so it cannot cancel the session's next turn.
    with suppress(RPCError):
        await finish(cancelling := asyncio.ensure_future(handle.cancel()))
        cancelling.result()
