"""`Turn` and its ledger, for steps that may be repeated or may run twice at once."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from skills_di.agent.state.conversation import StoredLedger, in_store
from skills_di.agent.state.journal import NEW_TURN, NEW_TYPED_TURN, CallState
from skills_di.agent.turns.loop import Status
from skills_di.agent.turns.turn import Turn
from skills_di.injection.running.threads import finish
from skills_di.records import Lease, Row
from skills_di.tools.calling.door import interrupted


class SharedLedger(StoredLedger):
    """Writes under a lease that outlasts the step: the workflow passes its token from each step to the next."""

    requests_of_turn: frozenset[str] = frozenset()
    """The requests that were applied since the latest turn began, with the one that began it."""

    def _apply(self, rows: Sequence[Row]) -> None:
        super()._apply(rows)
        for row in rows:
            if row in (NEW_TURN, NEW_TYPED_TURN):
                self.requests_of_turn = frozenset()
            elif row.subject == "progress" and row.data["event"] == "request":
                self.requests_of_turn |= {row.data["id"]}

    @asynccontextmanager
    async def borrowed(self, token: str) -> AsyncIterator[None]:
        """Keep the turn's lease alive. Raises `SessionConflict` if it was released or taken."""
        lease, seconds = Lease(self.id, token), self.conversation.runtime.limits.lease_seconds
        # It may have expired while no worker was free, which does no harm unless another writer has come since.
        await in_store(self.store, lambda: self.store.renew(lease, seconds))
        self.use(lease)
        renewal = asyncio.create_task(self._renew(lease, seconds))
        try:
            yield
        finally:
            self.lease = None
            renewal.cancel()
            await finish(renewal)

    @asynccontextmanager
    async def acquired(self, *, keep: bool) -> AsyncIterator[str]:
        """Take a new lease and give its token. With `keep`, it is released only if the block fails."""
        try:
            await self.acquire()
            assert self.lease is not None and self._renewal is not None
            yield self.lease.token
            if keep:
                self.lease = None
                self._renewal.cancel()
        finally:
            await self.release()

    async def revoke(self, token: str) -> None:
        """Release the turn's lease. From here on, the store refuses whatever an earlier attempt still commits."""
        await in_store(self.store, lambda: self.store.release(Lease(self.id, token)))


class StepTurn(Turn):
    ledger: SharedLedger
    _batch: list[Row] | None = None

    @asynccontextmanager
    async def recorded_as(self, request_id: str) -> AsyncIterator[None]:
        """Commit the block's rows together with the request's id, by which a repeat knows that it has nothing to do."""
        rows = self._batch = []
        try:
            yield
        finally:
            self._batch = None
        await self.commit([*rows, Row("progress", {"event": "request", "id": request_id})])

    def is_of(self, request_id: str) -> bool:
        """True if the session's latest turn is the one that this request began or resumed."""
        return request_id in self.ledger.requests_of_turn

    async def commit(self, rows: list[Row]) -> None:
        if self._batch is None:
            await super().commit(rows)
        else:
            self._batch += rows

    async def _finish(self, call: CallState, content: str, is_error: bool) -> Status:
        if self._may_run_again(call, content):
            return call.status
        # The journal ignores a second result, but not the implicits and table rows that would be committed with it.
        await self.ledger.refresh()
        if call.result is None:
            return await super()._finish(call, content, is_error)
        self.frame.conversation.unsaved.clear()
        return Status.DONE

    def _may_run_again(self, call: CallState, content: str) -> bool:
        """A worker that stops, or was given up for dead, cancels its attempt. That is not the result of the call."""
        tool, task = self.frame.runtime.catalog.tools.get(call.tool), asyncio.current_task()
        if tool is None or task is None or not task.cancelling():
            return False
        return tool._blueprint.options.repeatable and content == interrupted(tool.writes)
