"""Giving a backend that blocks to an event loop."""

from collections.abc import Collection, Mapping, Sequence

from skills_di.records import Cursor, Lease, LogEntry, Review, Row, SessionInfo, ToolVersion
from skills_di.stores.backend import Backend, Checkpoint, Placed, Tail, now
from skills_di.stores.threads import Threads


class ThreadedBackend(Backend):
    """Runs each method of a blocking backend in one hop to a thread. Leases have threads of their own."""

    def __init__(self, inner: Backend, threads: Threads, renewing: Threads) -> None:
        self._inner = inner
        self._run, self._renew = threads.run, renewing.run

    @property
    def blocking(self) -> Backend:
        return self._inner

    async def read(self, session_id: str, owner: str, after: Cursor | None, messages: int | None) -> Tail | None:
        return await self._run(lambda: now(self._inner.read(session_id, owner, after, messages)))

    async def acquire(
        self, session_id: str, owner: str, seconds: float, after: Cursor | None, messages: int | None
    ) -> tuple[Lease, Tail]:
        return await self._run(
            lambda: now(self._inner.acquire(session_id, owner, seconds, after, messages)),
            lambda taken: now(self._inner.release(taken[0])),
        )

    async def append(
        self,
        lease: Lease,
        rows: Sequence[Row],
        *,
        checkpoint: Checkpoint | None = None,
        release: bool = False,
        patience: float = 0,
    ) -> Cursor:
        return await self._run(
            lambda: now(self._inner.append(lease, rows, checkpoint=checkpoint, release=release, patience=patience))
        )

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
        return await self._run(
            lambda: now(self._inner.search(session_id, owner, subjects, start=start, end=end, last=last, table=table))
        )

    async def renew(self, leases: Sequence[Lease], seconds: float) -> set[Lease]:
        return await self._renew(lambda: now(self._inner.renew(leases, seconds)))

    async def release(self, lease: Lease) -> None:
        await self._run(lambda: now(self._inner.release(lease)))

    async def is_leased(self, session_id: str, owner: str) -> bool:
        return await self._run(lambda: now(self._inner.is_leased(session_id, owner)))

    async def ask_to_stop(self, session_id: str, owner: str) -> bool:
        return await self._run(lambda: now(self._inner.ask_to_stop(session_id, owner)))

    async def asked_to_stop(self, leases: Sequence[Lease]) -> set[Lease]:
        return await self._renew(lambda: now(self._inner.asked_to_stop(leases)))

    async def put_files(self, lease: Lease, files: Mapping[str, bytes]) -> None:
        await self._run(lambda: now(self._inner.put_files(lease, files)))

    async def get_files(self, session_id: str, owner: str, ids: Collection[str]) -> dict[str, bytes]:
        return await self._run(lambda: now(self._inner.get_files(session_id, owner, ids)))

    async def add_review(self, lease: Lease, review: Review, group: str, seconds: float | None) -> None:
        await self._run(lambda: now(self._inner.add_review(lease, review, group, seconds)))

    async def inbox(self, group: str, reviewer: str, limit: int, only: str | None = None) -> list[Review]:
        return await self._run(lambda: now(self._inner.inbox(group, reviewer, limit, only)))

    async def decide(self, review_id: str, group: str, reviewer: str, approve: bool, reason: str) -> Review | None:
        return await self._run(lambda: now(self._inner.decide(review_id, group, reviewer, approve, reason)))

    async def reviews_of(self, session_id: str, owner: str, ids: Collection[str] | None = None) -> list[Review]:
        return await self._run(lambda: now(self._inner.reviews_of(session_id, owner, ids)))

    async def withdraw_reviews(self, lease: Lease, ids: Collection[str]) -> None:
        await self._run(lambda: now(self._inner.withdraw_reviews(lease, ids)))

    async def sessions(self, owner: str, limit: int | None, after: SessionInfo | None) -> list[SessionInfo]:
        return await self._run(lambda: now(self._inner.sessions(owner, limit, after)))

    async def delete(self, session_id: str, owner: str) -> bool:
        return await self._run(lambda: now(self._inner.delete(session_id, owner)))

    async def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        await self._run(lambda: now(self._inner.record_versions(versions)))

    async def record(self, entry: LogEntry) -> None:
        await self._run(lambda: now(self._inner.record(entry)))

    async def delete_logs(self, session_id: str) -> bool:
        return await self._run(lambda: now(self._inner.delete_logs(session_id)))

    async def close(self) -> None:
        await self._run(lambda: now(self._inner.close()))
