"""Keeping a session's journal in step with its store, under a lease."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from skills_di.agent.state.journal import NEW_TURN, Journal
from skills_di.errors import CastError, SessionConflict, StoreError
from skills_di.injection.implicit import Implicit, implicits_named
from skills_di.injection.running.threads import capture, finish, on_thread, pool
from skills_di.messages import Message
from skills_di.records import Cursor, Lease, Page, Row
from skills_di.stores import MemoryStore, Store
from skills_di.tools.audit.logs import logger
from skills_di.tools.calling.runtime import Conversation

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


class Ledger:
    """The journal of a session with no id, which no store keeps."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.journal = Journal(conversation.tables)

    async def refresh(self) -> None:
        """Read what others have committed. Raises `ScopeMismatch` if the stored session has another owner."""

    def refresh_sync(self) -> None:
        """`refresh`, blocking."""

    async def acquire(self) -> None:
        """Become the one writer, up to date. Raises `SessionConflict` if there is another. Always `release` after."""

    async def release(self) -> None:
        pass

    async def commit(self, rows: Sequence[Row]) -> None:
        self._apply(rows)

    async def seed(self, history: list[Message]) -> None:
        """Start an empty session from a checked history."""
        # The last question begins a turn, so that `resume` can answer a history that ends with one.
        asked = next((i for i in reversed(range(len(history))) if history[i]["role"] == "user"), 0)
        await self.commit([*self._past(history[:asked]), NEW_TURN, *(Row("messages", m) for m in history[asked:])])

    def _past(self, messages: list[Message]) -> list[Row]:
        # No store needs rows for these, and a stateless server gives its whole history with every request.
        self.journal.start_from(messages)
        return []

    async def delete(self) -> None:
        self._forget()

    def _apply(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.journal.apply(row)

    def _forget(self) -> None:
        conversation = self.conversation
        owner = conversation.owner
        for held in (conversation.tables, conversation.unsaved, owner.written, owner.variables):
            held.clear()
        owner.retire()
        self.journal = Journal(conversation.tables)


class StoredLedger(Ledger):
    def __init__(self, conversation: Conversation, store: Store, session_id: str, owner: str) -> None:
        super().__init__(conversation)
        self.store = store
        self.id = session_id
        self.owner = owner
        self.lease: Lease | None = None
        self._cursor: Cursor | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._one_commit: asyncio.Lock | None = None

    async def refresh(self) -> None:
        while True:
            cursor = self._cursor
            page = await in_store(self.store, partial(self._read, cursor))
            # Otherwise a commit or another reader moved the cursor meanwhile, perhaps less far than this page would.
            if self._cursor == cursor:
                return self._absorb(cursor, page)

    def refresh_sync(self) -> None:
        if self.lease is None:
            cursor = self._cursor
            page = self._read(cursor)
            if self._cursor == cursor:
                self._absorb(cursor, page)

    def _read(self, cursor: Cursor | None) -> Page | None:
        return self.store.read(self.id, self.owner, cursor)

    def _absorb(self, asked_from: Cursor | None, page: Page | None) -> None:
        if asked_from is not None and (page is None or page.cursor.epoch != asked_from.epoch):
            self._forget()
        if page is None:
            return
        try:
            self._apply(page.rows)
            settings = {row.data["name"]: row.data for row in page.rows if _is_setting(row)}
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self._forget()
            raise StoreError(f"session {self.id!r} holds a row that is not in its format ({error!r}).") from error
        self._cursor = page.cursor
        for name, setting in settings.items():
            self._restore(name, setting["value"])

    def _restore(self, name: str, value: Any) -> None:
        # A tool may read an implicit with `.get()` alone, so the agent's declarations need not mention it.
        declared = self.conversation.runtime.catalog.implicits.get(name)
        for implicit in [declared] if isinstance(declared, Implicit) else implicits_named(name):
            if not (implicit.identity or implicit.secret):
                try:
                    self.conversation.owner.written[implicit] = implicit.bind(value)
                    self.conversation.unsaved.pop(implicit, None)
                except CastError as error:
                    logger.warning("session %r: a stored value was not restored: %s", self.id, error)

    def _forget(self) -> None:
        super()._forget()
        self._cursor = None

    async def acquire(self) -> None:
        seconds = self.conversation.runtime.limits.lease_seconds

        def hold(lease: Lease) -> None:
            self.use(lease)
            self._renewal = asyncio.create_task(self._renew(lease, seconds))

        await in_store(self.store, lambda: self.store.acquire(self.id, self.owner, seconds), hold)
        await self.refresh()

    def use(self, lease: Lease) -> None:
        """Write under a lease that someone else acquires, renews and releases."""
        self.lease, self._one_commit = lease, asyncio.Lock()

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
        lease, renewal, self.lease, self._renewal = self.lease, self._renewal, None, None
        if lease is None or renewal is None:
            return
        renewal.cancel()
        try:
            await in_store(self.store, lambda: self.store.release(lease))
        except StoreError as error:
            logger.warning("session %r: its lease could not be released, and will expire: %s", self.id, error)
        finally:
            await finish(renewal)

    async def commit(self, rows: Sequence[Row]) -> None:
        lease = self.lease
        assert lease is not None and self._one_commit is not None

        def advance(cursor: Cursor) -> None:
            # Otherwise another process has appended under this lease, and the store's order is the true one.
            if self._cursor == (cursor.epoch, cursor.position - len(rows)):
                self._apply(rows)
                self._cursor = cursor

        async with self._one_commit:
            if await in_store(self.store, lambda: self.store.append(lease, rows), advance) != self._cursor:
                await self.refresh()

    def _past(self, messages: list[Message]) -> list[Row]:
        return [Row("messages", message) for message in messages]

    async def delete(self) -> None:
        await in_store(self.store, lambda: self.store.delete(self.id, self.owner), lambda _: self._forget())


def _is_setting(row: Row) -> bool:
    return row.subject == "progress" and row.data["event"] == "set"
