"""`Backend`: a store as an agent uses it. It does all that `Store` does, in fewer steps, and more."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from skills_di.records import Cursor, Lease, LogEntry, Review, Row, SessionInfo, ToolVersion

T = TypeVar("T")
Placed = tuple[int, Row]
"""A row with its position."""


class Checkpoint(NamedTuple):
    """What a session's first `position` rows come to. It is a cache: a store may drop it, and never looks inside."""

    position: int
    state: dict[str, Any]


class Tail(NamedTuple):
    """What a reader lacks of a session, as of one moment."""

    rows: Sequence[Row]
    """Those just before `cursor`: from the reader's own cursor, else from the checkpoint, else from the start."""
    cursor: Cursor
    checkpoint: Checkpoint | None = None
    """Given only to a reader with no cursor of this epoch."""
    messages: Sequence[Placed] = ()
    """With a checkpoint, the last rows of `messages` before it, oldest first, as many as were asked for."""


class Backend(ABC):
    """Each method is one transaction, and raises as its namesake in `Store` does.

    Any of them may be cancelled, which takes effect at once. A cancelled write was made whole or not at all.
    """

    @property
    @abstractmethod
    def blocking(self) -> "Backend":
        """The same, but its coroutines block and never suspend, so that `now` can run them with no event loop."""

    # Rows

    @abstractmethod
    async def read(self, session_id: str, owner: str, after: Cursor | None, messages: int | None) -> Tail | None:
        """None if there is no such session. `messages` is how many to give with a checkpoint, and None is all."""

    @abstractmethod
    async def acquire(
        self, session_id: str, owner: str, seconds: float, after: Cursor | None, messages: int | None
    ) -> tuple[Lease, Tail]:
        """Take the lease, and `read` everything that was committed before that."""

    @abstractmethod
    async def append(
        self,
        lease: Lease,
        rows: Sequence[Row],
        *,
        checkpoint: Checkpoint | None = None,
        release: bool = False,
        patience: float = 0,
    ) -> Cursor:
        """Add the rows, which may be none, keep the checkpoint if it is the latest, and perhaps give the lease up.

        If the database drops or refuses the connection, it tries again for `patience` seconds, and never adds the rows
        twice.
        """

    @abstractmethod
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
        """The rows of these subjects from `start` up to `end`, oldest first. None if that epoch is gone.

        Args:
            last: Only this many, the nearest to `end`.
            table: Only those whose `name` is this.
        """

    # Leases

    @abstractmethod
    async def renew(self, leases: Sequence[Lease], seconds: float) -> set[Lease]:
        """Make each last `seconds` from now. Returns those that were released or taken."""

    @abstractmethod
    async def release(self, lease: Lease) -> None: ...

    @abstractmethod
    async def is_leased(self, session_id: str, owner: str) -> bool:
        """True if someone holds a lease on it that has not expired."""

    @abstractmethod
    async def ask_to_stop(self, session_id: str, owner: str) -> bool:
        """Leave word for whoever holds the lease now, and for no later holder. False if nobody does."""

    @abstractmethod
    async def asked_to_stop(self, leases: Sequence[Lease]) -> set[Lease]:
        """Those for which word was left."""

    # Files

    @abstractmethod
    async def put_files(self, lease: Lease, files: Mapping[str, bytes]) -> None:
        """Keep, by id and until the session is deleted, those that it does not have yet. It is fenced like `append`."""

    @abstractmethod
    async def get_files(self, session_id: str, owner: str, ids: Collection[str]) -> dict[str, bytes]:
        """Those that this very session has."""

    # Reviews

    @abstractmethod
    async def add_review(self, lease: Lease, review: Review, group: str, seconds: float | None) -> None:
        """Put it in a group's inbox, unless its id is kept already. It is fenced like `append`.

        Args:
            group: Canonical JSON, like an owner.
            seconds: How long, by the store's clock, it may be decided. After that it is read as `expired`.
        """

    @abstractmethod
    async def inbox(self, group: str, reviewer: str, limit: int, only: str | None = None) -> list[Review]:
        """The group's reviews that are `waiting`, oldest first, without the reviewer's own. `only` is an id."""

    @abstractmethod
    async def decide(self, review_id: str, group: str, reviewer: str, approve: bool, reason: str) -> Review | None:
        """Record a decision, once, with no lease. None unless the review is one that `inbox` would give."""

    @abstractmethod
    async def reviews_of(self, session_id: str, owner: str, ids: Collection[str] | None = None) -> list[Review]:
        """A session's reviews, or those with these ids, in any state and oldest first. They are deleted with it."""

    @abstractmethod
    async def withdraw_reviews(self, lease: Lease, ids: Collection[str]) -> None:
        """Mark those of this session that are `waiting` as `withdrawn`. It is fenced like `append`."""

    # The rest

    @abstractmethod
    async def sessions(self, owner: str, limit: int | None, after: SessionInfo | None) -> list[SessionInfo]:
        """A page of `Store.sessions`: what comes after the time and id of `after`, even if that has changed or gone."""

    @abstractmethod
    async def delete(self, session_id: str, owner: str) -> bool: ...

    @abstractmethod
    async def record_versions(self, versions: Sequence[ToolVersion]) -> None: ...

    @abstractmethod
    async def record(self, entry: LogEntry) -> None: ...

    @abstractmethod
    async def delete_logs(self, session_id: str) -> bool:
        """Remove a session's log entries. False if the store has no way to."""

    @abstractmethod
    async def close(self) -> None: ...


class HasBackend:
    """A store that brings its own. It is a class, so that a wrapper that forwards attributes does not pass for one."""

    backend: Backend


def now(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a `blocking` backend."""
    try:
        work.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    work.close()
    raise RuntimeError("a blocking backend suspended")
