"""The `Backend` of a `MemoryStore`, or of a subclass."""

import heapq
import json
import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from skills_di.records import Cursor, Lease, Review
from skills_di.stores.backend import Checkpoint, Placed, Tail
from skills_di.stores.delegating import DelegatingBackend
from skills_di.stores.memory import MemoryStore
from skills_di.stores.memory_state import KeptReview, MemoryState


class MemoryBackend(DelegatingBackend):
    """Rows and leases go through the store's methods. Stop requests, files and reviews go straight to its state."""

    def __init__(self, store: MemoryStore, state: MemoryState) -> None:
        super().__init__(store)
        self._state, self._lock = state, state.lock

    async def is_leased(self, session_id: str, owner: str) -> bool:
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            return session is not None and session.leased

    async def ask_to_stop(self, session_id: str, owner: str) -> bool:
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            if session is None or not session.leased:
                return False
            session.stop_token = session.token
            return True

    async def asked_to_stop(self, leases: Sequence[Lease]) -> set[Lease]:
        find = self._state.sessions.get
        with self._lock.current:
            return {
                lease
                for lease in leases
                if (session := find(lease.session_id)) and session.stop_token == lease.token == session.token
            }

    async def put_files(self, lease: Lease, files: Mapping[str, bytes]) -> None:
        with self._lock.current:
            kept = self._state.held(lease).extras.files
            for file_id, data in files.items():
                kept.setdefault(file_id, data)

    async def get_files(self, session_id: str, owner: str, ids: Collection[str]) -> dict[str, bytes]:
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            kept = session.extras.files if session else {}
            return {file_id: kept[file_id] for file_id in ids if file_id in kept}

    async def add_review(self, lease: Lease, review: Review, group: str, seconds: float | None) -> None:
        with self._lock.current:
            session = self._state.held(lease)
            if review.id not in self._state.reviews:
                expires = math.inf if seconds is None else time.monotonic() + seconds
                kept = KeptReview(review, group, session.owner, expires)
                self._state.reviews[review.id] = session.extras.reviews[review.id] = kept
                self._state.inboxes.setdefault(group, {})[review.id] = kept

    async def inbox(self, group: str, reviewer: str, limit: int, only: str | None = None) -> list[Review]:
        with self._lock.current:
            inbox = self._state.inboxes.get(group, {})
            wanted = inbox.values() if only is None else filter(None, [inbox.get(only)])
            found = [kept.review for kept in wanted if _is_open(kept, reviewer)]
        return heapq.nsmallest(limit, found, key=lambda review: review.asked_at)

    async def decide(self, review_id: str, group: str, reviewer: str, approve: bool, reason: str) -> Review | None:
        with self._lock.current:
            kept = self._state.inboxes.get(group, {}).get(review_id)
            if kept is None or not _is_open(kept, reviewer):
                return None
            kept.review = replace(
                kept.review,
                status="approved" if approve else "denied",
                decided_by=json.loads(reviewer),
                decided_at=datetime.now(UTC),
                reason=reason,
            )
            self._state.take_from_inbox(kept)
            return kept.review

    async def reviews_of(self, session_id: str, owner: str, ids: Collection[str] | None = None) -> list[Review]:
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            kept = session.extras.reviews if session else {}
            found = [one.current for review_id, one in kept.items() if ids is None or review_id in ids]
        return sorted(found, key=lambda review: review.asked_at)

    async def withdraw_reviews(self, lease: Lease, ids: Collection[str]) -> None:
        with self._lock.current:
            for kept in map(self._state.held(lease).extras.reviews.get, ids):
                if kept is not None and kept.current.status == "waiting":
                    kept.review = replace(kept.review, status="withdrawn")
                    self._state.take_from_inbox(kept)


class CheckpointingMemoryBackend(MemoryBackend):
    """For a store whose rows are known to be those in its state."""

    def _tail(self, session_id: str, owner: str, after: Cursor | None, messages: int | None) -> Tail | None:
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            if session is not None and session.checkpoint and (after is None or after.epoch != session.epoch):
                start, end = session.checkpoint.position, Cursor(session.epoch, len(session.rows))
                recent = session.search(["messages"], 0, start, messages)
                return Tail(session.rows[start:], end, session.checkpoint, recent)
        page = self._store.read(session_id, owner, after)
        return None if page is None else Tail(page.rows, page.cursor)

    def _keep(self, lease: Lease, checkpoint: Checkpoint) -> None:
        with self._lock.current:
            session = self._state.sessions.get(lease.session_id)
            if session is not None and session.token == lease.token:
                latest = session.checkpoint.position if session.checkpoint else 0
                if latest <= checkpoint.position <= len(session.rows):
                    session.checkpoint = checkpoint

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
        with self._lock.current:
            session = self._state.owned(session_id, owner)
            if session is None or session.epoch != end.epoch:
                return None
            return session.search(subjects, start, end.position, last, table)


def _is_open(kept: KeptReview, reviewer: str) -> bool:
    return kept.owner != reviewer and kept.current.status == "waiting"
