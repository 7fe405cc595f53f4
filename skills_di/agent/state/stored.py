"""`StoredConversation`: keeping a session's journal in step with its store, under a lease."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.journal import UNSET
from skills_di.errors import CastError, SessionConflict, StoreError
from skills_di.injection.implicit import Implicit
from skills_di.injection.running.threads import capture, finish, on_thread, pool
from skills_di.json_values import to_json_value
from skills_di.messages import Message
from skills_di.records import Cursor, Lease, Page, Row
from skills_di.stores import MemoryStore, Store
from skills_di.tools.audit.logs import logger
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects

T = TypeVar("T")


async def in_store(store: Store, action: Callable[[], T], then: Callable[[T], object] = lambda _: None) -> T:
    """Run a store's blocking method off the event loop. If it succeeds, `then` runs, even under cancellation."""
    if type(store) is MemoryStore:
        then(value := action())
        return value
    work = asyncio.wrap_future(pool().submit(capture, action))
    try:
        await finish(work)
    finally:
        if work.result().error is None:
            then(work.result().unwrap())
    return work.result().unwrap()


class StoredConversation(AgentConversation):
    """The state of a session with an id. Every `Session` object with that id and owner shares one."""

    id: str

    def __init__(self, runtime: Runtime, store: Store, session_id: str, owner_text: str) -> None:
        super().__init__(runtime, session_id)
        self.store = store
        self._lease_outlasts_us = False
        self._owner_text = owner_text
        self._lease: Lease | None = None
        self._cursor: Cursor | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._one_commit: asyncio.Lock | None = None

    @property
    def has_unstored_implicits(self) -> bool:
        return any(self.journal.implicits.get(implicit.name) is UNSET for implicit in self.implicits)

    @property
    def outlives_rows(self) -> bool:
        """True if it has state that could not be rebuilt from the store."""
        keeper = self.keeper
        in_memory = self.has_unstored_implicits or keeper.variables or keeper.keeps_values
        return bool(in_memory or (self.runtime.stragglers and self.runtime.straggling(self.party)))

    async def refresh(self) -> None:
        while True:
            cursor = self._cursor
            page = await in_store(self.store, partial(self.store.read, self.id, self._owner_text, cursor))
            # If a commit or another reader has moved the cursor meanwhile, this page starts in the wrong place.
            if self._cursor == cursor:
                return self._absorb(page)

    def refresh_sync(self) -> None:
        if self._lease is None:
            cursor = self._cursor
            page = self.store.read(self.id, self._owner_text, cursor)
            if self._cursor == cursor:
                self._absorb(page)

    def _absorb(self, page: Page | None) -> None:
        if self._cursor is not None and (page is None or page.cursor.epoch != self._cursor.epoch):
            self._forget()  # It was deleted, and perhaps made again.
        if page is None:
            return
        earlier, self.journal.implicits = self.journal.implicits, {}
        try:
            rows.replay(page.rows, self.journal)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self._forget()
            raise StoreError(f"session {self.id!r} holds a row that is not in its format ({error!r}).") from error
        self._cursor = page.cursor
        for name, value in self.journal.implicits.items():
            self._restore(name, value)
        self.journal.implicits = earlier | self.journal.implicits

    def _restore(self, name: str, value: Any) -> None:
        """Take over an implicit that a tool set in another process. Whatever was set here is older."""
        for implicit in self.runtime.implicits_named(name):
            self.implicits.pop(implicit, None)
            if value is not UNSET and not (implicit.identity or implicit.secret):
                try:
                    self.implicits[implicit] = implicit.bind(value)
                except CastError as error:
                    logger.warning("session %r: a stored value was not restored: %s", self.id, error)

    def _forget(self) -> None:
        super()._forget()
        self._cursor = None

    async def acquire(self) -> None:
        seconds = self.runtime.limits.lease_seconds
        await in_store(self.store, lambda: self.store.acquire(self.id, self._owner_text, seconds), self._hold)
        await self.refresh()

    async def borrow(self, token: str) -> None:
        """Write under a lease that was handed over. Raises `SessionConflict` if it was released or taken since."""
        lease = Lease(self.id, token)
        await in_store(self.store, lambda: self.store.renew(lease, self.runtime.limits.lease_seconds))
        self._lease_outlasts_us = True
        self._hold(lease)

    def hand_over(self) -> str:
        """The lease's token, for another process to `borrow`. `release` then leaves the lease as it is."""
        assert self._lease is not None
        self._lease_outlasts_us = True
        return self._lease.token

    async def revoke(self, token: str) -> None:
        """Release a lease that was handed over. From here on, the store refuses whatever is committed under it."""
        await in_store(self.store, lambda: self.store.release(Lease(self.id, token)))

    def _hold(self, lease: Lease) -> None:
        self._lease, self._one_commit = lease, asyncio.Lock()
        self._renewal = asyncio.create_task(self._renew(lease, self.runtime.limits.lease_seconds))

    async def _renew(self, lease: Lease, seconds: float) -> None:
        # If the lease is lost, the next commit says so. No write starts without a commit.
        with suppress(SessionConflict):
            while True:
                await asyncio.sleep(seconds / 3)
                try:
                    await on_thread(self.store.renew, lease, seconds)
                except StoreError as error:
                    logger.warning("session %r: its lease could not be renewed: %s", self.id, error)

    async def release(self) -> None:
        lease, renewal, self._lease, self._renewal = self._lease, self._renewal, None, None
        if lease is None or renewal is None:
            return
        renewal.cancel()
        try:
            if not self._lease_outlasts_us:
                await self.revoke(lease.token)
        except StoreError as error:
            logger.warning("session %r: its lease could not be released, and will expire: %s", self.id, error)
        finally:
            await finish(renewal)

    def rows_for(self, effects: Effects) -> list[Row]:
        settings = (rows.implicit(i.name, self._storable(i, bound.target)) for i, bound in effects.implicits.items())
        return [*super().rows_for(effects), *settings]

    def _storable(self, implicit: Implicit[Any], value: Any) -> Any:
        """The value as JSON, if that gives it back and holds no secret. Otherwise `UNSET`."""
        if not implicit.secret:
            with suppress(ValueError):
                data = self.keeper.secrets.hide_within(to_json_value(value))
                if implicit.bind(data).target == value:
                    return data
            _warn_once(implicit.name)
        return UNSET

    async def commit(self, new: Sequence[Row], effects: Effects | None = None) -> None:
        lease = self._lease
        assert lease is not None and self._one_commit is not None

        def advance(cursor: Cursor) -> None:
            # If another process has appended under this lease, the rows are read back in the store's order instead.
            if self._cursor == (cursor.epoch, cursor.position - len(new)):
                rows.replay(new, self.journal)
                self._cursor = cursor
                self._keep_settings(effects)

        async with self._one_commit:
            if await in_store(self.store, lambda: self.store.append(lease, new), advance) != self._cursor:
                await self.refresh()
                self._keep_settings(effects)

    def _add_past(self, messages: list[Message]) -> list[Row]:
        return list(map(rows.message, messages))

    async def delete(self) -> bool:
        return await in_store(
            self.store, lambda: self.store.delete(self.id, self._owner_text), lambda _: self._forget()
        )


@cache
def _warn_once(name: str) -> None:
    logger.warning("a value of `%s` holds a secret or does not survive as JSON: it stays in memory only", name)
