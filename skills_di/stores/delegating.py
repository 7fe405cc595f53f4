"""The part of a `Backend` that any `Store` gives directly."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

from skills_di.errors import SessionConflict, StoreError
from skills_di.records import Cursor, Lease, LogEntry, Row, SessionInfo, ToolVersion
from skills_di.stores.backend import Backend, Checkpoint, Placed, Tail
from skills_di.stores.protocol import Store

logger = logging.getLogger("skills_di")


class DelegatingBackend(Backend):
    """Calls the store's own methods, and so blocks. It keeps no checkpoints, and repeats no write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def blocking(self) -> Backend:
        return self

    async def read(self, session_id: str, owner: str, after: Cursor | None, messages: int | None) -> Tail | None:
        return self._tail(session_id, owner, after, messages)

    def _tail(self, session_id: str, owner: str, after: Cursor | None, messages: int | None) -> Tail | None:
        page = self._store.read(session_id, owner, after)
        return None if page is None else Tail(page.rows, page.cursor)

    async def acquire(
        self, session_id: str, owner: str, seconds: float, after: Cursor | None, messages: int | None
    ) -> tuple[Lease, Tail]:
        lease = self._store.acquire(session_id, owner, seconds)
        try:
            self._begin(lease)
            # A store may count a session that has no rows yet as absent.
            return lease, self._tail(session_id, owner, after, messages) or Tail((), self._store.append(lease, []))
        except BaseException:
            with suppress(StoreError):
                self._store.release(lease)
            raise

    def _begin(self, lease: Lease) -> None:
        """Called with each new lease."""

    async def append(
        self,
        lease: Lease,
        rows: Sequence[Row],
        *,
        checkpoint: Checkpoint | None = None,
        release: bool = False,
        patience: float = 0,
    ) -> Cursor:
        cursor = self._store.append(lease, rows)
        if checkpoint is not None:
            self._keep(lease, checkpoint)
        if release:
            try:
                self._store.release(lease)
            except StoreError as error:  # The rows are committed, and raising would say that they are not.
                logger.warning(
                    "session %r: its lease could not be released, and will expire: %s", lease.session_id, error
                )
        return cursor

    def _keep(self, lease: Lease, checkpoint: Checkpoint) -> None:
        """Called with each checkpoint."""

    async def search(
        self,
        session_id: str,
        owner: str,
        subjects: Collection[str],
        *,
        start: int = 0,
        end: Cursor,
        last: int | None = None,
        table: str | None = None,
    ) -> list[Placed] | None:
        page = self._store.read(session_id, owner, Cursor(end.epoch, start) if start else None)
        if page is None or page.cursor.epoch != end.epoch:
            return None
        found = [
            (position, row)
            for position, row in zip(range(start, end.position), page.rows, strict=False)
            if row.subject in subjects and (table is None or row.data.get("name") == table)
        ]
        return found if last is None else found[max(len(found) - last, 0) :]

    async def renew(self, leases: Sequence[Lease], seconds: float) -> set[Lease]:
        lost, failure = set(), None
        for lease in leases:
            try:
                self._store.renew(lease, seconds)
            except SessionConflict:
                lost.add(lease)
            except StoreError as error:  # One session's trouble must not cost the others their leases.
                failure = error
        if failure is not None:
            raise failure
        return lost

    async def release(self, lease: Lease) -> None:
        self._store.release(lease)

    async def sessions(self, owner: str, limit: int | None, after: SessionInfo | None) -> list[SessionInfo]:
        found = self._store.sessions(owner)
        if limit is None and after is None:
            return found
        if after is not None:
            found = [info for info in found if (info.updated, after.id) < (after.updated, info.id)]
        return sorted(sorted(found, key=lambda info: info.id), key=lambda info: info.updated, reverse=True)[:limit]

    async def delete(self, session_id: str, owner: str) -> bool:
        return self._store.delete(session_id, owner)

    async def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        self._store.record_versions(versions)

    async def record(self, entry: LogEntry) -> None:
        self._store.record(entry)

    async def delete_logs(self, session_id: str) -> bool:
        if (delete_logs := getattr(self._store, "delete_logs", None)) is None:
            return False
        delete_logs(session_id)
        return True

    async def close(self) -> None:
        self._store.close()
