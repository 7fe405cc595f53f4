"""What an agent needs of a store."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from skills_di.records import Cursor, Lease, LogEntry, Page, Row, SessionInfo, ToolVersion


class Store(Protocol):
    """The protocol for a store, which keeps sessions, tool versions and logs.

    The methods block and are thread-safe. An agent calls them on a thread, so a store is tied to no event loop. Each
    method is one transaction, and raises `StoreError` if the database fails.

    An `owner` is the canonical JSON text of an identity. If a session exists under another owner, a method raises
    `ScopeMismatch` before it does anything else, and does not reveal the true owner.
    """

    def read(self, session_id: str, owner: str, after: Cursor | None = None) -> Page | None:
        """Return the session's rows after the cursor, or None if there is no such session.

        With no cursor, or a cursor of another epoch, it returns all the rows.
        """

    def acquire(self, session_id: str, owner: str, seconds: float) -> Lease:
        """Take the session's lease for `seconds`, and create the session if it is new.

        Raises `SessionConflict` if another lease has not expired.
        """

    def renew(self, lease: Lease, seconds: float) -> None:
        """Make the lease last `seconds` from now. Raises `SessionConflict` if it was released or taken."""

    def append(self, lease: Lease, rows: Sequence[Row]) -> Cursor:
        """Add all the rows or none, and return the cursor after them.

        Raises `SessionConflict` if the lease was released or taken. Several processes may append under one lease.
        """

    def release(self, lease: Lease) -> None:
        """Give the lease up. Does nothing if it was already released or taken."""

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        """List one owner's sessions, or with no owner everyone's, the most recently changed first."""

    def delete(self, session_id: str, owner: str) -> bool:
        """Remove a session with its rows and logs. Return False if there is no such session.

        Raises `SessionConflict` if the session is leased.
        """

    def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        """Store each of these tool versions that is not stored yet."""

    def versions(self, tool: str | None = None) -> list[ToolVersion]:
        """List the stored versions of one tool, or of all tools, oldest first."""

    def record(self, entry: LogEntry) -> None:
        """Store a log entry."""

    def logs(
        self,
        *,
        tool: str | None = None,
        session_id: str | None = None,
        failed: bool | None = None,
        since: datetime | None = None,
        limit: int = 100,
    ) -> list[LogEntry]:
        """List up to `limit` log entries that match every given filter, newest first."""

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
