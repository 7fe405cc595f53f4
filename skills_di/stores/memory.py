"""The store that lasts as long as the process."""

import json
import os
import time
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime

from skills_di.plain_arguments import require_values
from skills_di.records import Cursor, Lease, LogEntry, Page, Row, SessionInfo, ToolVersion
from skills_di.stores.memory_state import KeptSession, MemoryState
from skills_di.stores.refusals import check_id, check_limit, in_use


class MemoryStore:
    """A `Store` in this process's memory. It keeps the objects that it is given, and does not copy them.

    `Store` has the full contract of each method.

    Args:
        max_logs: How many of the latest log entries to keep.
    """

    def __init__(self, *, max_logs: int = 10_000) -> None:
        require_values(max_logs=max_logs)
        self._memory = MemoryState()
        self._lock, self._sessions = self._memory.lock, self._memory.sessions
        self._versions: dict[tuple[str, str], ToolVersion] = {}
        self._logs: deque[LogEntry] = deque(maxlen=max_logs)

    def read(self, session_id: str, owner: str, after: Cursor | None = None) -> Page | None:
        """Return the session's rows after the cursor, or None if there is no such session."""
        with self._lock.current:
            session = self._memory.owned(session_id, owner)
            if session is None:
                return None
            start = after.position if after is not None and after.epoch == session.epoch else 0
            return Page(session.rows[start:], Cursor(session.epoch, len(session.rows)))

    def acquire(self, session_id: str, owner: str, seconds: float) -> Lease:
        """Take the session's lease for `seconds`, and create the session if it is new."""
        token = os.urandom(16).hex()
        with self._lock.current:
            session = self._memory.owned(session_id, owner)
            if session is None:
                now = self._memory.stamp()
                session = self._sessions[session_id] = KeptSession(owner, os.urandom(16).hex(), [], now, now)
            elif session.leased:
                raise in_use(session_id)
            session.token = token
            session.expires = time.monotonic() + seconds
        return Lease(session_id, token)

    def renew(self, lease: Lease, seconds: float) -> None:
        """Make the lease last `seconds` from now."""
        with self._lock.current:
            self._memory.held(lease).expires = time.monotonic() + seconds

    def append(self, lease: Lease, rows: Sequence[Row]) -> Cursor:
        """Add the rows, and return the cursor after them."""
        with self._lock.current:
            session = self._memory.held(lease)
            if rows:
                session.rows.extend(rows)
                session.updated = self._memory.stamp()
                self._sessions.move_to_end(lease.session_id)
            return Cursor(session.epoch, len(session.rows))

    def release(self, lease: Lease) -> None:
        """Give the lease up."""
        with self._lock.current:
            session = self._sessions.get(lease.session_id)
            if session is not None and session.token == lease.token:
                session.token = None

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        """List one owner's sessions, or with no owner everyone's, the most recently changed first."""
        with self._lock.current:
            return [
                SessionInfo(
                    id=session_id,
                    owner=json.loads(session.owner),
                    created=datetime.fromtimestamp(session.created, UTC),
                    updated=datetime.fromtimestamp(session.updated, UTC),
                    rows=len(session.rows),
                )
                for session_id, session in reversed(self._sessions.items())
                if owner is None or session.owner == owner
            ]

    def delete(self, session_id: str, owner: str) -> bool:
        """Remove a session with its rows and logs. Return False if there is no such session."""
        with self._lock.current:
            session = self._memory.owned(session_id, owner)
            if session is None:
                return False
            if session.leased:
                raise in_use(session_id)
            self._memory.remove(session_id)
            self._drop_logs(session_id)
            return True

    def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        """Store each of these tool versions that is not stored yet."""
        with self._lock.current:
            for version in versions:
                self._versions.setdefault((version.tool, version.version), version)

    def versions(self, tool: str | None = None) -> list[ToolVersion]:
        """List the stored versions of one tool, or of all tools, oldest first."""
        with self._lock.current:
            return [version for version in self._versions.values() if tool is None or version.tool == tool]

    def record(self, entry: LogEntry) -> None:
        """Store a log entry. Past `max_logs`, the oldest entry is dropped."""
        with self._lock.current:
            self._logs.append(entry)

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
        check_limit(limit)
        since = since and since.astimezone(UTC)
        with self._lock.current:
            entries = list(reversed(self._logs))
        matches = (
            entry
            for entry in entries
            if (tool is None or entry.tool == tool)
            and (session_id is None or entry.session_id == session_id)
            and (failed is None or (entry.error is not None) == failed)
            and (since is None or entry.time >= since)
        )
        # An entry is recorded when its run ends, and dated when it began.
        return sorted(matches, key=lambda entry: entry.time, reverse=True)[:limit]

    def delete_logs(self, session_id: str) -> None:
        """Remove a session's log entries, whether or not the session is kept here."""
        check_id(session_id)
        with self._lock.current:
            self._drop_logs(session_id)

    def close(self) -> None:
        """Do nothing. The store keeps its contents."""

    def _drop_logs(self, session_id: str) -> None:
        self._logs = deque((entry for entry in self._logs if entry.session_id != session_id), self._logs.maxlen)


def state_of(store: MemoryStore) -> MemoryState | None:
    """None for a subclass that never called `MemoryStore.__init__`, and so keeps its sessions elsewhere."""
    state = vars(store).get("_memory")
    return state if isinstance(state, MemoryState) else None
