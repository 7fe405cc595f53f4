"""The `Backend` of a store that has only the twelve methods of `Store`.

What such a store has no place for goes into companion sessions, under ids and owners that nobody else can have:

| Companion | Its owner stands for | Its rows |
|---|---|---|
| A file | Its session's id | The bytes, in base64 |
| A review | Its group | The review, then at most one outcome |
| A session's list of reviews | Its id | Each one's id and group |
| A request to stop | Its session's id | One for each request |

These are format 1, which the prefix of their ids states.
"""

import base64
import hashlib
import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from skills_di.errors import ScopeMismatch, SessionConflict, StoreError, UsageError
from skills_di.records import Cursor, Lease, Review, Row
from skills_di.stores.backend import Tail
from skills_di.stores.delegating import DelegatingBackend
from skills_di.stores.protocol import Store
from skills_di.stores.refusals import check_id
from skills_di.timestamps import timestamp

T = TypeVar("T")
_PREFIX = "skills-di companion 1 "
_HOLD_SECONDS = 10.0
"""How long a companion stays leased if its writer dies."""
_PROBE_SECONDS = 1e-6
"""Over before it is granted, so that a probe never keeps a turn out."""
_MAX_ENDS = 1024
_TEXT_FIELDS = ("id", "tool", "version", "session_id")


class _Companion(NamedTuple):
    id: str
    owner: str


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _owner(*parts: str) -> str:
    # The name of an implicit is never empty, so no identity is spelled like this.
    return f'{{"":"{_digest(*parts)}"}}'


def _file(session_id: str, epoch: str, file_id: str) -> _Companion:
    return _Companion(_PREFIX + _digest("file", session_id, epoch, file_id), _owner("files", session_id))


def _listing(session_id: str, epoch: str) -> _Companion:
    return _Companion(_PREFIX + _digest("reviews", session_id, epoch), _owner("reviews", session_id))


def _review(review_id: str, group: str) -> _Companion:
    return _Companion(_PREFIX + _digest("review", review_id), _owner("group", group))


def _stop(session_id: str) -> _Companion:
    return _Companion(_PREFIX + _digest("stop", session_id), _owner("stop", session_id))


class _Kept(NamedTuple):
    review: Review
    owner: str
    epoch: str


class CompanionBackend(DelegatingBackend):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._ends: dict[str, Cursor] = {}
        """Where sessions ended when they were last looked up, so that the next look does not read them whole."""

    async def acquire(
        self, session_id: str, owner: str, seconds: float, after: Cursor | None, messages: int | None
    ) -> tuple[Lease, Tail]:
        check_id(session_id)
        if session_id.startswith(_PREFIX):
            raise UsageError(f"session ids that start with {_PREFIX!r} are reserved. Use another.")
        return await super().acquire(session_id, owner, seconds, after, messages)

    async def delete(self, session_id: str, owner: str) -> bool:
        """It reads neither the session nor its files, which may be damaged, and it finishes an attempt that failed."""
        check_id(session_id)
        # They are found first, so as to spare those of a session that takes this id just afterwards.
        listings = self._owned_by(_owner("reviews", session_id))
        files = self._owned_by(_owner("files", session_id))
        deleted = self._store.delete(session_id, owner)
        # Before anything that has to be read, and so may fail each time.
        for companion in (*files, _stop(session_id)):
            self._delete(companion)
        for listing in listings:
            for row in self._rows(listing):
                review = _review(row.data["id"], row.data["group"])
                if (kept := _as_review(self._rows(review))) and kept.review.session_id == session_id:
                    self._delete(review)
            self._delete(listing)
        return deleted

    def _owned_by(self, whose: str) -> list[_Companion]:
        return [_Companion(info.id, whose) for info in self._store.sessions(whose)]

    # Leases

    def _begin(self, lease: Lease) -> None:
        self._remove(_stop(lease.session_id))  # It was meant for an earlier holder.

    async def is_leased(self, session_id: str, owner: str) -> bool:
        if (epoch := self._epoch(session_id, owner)) is None:
            return False
        try:
            self._store.release(self._store.acquire(session_id, owner, _PROBE_SECONDS))
        except SessionConflict:
            return True
        end = self._end(session_id, owner)
        if end is not None and end.epoch != epoch and not end.position:  # It was deleted just before the probe.
            with suppress(SessionConflict):
                self._store.delete(session_id, owner)
        return False

    async def ask_to_stop(self, session_id: str, owner: str) -> bool:
        if not await self.is_leased(session_id, owner):
            return False
        with self._holding(_stop(session_id)) as lease:
            self._store.append(lease, [Row("stop", {})])
        return True

    async def asked_to_stop(self, leases: Sequence[Lease]) -> set[Lease]:
        asked = set()
        for lease in leases:
            if self._rows(_stop(lease.session_id)):
                with suppress(SessionConflict):
                    self._fence(lease)
                    asked.add(lease)
        return asked

    # Files

    async def put_files(self, lease: Lease, files: Mapping[str, bytes]) -> None:
        epoch = self._fence(lease)
        for file_id, data in files.items():
            self._begin_with(
                _file(lease.session_id, epoch, file_id), Row("file", {"base64": base64.b64encode(data).decode()})
            )

    async def get_files(self, session_id: str, owner: str, ids: Collection[str]) -> dict[str, bytes]:
        if (epoch := self._epoch(session_id, owner)) is None:
            return {}
        found = ((file_id, self._rows(_file(session_id, epoch, file_id))) for file_id in ids)
        return {file_id: base64.b64decode(rows[0].data["base64"]) for file_id, rows in found if rows}

    # Reviews

    async def add_review(self, lease: Lease, review: Review, group: str, seconds: float | None) -> None:
        epoch = self._fence(lease)
        # It is listed first, so that no review is ever decided that its session cannot find.
        with self._holding(_listing(lease.session_id, epoch)) as listing:
            self._store.append(listing, [Row("listed", {"id": review.id, "group": group})])
        data = {name: getattr(review, name) for name in _TEXT_FIELDS} | {
            "why": review.policy_reason,
            "arguments": dict(review.arguments),
            "owner": json.dumps(dict(review.owner), sort_keys=True, separators=(",", ":")),
            "asked_at": review.asked_at.isoformat(),
            "epoch": epoch,
            "expires": None if seconds is None else time.time() + seconds,
        }
        with suppress(ScopeMismatch):  # Another group has this id.
            self._begin_with(_review(review.id, group), Row("review", data))

    async def inbox(self, group: str, reviewer: str, limit: int, only: str | None = None) -> list[Review]:
        if only is not None:
            return list(filter(None, [self._open_to(reviewer, _review(only, group))]))
        whose = _owner("group", group)
        undecided = (_Companion(info.id, whose) for info in reversed(self._store.sessions(whose)) if info.rows == 1)
        found = [review for companion in undecided if (review := self._open_to(reviewer, companion))]
        return sorted(found, key=lambda review: review.asked_at)[:limit]

    async def decide(self, review_id: str, group: str, reviewer: str, approve: bool, reason: str) -> Review | None:
        companion = _review(review_id, group)
        outcome = {
            "status": "approved" if approve else "denied",
            "by": reviewer,
            "at": timestamp(time.time_ns()),
            "reason": reason,
        }
        if self._open_to(reviewer, companion) and (kept := self._settle(companion, outcome)):
            return kept.review
        return None

    async def reviews_of(self, session_id: str, owner: str, ids: Collection[str] | None = None) -> list[Review]:
        if (epoch := self._epoch(session_id, owner)) is None:
            return []
        return sorted((review for _, review in self._reviews(session_id, epoch, ids)), key=lambda one: one.asked_at)

    async def withdraw_reviews(self, lease: Lease, ids: Collection[str]) -> None:
        for companion, _ in self._reviews(lease.session_id, self._fence(lease), ids):
            self._settle(companion, {"status": "withdrawn"})

    def _reviews(self, session_id: str, epoch: str, ids: Collection[str] | None) -> list[tuple[_Companion, Review]]:
        listed = (row.data for row in self._rows(_listing(session_id, epoch)))
        companions = dict.fromkeys(
            _review(one["id"], one["group"]) for one in listed if ids is None or one["id"] in ids
        )
        found = ((companion, _as_review(self._rows(companion))) for companion in companions)
        return [
            (companion, kept.review)
            for companion, kept in found
            if kept and (kept.review.session_id, kept.epoch) == (session_id, epoch)
        ]

    def _open_to(self, reviewer: str, companion: _Companion) -> Review | None:
        kept = _as_review(self._rows(companion))
        if kept is None or kept.review.status != "waiting" or kept.owner == reviewer:
            return None
        with suppress(ScopeMismatch):
            if self._epoch(kept.review.session_id, kept.owner) == kept.epoch:
                return kept.review
        self._remove(companion)  # Its session was deleted by a direct call of the store.
        return None

    def _settle(self, companion: _Companion, outcome: dict[str, Any]) -> _Kept | None:
        """Give a waiting review its outcome. The companion's lease lets only one caller do so."""
        with self._holding(companion) as lease:
            rows = self._rows(companion)
            if (kept := _as_review(rows)) and kept.review.status == "waiting":
                self._store.append(lease, [row := Row("outcome", outcome)])
                return _as_review([*rows, row])
        if not rows:  # It was deleted meanwhile, and taking the lease made it again.
            self._remove(companion)
        return None

    # Sessions and their companions

    def _end(self, session_id: str, owner: str) -> Cursor | None:
        check_id(session_id)
        page = self._store.read(session_id, owner, self._ends.get(session_id))
        if page is None:
            return None
        if len(self._ends) >= _MAX_ENDS:
            self._ends.clear()
        self._ends[session_id] = page.cursor
        return page.cursor

    def _epoch(self, session_id: str, owner: str) -> str | None:
        end = self._end(session_id, owner)
        return None if end is None else end.epoch

    def _fence(self, lease: Lease) -> str:
        """The session's epoch. Raises `SessionConflict` if the lease was released or taken."""
        return self._store.append(lease, []).epoch

    def _rows(self, companion: _Companion) -> Sequence[Row]:
        try:
            page = self._store.read(companion.id, companion.owner, None)
        except ScopeMismatch:  # It is another group's review.
            return ()
        return () if page is None else page.rows

    def _begin_with(self, companion: _Companion, row: Row) -> None:
        """Make the row the companion's first, unless it has one."""
        with self._holding(companion) as lease:
            if not self._store.append(lease, []).position:
                self._store.append(lease, [row])

    @contextmanager
    def _holding(self, companion: _Companion) -> Iterator[Lease]:
        lease = _when_free(lambda: self._store.acquire(companion.id, companion.owner, _HOLD_SECONDS))
        try:
            yield lease
        finally:
            self._store.release(lease)

    def _remove(self, companion: _Companion) -> None:
        if self._store.read(companion.id, companion.owner, None) is not None:
            self._delete(companion)

    def _delete(self, companion: _Companion) -> None:
        _when_free(lambda: self._store.delete(companion.id, companion.owner))


def _when_free(action: Callable[[], T]) -> T:
    deadline = time.monotonic() + 2 * _HOLD_SECONDS
    while time.monotonic() < deadline:
        with suppress(SessionConflict):
            return action()
        time.sleep(0.005)
    raise StoreError("a file, review or request to stop stayed locked in the store. Try again.")


def _as_review(rows: Sequence[Row]) -> _Kept | None:
    if not rows:
        return None
    data = rows[0].data
    review = Review(
        **{name: data[name] for name in _TEXT_FIELDS},
        policy_reason=data["why"],
        arguments=data["arguments"],
        owner=json.loads(data["owner"]),
        asked_at=datetime.fromisoformat(data["asked_at"]),
    )
    if len(rows) > 1:
        outcome = rows[1].data
        review = replace(review, status=outcome["status"])
        if "by" in outcome:
            by, at = json.loads(outcome["by"]), datetime.fromisoformat(outcome["at"])
            review = replace(review, decided_by=by, decided_at=at, reason=outcome["reason"])
    elif data["expires"] is not None and data["expires"] <= time.time():
        review = replace(review, status="expired")
    return _Kept(review, data["owner"], data["epoch"])
