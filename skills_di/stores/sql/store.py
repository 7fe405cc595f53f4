"""The `Store` on a SQL database."""

from collections.abc import Sequence
from datetime import datetime

from skills_di.records import Cursor, Lease, LogEntry, Page, Row, SessionInfo, ToolVersion
from skills_di.stores.backend import HasBackend, now
from skills_di.stores.refusals import lease_lost
from skills_di.stores.sql.database import Database
from skills_di.stores.sql.operations import SQLBackend


class SQLStore(HasBackend):
    """Each method runs, blocking, the very operation that an agent awaits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._blocking = SQLBackend(database)
        self.backend = SQLBackend(database, self._blocking)

    def __repr__(self) -> str:
        return f"<{self._database.name}>"

    def read(self, session_id: str, owner: str, after: Cursor | None = None) -> Page | None:
        tail = now(self._blocking.read(session_id, owner, after, None, cached=False))
        return None if tail is None else Page(tail.rows, tail.cursor)

    def acquire(self, session_id: str, owner: str, seconds: float) -> Lease:
        return now(self._blocking.lease(session_id, owner, seconds))

    def renew(self, lease: Lease, seconds: float) -> None:
        if now(self._blocking.renew([lease], seconds)):
            raise lease_lost(lease.session_id)

    def append(self, lease: Lease, rows: Sequence[Row]) -> Cursor:
        return now(self._blocking.append(lease, rows))

    def release(self, lease: Lease) -> None:
        now(self._blocking.release(lease))

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        return now(self._blocking.sessions(owner, None, None))

    def delete(self, session_id: str, owner: str) -> bool:
        return now(self._blocking.delete(session_id, owner))

    def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        now(self._blocking.record_versions(versions))

    def versions(self, tool: str | None = None) -> list[ToolVersion]:
        return now(self._blocking.versions(tool))

    def record(self, entry: LogEntry) -> None:
        now(self._blocking.record(entry))

    def logs(
        self,
        *,
        tool: str | None = None,
        session_id: str | None = None,
        failed: bool | None = None,
        since: datetime | None = None,
        limit: int = 100,
    ) -> list[LogEntry]:
        return now(self._blocking.logs(tool, session_id, failed, since, limit))

    def delete_logs(self, session_id: str) -> None:
        """Remove a session's log entries, whether or not the session is kept here."""
        now(self._blocking.delete_logs(session_id))

    def close(self) -> None:
        now(self._blocking.close())
