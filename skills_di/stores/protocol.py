"""What an agent needs of a store."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from skills_di.records import Cursor, Lease, LogEntry, Page, Row, SessionInfo, ToolVersion


class Store(Protocol):
    """Keeps sessions, tool versions and logs.

    Methods block and are thread-safe; an agent calls them on a thread. So a store is tied to no event loop. Each method
    is one transaction, and raises `StoreError` if the database fails.

    An `owner` is the canonical JSON text of an identity. A method that is given an existing session's id with another
    owner raises `ScopeMismatch` before anything else, and says nothing of the true owner.
    """

    def read(self, session_id: str, owner: str, after: Cursor | None = None) -> Page | None:
        """The rows after the cursor, or all if it is of another epoch. None if there is no such session."""

    def acquire(self, session_id: str, owner: str, seconds: float) -> Lease:
        """Take the session's lease, making the session if it is new. Raises `SessionConflict` if one is live."""

    def renew(self, lease: Lease, seconds: float) -> None:
        """Make the lease last `seconds` from now. Raises `SessionConflict` if it was released or taken."""

    def append(self, lease: Lease, rows: Sequence[Row]) -> Cursor:
        """Add all the rows or none, and return the cursor after them.

        Raises `SessionConflict` if the lease was released or taken. Several processes may append under one lease.
        """

    def release(self, lease: Lease) -> None:
        """Give the lease up. Does nothing if it was already released or taken."""

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        """One owner's sessions, or everyone's, the most recently changed first."""

    def delete(self, session_id: str, owner: str) -> bool:
        """Remove a session with its rows and logs; False if there is none. Raises `SessionConflict` if it is leased."""

    def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        """Keep those that are not yet kept."""

    def versions(self, tool: str | None = None) -> list[ToolVersion]:
        """The kept versions, oldest first."""

    def record(self, entry: LogEntry) -> None:
        """Keep a log entry."""

    def logs(
        self,
        *,
        tool: str | None = None,
        session_id: str | None = None,
        failed: bool | None = None,
        since: datetime | None = None,
        limit: int = 100,
    ) -> list[LogEntry]:
        """The log entries that match every given filter, newest first."""

    def close(self) -> None:
        """Let go of connections. A later call opens new ones."""
