"""What a `MemoryStore` holds."""

import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from skills_di.records import Lease, Review, Row
from skills_di.stores.backend import Checkpoint, Placed
from skills_di.stores.locks import ProcessLock
from skills_di.stores.refusals import check_id, lease_lost, not_yours


@dataclass(slots=True, eq=False, repr=False)
class KeptReview:
    review: Review
    group: str
    owner: str
    expires: float

    @property
    def current(self) -> Review:
        if self.review.status == "waiting" and self.expires <= time.monotonic():
            return replace(self.review, status="expired")
        return self.review


@dataclass(slots=True, eq=False, repr=False)
class Extras:
    """What few sessions need, so that the others do not pay for it."""

    files: dict[str, bytes] = field(default_factory=dict)
    reviews: dict[str, KeptReview] = field(default_factory=dict)
    positions: dict[str, list[int]] = field(default_factory=dict)
    """By subject, of the first `indexed` rows."""
    indexed: int = 0


@dataclass(slots=True, eq=False, repr=False)
class KeptSession:
    owner: str
    epoch: str
    rows: list[Row]
    created: float
    updated: float
    token: str | None = None
    expires: float = 0.0
    stop_token: str | None = None
    checkpoint: Checkpoint | None = None
    _extras: Extras | None = None

    @property
    def leased(self) -> bool:
        return self.token is not None and self.expires > time.monotonic()

    @property
    def extras(self) -> Extras:
        if self._extras is None:
            self._extras = Extras()
        return self._extras

    def search(
        self, subjects: Collection[str], start: int, end: int, last: int | None, table: str | None = None
    ) -> list[Placed]:
        extras, rows = self.extras, self.rows
        for position in range(extras.indexed, len(rows)):
            extras.positions.setdefault(rows[position].subject, []).append(position)
        extras.indexed = len(rows)
        found: list[int] = []
        for subject in set(subjects):
            positions = extras.positions.get(subject, [])
            low, high = bisect_left(positions, start), bisect_left(positions, end)
            if table is None:
                found += positions[low if last is None else max(low, high - last) : high]
            else:
                found += (position for position in positions[low:high] if rows[position].data.get("name") == table)
        found.sort()
        return [(position, rows[position]) for position in found[0 if last is None else max(len(found) - last, 0) :]]


class MemoryState:
    """Whoever uses it holds `lock.current`."""

    def __init__(self) -> None:
        self.lock = ProcessLock()
        self.sessions = OrderedDict[str, KeptSession]()  # The most recently changed comes last.
        self.reviews: dict[str, KeptReview] = {}
        self.inboxes: dict[str, dict[str, KeptReview]] = {}
        """By group, the reviews that are neither decided nor withdrawn."""
        self._latest = 0.0

    def stamp(self) -> float:
        """The time of a change. No two are the same, so that pages of sessions keep the order of their changes."""
        self._latest = max(time.time(), self._latest + 2e-6)
        return self._latest

    def owned(self, session_id: str, owner: str) -> KeptSession | None:
        check_id(session_id)
        session = self.sessions.get(session_id)
        if session is not None and session.owner != owner:
            raise not_yours(session_id)
        return session

    def held(self, lease: Lease) -> KeptSession:
        session = self.sessions.get(lease.session_id)
        if session is None or session.token != lease.token:
            raise lease_lost(lease.session_id)
        return session

    def remove(self, session_id: str) -> None:
        for review_id, kept in self.sessions.pop(session_id).extras.reviews.items():
            del self.reviews[review_id]
            self.take_from_inbox(kept)

    def take_from_inbox(self, kept: KeptReview) -> None:
        inbox = self.inboxes.get(kept.group, {})
        if inbox.pop(kept.review.id, None) and not inbox:
            del self.inboxes[kept.group]
