"""`StoredConversation`: writing a session's rows to its store, under a lease."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from skills_di.agent.state import rows
from skills_di.agent.state.checkpoints import checkpoint_of
from skills_di.agent.state.implicits import implicit_rows
from skills_di.agent.state.journal import UNSET
from skills_di.agent.state.leases import Leases
from skills_di.agent.state.replica import Replica
from skills_di.agent.state.writes import Writes
from skills_di.errors import SessionConflict, StoreError
from skills_di.files import File
from skills_di.messages import Message
from skills_di.records import Lease, Row
from skills_di.stores.backend import Checkpoint
from skills_di.stores.refusals import lease_lost
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects

T = TypeVar("T")
ROWS_BETWEEN_CHECKPOINTS = 16


class StoredConversation(Replica):
    """The state of a session with an id. Every `Session` object with that id and owner shares one.

    Args:
        is_one_step: The turn goes on elsewhere, so its lease is not released with its last rows.
    """

    def __init__(
        self, runtime: Runtime, leases: Leases, session_id: str, owner_text: str, *, is_one_step: bool = False
    ) -> None:
        super().__init__(runtime, leases.backend, session_id, owner_text)
        self._is_one_step = is_one_step
        self._leases = leases
        self._lease: Lease | None = None
        self._lease_outlasts_us = False
        self._stop_renewing: Callable[[], object] = lambda: None
        self._writes = None if self.backend.blocking is self.backend else Writes(leases.writes)
        """None for a store that never makes anyone wait."""

    @property
    def has_unstored_implicits(self) -> bool:
        return any(self.journal.implicits.get(implicit.name) is UNSET for implicit in self.implicits)

    @property
    def outlives_rows(self) -> bool:
        """True if it has state that could not be rebuilt from the store."""
        keeps_values = self.keeper.keeps_values or any(guest.keeper.keeps_values for guest in self.guests.values())
        in_memory = keeps_values or self.keeper.variables or self.has_unstored_implicits
        return bool(in_memory or (self.runtime.stragglers and self.runtime.straggling(self.party)))

    def write(self, action: Callable[[Lease], Awaitable[T]]) -> Awaitable[T]:
        """Do something under the lease, after the earlier writes. A cancellation does not cut it short."""
        return self._in_order(lambda: action(self._held_lease()))

    def _held_lease(self) -> Lease:
        if self._lease is None:
            raise lease_lost(self.id)
        return self._lease

    def _in_order(self, action: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return action() if self._writes is None else self._writes.run(action)

    # The lease

    @property
    def may_write(self) -> bool:
        return self._lease is not None

    async def acquire(self) -> None:
        if self._writes is not None:
            self._writes.begin_turn()
        await self._in_order(self._acquire)

    async def _acquire(self) -> None:
        if self._leases.owed:
            await self._leases.repay(self.id)
        cursor = self._cursor
        lease, tail = await self.backend.acquire(self.id, self.owner_text, self._leases.seconds, cursor, self._wanted)
        self._hold(lease)
        await (self._absorb(tail, self.backend) if self._cursor == cursor else self.refresh())
        self._is_sole_writer = True

    async def borrow(self, token: str) -> None:
        """Write under a lease that was handed over. Raises `SessionConflict` if it was released or taken since."""
        lease = Lease(self.id, token)
        if await self.backend.renew([lease], self._leases.seconds):
            raise lease_lost(self.id)
        self._lease_outlasts_us = True
        self._hold(lease)

    async def was_asked_to_stop(self, token: str) -> bool:
        """For a lease that was handed over: a holder that keeps it only briefly would never hear of that."""
        return bool(await self.backend.asked_to_stop([Lease(self.id, token)]))

    def hand_over(self) -> str:
        """The lease's token, for another process to `borrow`. `release` then leaves the lease as it is."""
        assert self._lease is not None
        self._lease_outlasts_us = True
        return self._lease.token

    async def revoke(self, token: str) -> None:
        """Release a lease that was handed over. From here on, the store refuses whatever is committed under it."""
        await self._in_order(lambda: self.backend.release(Lease(self.id, token)))

    def _hold(self, lease: Lease) -> None:
        self._lease, self._stop_renewing = lease, self._leases.hold(lease, self._stop)

    def _stop(self) -> None:
        if self.latest is not None:
            self.latest.cancel()

    def _let_go(self) -> None:
        self._stop_renewing()
        self._lease, self._is_sole_writer = None, False

    async def release(self) -> None:
        if self._lease is not None or (self._writes is not None and self._writes.are_under_way):
            with suppress(StoreError):  # It goes on in the background.
                await self._in_order(self._release)

    async def _release(self) -> None:
        if (lease := self._lease) is None:
            return
        checkpoint = self._due_checkpoint() if self._has_new_table else None
        self._let_go()
        if self._lease_outlasts_us:
            return
        if checkpoint is not None:
            with suppress(StoreError, SessionConflict):
                await self.backend.append(lease, (), checkpoint=checkpoint, release=True)
                return
        await self._leases.release(lease)

    # Rows and files

    def rows_for(self, effects: Effects) -> list[Row]:
        return [*super().rows_for(effects), *implicit_rows(effects, self.all_secrets())]

    async def commit(self, new: Sequence[Row], effects: Effects | None = None, *, last: bool = False) -> None:
        await self._in_order(partial(self._append, new, effects, last))

    async def _append(self, new: Sequence[Row], effects: Effects | None, last: bool) -> None:
        lease, release = self._held_lease(), last and self._is_sole_writer and not self._is_one_step
        cursor = await self.backend.append(
            lease, new, checkpoint=self._due_checkpoint(), release=release, patience=self._leases.seconds
        )
        if release:
            self._let_go()
        if self._cursor == (cursor.epoch, cursor.position - len(new)):
            rows.replay(new, self.journal)
            self._cursor = cursor
            if self.journal.transcript.skipped:
                await self._load_window(self.backend)
        else:  # Someone else has appended under this lease, so the rows are read back in the store's order.
            self._is_sole_writer = False
            await self.refresh()
        self._keep_settings(effects)

    @property
    def _has_new_table(self) -> bool:
        """Then every reader would be sent that table, until the next checkpoint."""
        return self.journal.tables_end > self._checkpointed

    def _due_checkpoint(self) -> Checkpoint | None:
        journal = self.journal
        is_due = self._has_new_table or journal.position - self._checkpointed >= ROWS_BETWEEN_CHECKPOINTS
        if journal.calls or not is_due:
            return None
        self._checkpointed = journal.position
        return checkpoint_of(journal)

    def _add_past(self, messages: list[Message]) -> list[Row]:
        return list(map(rows.message, messages))

    async def put_files(self, files: Sequence[File]) -> None:
        known = {reference["id"] for _, reference in self.journal.transcript.files}
        if new := {file.id: file.data for file in files if file.id not in known}:
            await self.write(lambda lease: self.backend.put_files(lease, new))

    async def delete(self) -> bool:
        if self._writes is not None:
            self._writes.begin_turn()
        return await self._in_order(self._delete)

    async def _delete(self) -> bool:
        await self._leases.repay(self.id)
        existed = await self.backend.delete(self.id, self.owner_text)
        self._forget()
        return existed
