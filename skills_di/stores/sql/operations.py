"""Each operation on a SQL store, written once: for both databases, and for callers that await or block."""

import os
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from skills_di.errors import StoreError
from skills_di.records import Cursor, Lease, LogEntry, Review, Row, SessionInfo, ToolVersion
from skills_di.stores.backend import Backend, Checkpoint, Placed, Tail, now
from skills_di.stores.refusals import check_id, check_limit, in_use, lease_lost
from skills_di.stores.sql import audit, reviews, statements, tails
from skills_di.stores.sql.batches import Batch, Step
from skills_di.stores.sql.columns import Records, digest, dump_object, load_object, load_text, load_time, verified
from skills_di.stores.sql.database import Database
from skills_di.stores.sql.failures import AlreadyAdded, Damaged, Misdelivered
from skills_di.stores.sql.tails import DamagedCheckpoint, at_most, owned

_A_CENTURY = 100 * 365 * 86_400
_MAX_DOUBTS, _MAX_TOKENS = 10_000, 16
_BYTES_A_SECOND = 100_000
"""The slowest upload that is not taken for a frozen client."""


class SQLBackend(Backend):
    """Each operation is one batch, and so one round trip. Every write to a session locks its row in `sessions`."""

    def __init__(self, database: Database, twin: "SQLBackend | None" = None) -> None:
        """A backend with no twin blocks. One with a blocking twin awaits."""
        self._database, self._twin = database, twin
        self._doubts: dict[str, list[str]] = twin._doubts if twin else {}  # noqa: SLF001
        """By session, tokens that may hold its lease though no caller was told. The next caller may take it over."""

    @property
    def blocking(self) -> "SQLBackend":
        return self._twin or self

    def _run(self, batch: Batch) -> Coroutine[Any, Any, list[Records]]:
        return self._database.run(batch, self._twin is None)

    # Rows

    async def read(
        self, session_id: str, owner: str, after: Cursor | None, messages: int | None, cached: bool = True
    ) -> Tail | None:
        check_id(session_id)
        with self._database.reading:
            found, *rest = await self._run(Batch(reads=tails.asking(session_id, owner, after, messages, cached)))
            if (head := owned(found, session_id, owner)) is None:
                return None
            try:
                return tails.load(head, rest, session_id, after)
            except DamagedCheckpoint:
                return await self.read(session_id, owner, after, messages, cached=False)

    async def acquire(
        self, session_id: str, owner: str, seconds: float, after: Cursor | None, messages: int | None
    ) -> tuple[Lease, Tail]:
        lease = _new_lease(session_id)
        # The rows are read in a later snapshot than the lease is taken in, so they include the last holder's last.
        reads = tails.asking(session_id, owner, after, messages, True, lease.token)
        [head], *rest = await self._take(lease, owner, seconds, reads)
        if head[4] != lease.token:  # It has expired already, and was taken.
            raise in_use(session_id)
        try:
            with self._database.reading, suppress(DamagedCheckpoint):
                return lease, tails.load(head, rest, session_id, after)
            if (tail := await self.read(session_id, owner, after, messages, cached=False)) is None:
                raise lease_lost(session_id)
            return lease, tail
        except BaseException:
            self._doubt(lease)
            with suppress(StoreError):
                await self.release(lease)
            raise

    async def lease(self, session_id: str, owner: str, seconds: float) -> Lease:
        """As `acquire`, without reading rows."""
        lease = _new_lease(session_id)
        await self._take(lease, owner, seconds, [(statements.FIND, {"session": session_id})])
        return lease

    async def _take(self, lease: Lease, owner: str, seconds: float, reads: list[Step]) -> list[Records]:
        """Returns the results of the reads, of which the first gives the session's record."""
        values = _fence(lease) | {
            "owner": owner,
            "owner_hash": digest(owner),
            "new_epoch": os.urandom(16).hex(),
            "seconds": min(seconds, _A_CENTURY),
            "keys": [lease.token, *self._doubts.get(lease.session_id, ())],
        }
        batch = Batch([(statements.TAKE, values)], reads, undo=lambda: now(self.blocking.release(lease)))
        with self._database.writing:
            try:
                taken, *results = await self._run(batch)
            except BaseException:
                self._doubt(lease)
                raise
            head = owned(results[0], lease.session_id, owner)
            if not verified(taken, lease.token) or head is None:
                raise in_use(lease.session_id)
        self._doubts.pop(lease.session_id, None)
        return results

    def _doubt(self, lease: Lease) -> None:
        if len(self._doubts) >= _MAX_DOUBTS:
            self._doubts.clear()
        self._doubts[lease.session_id] = [*self._doubts.get(lease.session_id, [])[:_MAX_TOKENS], lease.token]

    async def append(
        self,
        lease: Lease,
        rows: Sequence[Row],
        *,
        checkpoint: Checkpoint | None = None,
        release: bool = False,
        patience: float = 0,
    ) -> Cursor:
        values = _fence(lease) | {
            "count": len(rows),
            "keys": [subject for subject, _ in rows],
            "texts": [dump_object(data, f"a row of {subject!r}") for subject, data in rows],
            "release": int(release),
            "receipt": _new_receipt(),
        }
        if checkpoint is not None:
            values |= {"position": checkpoint.position, "state": dump_object(checkpoint.state, "a checkpoint")}
        batch = Batch(statements.appending(self._database.dialect, values), patience=patience)
        with self._database.writing:
            try:
                claimed = (await self._run(batch))[-1]
            except AlreadyAdded:
                claimed = []
            if not claimed and batch.repeated and (rows or release):
                # An attempt whose reply was lost may have been committed, and have given the lease up.
                looking = Batch(reads=[(statements.ADDED if rows else statements.END, values)], patience=patience)
                [claimed] = await self._run(looking)
            if not verified(claimed, lease.session_id):
                raise lease_lost(lease.session_id)
        return Cursor(claimed[0][1], claimed[0][2])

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
        check_id(session_id)
        values = {"session": session_id, "owner": owner, "epoch": end.epoch, "start": start, "end": end.position}
        statement, values["limit"] = statements.SEARCH, at_most(last)
        if table is not None:
            statement = statements.SEARCH_TABLE
            values |= {"named": dump_object({"name": table}, "a table's name")[:-1], "any_name": '{"name":'}
        steps = [(statement, values | {"subject": subject}) for subject in set(subjects)]
        with self._database.reading:
            session, *results = await self._run(Batch(reads=[(statements.FIND, values), *steps]))
            if (head := owned(session, session_id, owner)) is None or head[2] != end.epoch:
                return None
            nearest = sorted((record for records in results for record in records), key=lambda record: -record[1])
            found = tails.placed(nearest[: at_most(last)][::-1], session_id)
        matches = found if table is None else [each for each in found if each[1].data.get("name") == table]
        if last is not None and len(matches) < len(found) == last:  # Rows with no name in front used up the limit.
            everything = await self.search(session_id, owner, subjects, start=start, end=end, table=table)
            return everything and everything[-last:]
        return matches

    # Leases

    async def renew(self, leases: Sequence[Lease], seconds: float) -> set[Lease]:
        left, values = set(leases), {"seconds": min(seconds, _A_CENTURY)}
        with self._database.writing:
            if len(left) > 1 and self._database.dialect == "postgresql":
                lists = {"keys": [lease.session_id for lease in leases], "texts": [lease.token for lease in leases]}
                left -= _leases(await self._run(Batch([(statements.RENEW_UNLOCKED, values | lists)], urgent=True)))
            if left:
                # In one order, so that two processes that renew the same leases cannot deadlock.
                steps = [(statements.RENEW, _fence(lease) | values) for lease in sorted(left)]
                left -= _leases(await self._run(Batch(steps, urgent=True)))
        return left

    async def release(self, lease: Lease) -> None:
        with self._database.writing:
            await self._run(Batch([(statements.RELEASE, _fence(lease))]))

    async def is_leased(self, session_id: str, owner: str) -> bool:
        check_id(session_id)
        with self._database.reading:
            [found] = await self._run(Batch(reads=[(statements.FIND, {"session": session_id})]))
            head = owned(found, session_id, owner)
        return head is not None and bool(head[4])

    async def ask_to_stop(self, session_id: str, owner: str) -> bool:
        check_id(session_id)
        values = {"session": session_id, "owner": owner}
        with self._database.writing:
            # A second attempt could reach a later holder.
            batch = Batch([(statements.FIND, values), (statements.ASK_TO_STOP, values)], repeatable=False)
            found, asked = await self._run(batch)
            owned(found, session_id, owner)
            return bool(verified(asked, session_id))

    async def asked_to_stop(self, leases: Sequence[Lease]) -> set[Lease]:
        if not leases:
            return set()
        step = statements.ASKED_TO_STOP, {"keys": [lease.session_id for lease in leases]}
        with self._database.reading:
            return _leases(await self._run(Batch(reads=[step], urgent=True))).intersection(leases)

    # Files

    async def put_files(self, lease: Lease, files: Mapping[str, bytes]) -> None:
        steps = statements.adding_files(self._database.dialect, _fence(lease), files)
        # In steps of ten, since each figure is a statement of its own.
        await self._fenced(
            lease, Batch(steps, extra_seconds=round(sum(map(len, files.values())) / _BYTES_A_SECOND, -1))
        )

    async def get_files(self, session_id: str, owner: str, ids: Collection[str]) -> dict[str, bytes]:
        with self._database.reading:
            found = await self._of_session(statements.GET_FILES, session_id, owner, ids)
            if not all(isinstance(data, bytes) for _, _, data in found):
                raise Damaged(f"a file of session {session_id!r} is not bytes")
            return {load_text(file_id): data for _, file_id, data in found}

    # Reviews

    async def add_review(self, lease: Lease, review: Review, group: str, seconds: float | None) -> None:
        values = _fence(lease) | reviews.dump(review)
        values |= {"group_hash": digest(group), "seconds": seconds and min(seconds, _A_CENTURY)}
        await self._fenced(lease, Batch([(reviews.ADD, values), (statements.FENCE, values)]))

    async def inbox(self, group: str, reviewer: str, limit: int, only: str | None = None) -> list[Review]:
        values = {"group_hash": digest(group), "reviewer_hash": digest(reviewer), "limit": at_most(limit)}
        with self._database.reading:
            read = (reviews.INBOX, values) if only is None else (reviews.IN_INBOX, values | {"review": only})
            [found] = await self._run(Batch(reads=[read]))
            return list(map(reviews.load, verified(found, digest(group), column=1)))

    async def decide(self, review_id: str, group: str, reviewer: str, approve: bool, reason: str) -> Review | None:
        values = {
            "review": review_id,
            "group_hash": digest(group),
            "reviewer": reviewer,
            "reviewer_hash": digest(reviewer),
            "status": "approved" if approve else "denied",
            "reason": reason,
            "receipt": _new_receipt(),
        }
        with self._database.writing:
            [decided] = await self._run(Batch([(reviews.DECIDE, values)]))
            return reviews.load(decided[0]) if verified(decided, review_id, column=2) else None

    async def reviews_of(self, session_id: str, owner: str, ids: Collection[str] | None = None) -> list[Review]:
        statement = reviews.OF_SESSION if ids is None else reviews.OF_SESSION_BY_ID
        with self._database.reading:
            return list(map(reviews.load, await self._of_session(statement, session_id, owner, ids or ())))

    async def withdraw_reviews(self, lease: Lease, ids: Collection[str]) -> None:
        fence = statements.FENCE, _fence(lease)
        await self._fenced(lease, Batch([fence, (reviews.WITHDRAW, _fence(lease) | {"keys": list(ids)}), fence]))

    async def _fenced(self, lease: Lease, batch: Batch) -> None:
        """Run writes whose last step is the fence."""
        with self._database.writing:
            if not verified((await self._run(batch))[-1], lease.session_id):
                raise lease_lost(lease.session_id)

    async def _of_session(self, statement: str, session_id: str, owner: str, ids: Collection[str]) -> Records:
        check_id(session_id)
        values = {"session": session_id, "owner": owner, "keys": list(ids)}
        session, found = await self._run(Batch(reads=[(statements.FIND, values), (statement, values)]))
        if owned(session, session_id, owner) is None and found:
            raise Misdelivered
        return verified(found, session_id)

    # The rest

    async def sessions(self, owner: str | None, limit: int | None, after: SessionInfo | None) -> list[SessionInfo]:
        statement = statements.ALL_SESSIONS if owner is None else statements.FIRST_PAGE
        values: dict[str, Any] = {"owner_hash": digest(owner or ""), "limit": at_most(limit)}
        if after is not None:
            statement, values = statements.NEXT_PAGE, values | {"time": after.updated, "session": after.id}
        with self._database.reading:
            [found] = await self._run(Batch(reads=[(statement, values)], indexed=owner is not None))
            return [
                SessionInfo(
                    id=load_text(session_id),
                    owner=load_object(whose, "the owner of session {!r}", session_id),
                    created=load_time(created),
                    updated=load_time(updated),
                    rows=count,
                )
                for whose, session_id, created, updated, count in verified(found, owner)
            ]

    async def delete(self, session_id: str, owner: str) -> bool:
        values = _fence(_new_lease(session_id)) | {"owner": owner}
        steps = [(statement, values) for statement in statements.DELETE]
        with self._database.writing:
            found, *_, deleted = await self._run(Batch(steps, repeatable=False))
            if owned(found, session_id, owner) is not None and not deleted:
                raise in_use(session_id)
        return bool(deleted)

    async def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        if versions:
            with self._database.writing:
                await self._run(Batch(audit.adding_versions(versions)))

    async def versions(self, tool: str | None) -> list[ToolVersion]:
        with self._database.reading:
            [found] = await self._run(Batch(reads=[audit.finding_versions(tool)], indexed=False))
            return list(map(audit.load_version, verified(found, tool)))

    async def record(self, entry: LogEntry) -> None:
        with self._database.writing:
            await self._run(Batch([audit.adding_entry(entry)], repeatable=False))

    async def logs(
        self, tool: str | None, session_id: str | None, failed: bool | None, since: datetime | None, limit: int
    ) -> list[LogEntry]:
        check_limit(limit)
        step = audit.finding_entries(tool, session_id, failed, since, at_most(limit))
        with self._database.reading:
            [found] = await self._run(Batch(reads=[step], indexed=False))
            return list(map(audit.load_entry, verified(verified(found, tool), session_id, column=1)))

    async def delete_logs(self, session_id: str) -> bool:
        check_id(session_id)
        with self._database.writing:
            await self._run(Batch([(audit.DELETE_LOGS, {"session": session_id})]))
        return True

    async def close(self) -> None:
        await self._database.close(self._twin is None)


def _new_lease(session_id: str) -> Lease:
    check_id(session_id)
    return Lease(session_id, os.urandom(16).hex())


def _new_receipt() -> str:
    """The time comes first, so that new entries of the index lie together."""
    return f"{int(time.time()):x}{os.urandom(10).hex()}"


def _fence(lease: Lease) -> dict[str, Any]:
    return {"session": lease.session_id, "token": lease.token}


def _leases(results: list[Records]) -> set[Lease]:
    return {Lease(load_text(session_id), token) for records in results for session_id, token in records}
