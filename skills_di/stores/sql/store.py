"""The store on a SQL database: one implementation for SQLite and PostgreSQL."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, bindparam, delete, insert, or_, select, update

from skills_di.records import Cursor, Lease, LogEntry, Page, Row, SessionInfo, ToolVersion
from skills_di.stores.refusals import check_id, check_limit, in_use, lease_lost, not_yours
from skills_di.stores.sql.columns import Damaged, Misdelivered, dump_object, load_object
from skills_di.stores.sql.database import Database
from skills_di.stores.sql.tables import FORMAT, LOGS, ROWS, SESSIONS, VERSIONS

_MAX_LIMIT = 2**31 - 1

# The statements of every turn are built once, since building one costs more than running it.
_THE_SESSION = SESSIONS.c.id == bindparam("session")
_HELD = _THE_SESSION & (SESSIONS.c.lease_token == bindparam("token"))
"""The fence. It ignores expiry: a late writer does no harm until another has taken its place."""
_FIND = select(SESSIONS.c.id, SESSIONS.c.owner, SESSIONS.c.epoch, SESSIONS.c.row_count).where(_THE_SESSION)
_RELEASE = update(SESSIONS).where(_HELD).values(lease_token=None, lease_expires=None)
_CLAIM = (
    update(SESSIONS)
    .where(_HELD)
    .values(row_count=SESSIONS.c.row_count + bindparam("count"))
    .returning(SESSIONS.c.id, SESSIONS.c.epoch, SESSIONS.c.row_count)
)
_ADD_ROWS = insert(ROWS)
_ROWS_FROM = (
    select(ROWS.c.session_id, ROWS.c.position, ROWS.c.subject, ROWS.c.data)
    .where(ROWS.c.session_id == bindparam("session"), ROWS.c.position >= bindparam("start"))
    .order_by(ROWS.c.position)
)


class SQLStore:
    """A `Store` in a database. Every write to a session first locks its row in the sessions table."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._dated_claim = _CLAIM.values(updated=database.clock())
        self._taking = lru_cache(maxsize=16)(partial(_lease_taking, database))

    def __repr__(self) -> str:
        return f"<{self._database.name}>"

    def read(self, session_id: str, owner: str, after: Cursor | None = None) -> Page | None:
        check_id(session_id)
        with self._database.transaction(write=False) as connection:
            end = _find(connection, session_id, owner)
            if end is None:
                return None
            start = after.position if after is not None and after.epoch == end.epoch else 0
            if start == end.position:
                return Page([], end)
            found = connection.execute(_ROWS_FROM, {"session": session_id, "start": start}).all()
            _verified(found, session_id=session_id)
            if start + len(found) != end.position:
                raise Damaged(f"session {session_id!r} does not have the rows that were committed to it")
            rows = [
                Row(subject, load_object(data, f"row {position} of session {session_id!r}"))
                for _, position, subject, data in found
            ]
            return Page(rows, end)

    def acquire(self, session_id: str, owner: str, seconds: float) -> Lease:
        check_id(session_id)
        token = secrets.token_hex(16)
        values = {"session": session_id, "token": token, "whose": owner, "digest": _hash(owner)}
        with self._database.transaction(write=True) as connection:
            taken = connection.execute(self._taking(seconds), values | {"new_epoch": secrets.token_hex(16)}).all()
            if not _verified(taken, lease_token=token):
                _find(connection, session_id, owner)
                raise in_use(session_id)
        return Lease(session_id, token)

    def renew(self, lease: Lease, seconds: float) -> None:
        with self._database.transaction(write=True) as connection:
            renewal = update(SESSIONS).where(_HELD).values(lease_expires=self._database.clock(seconds))
            if not connection.execute(renewal, _fence(lease)).rowcount:
                raise lease_lost(lease.session_id)

    def append(self, lease: Lease, rows: Sequence[Row]) -> Cursor:
        encoded = [(subject, dump_object(data, f"a row of {subject!r}")) for subject, data in rows]
        with self._database.transaction(write=True) as connection:
            # One statement checks the lease and claims the positions, so no other writer can come between the two.
            claim = self._dated_claim if rows else _CLAIM
            claimed = connection.execute(claim, _fence(lease) | {"count": len(rows)}).one_or_none()
            if claimed is None:
                raise lease_lost(lease.session_id)
            _verified([claimed], id=lease.session_id)
            end = Cursor(claimed.epoch, claimed.row_count)
            if rows:
                connection.execute(
                    _ADD_ROWS,
                    [
                        {"session_id": lease.session_id, "position": position, "subject": subject, "data": data}
                        for position, (subject, data) in enumerate(encoded, end.position - len(rows))
                    ],
                )
        return end

    def release(self, lease: Lease) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(_RELEASE, _fence(lease))

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        query = select(SESSIONS).order_by(SESSIONS.c.updated.desc(), SESSIONS.c.id)
        if owner is not None:
            query = query.where(SESSIONS.c.owner_hash == _hash(owner))
        with self._database.transaction(write=False) as connection:
            return [
                SessionInfo(
                    id=found.id,
                    owner=load_object(found.owner, f"the owner of session {found.id!r}"),
                    created=found.created,
                    updated=found.updated,
                    rows=found.row_count,
                )
                for found in _verified(connection.execute(query).all(), owner=owner)
            ]

    def delete(self, session_id: str, owner: str) -> bool:
        check_id(session_id)
        with self._database.transaction(write=True) as connection:
            if _find(connection, session_id, owner, lock=True) is None:
                return False
            removal = delete(SESSIONS).where(SESSIONS.c.id == session_id, _free(self._database.clock()))
            if not connection.execute(removal).rowcount:
                raise in_use(session_id)
            for table in (ROWS, LOGS):
                connection.execute(delete(table).where(table.c.session_id == session_id))
        return True

    def record_versions(self, versions: Sequence[ToolVersion]) -> None:
        if not versions:
            return
        values = [
            {
                "tool": version.tool,
                "version": version.version,
                "definition": dump_object(dict(version.definition), f"the definition of {version.tool!r}"),
            }
            for version in versions
        ]
        with self._database.transaction(write=True) as connection:
            # Two processes that insert the same keys in different orders would deadlock; this has them take turns.
            connection.execute(select(FORMAT).with_for_update()).close()
            connection.execute(self._database.upsert(VERSIONS).on_conflict_do_nothing(), values)

    def versions(self, tool: str | None = None) -> list[ToolVersion]:
        query = select(VERSIONS).order_by(VERSIONS.c.id)
        if tool is not None:
            query = query.where(VERSIONS.c.tool == tool)
        with self._database.transaction(write=False) as connection:
            return [
                ToolVersion(
                    tool=found.tool,
                    version=found.version,
                    definition=load_object(found.definition, f"a definition of {found.tool!r}"),
                )
                for found in _verified(connection.execute(query).all(), tool=tool)
            ]

    def record(self, entry: LogEntry) -> None:
        values = {
            "time": entry.time,
            "tool": entry.tool,
            "version": entry.version,
            "call_id": entry.call_id,
            "session_id": entry.session_id,
            "arguments": dump_object(dict(entry.arguments), f"the arguments of {entry.tool!r}"),
            "sources": dump_object(dict(entry.sources), f"the sources of {entry.tool!r}"),
            "output": entry.output,
            "error": entry.error,
            "duration": entry.duration,
        }
        with self._database.transaction(write=True) as connection:
            connection.execute(insert(LOGS), values)

    def logs(
        self,
        *,
        tool: str | None = None,
        session_id: str | None = None,
        failed: bool | None = None,
        since: datetime | None = None,
        limit: int = 100,
    ) -> list[LogEntry]:
        check_limit(limit)
        query = select(LOGS).order_by(LOGS.c.time.desc(), LOGS.c.id.desc()).limit(min(limit, _MAX_LIMIT))
        if tool is not None:
            query = query.where(LOGS.c.tool == tool)
        if session_id is not None:
            query = query.where(LOGS.c.session_id == session_id)
        if failed is not None:
            query = query.where(LOGS.c.error.is_not(None) if failed else LOGS.c.error.is_(None))
        if since is not None:
            query = query.where(LOGS.c.time >= since)
        with self._database.transaction(write=False) as connection:
            return [
                LogEntry(
                    time=found.time,
                    tool=found.tool,
                    version=found.version,
                    call_id=found.call_id,
                    session_id=found.session_id,
                    arguments=load_object(found.arguments, f"`arguments` of log entry {found.id}"),
                    sources=load_object(found.sources, f"`sources` of log entry {found.id}"),
                    output=found.output,
                    error=found.error,
                    duration=found.duration,
                )
                for found in _verified(connection.execute(query).all(), tool=tool, session_id=session_id)
            ]

    def delete_logs(self, session_id: str) -> None:
        """Remove a session's log entries, whether or not the session is kept here."""
        check_id(session_id)
        with self._database.transaction(write=True) as connection:
            connection.execute(delete(LOGS).where(LOGS.c.session_id == session_id))

    def close(self) -> None:
        self._database.close()


def _find(connection: Connection, session_id: str, owner: str, *, lock: bool = False) -> Cursor | None:
    """The end of the session, if there is one. Raises `ScopeMismatch` if it is someone else's."""
    found = connection.execute(_FIND.with_for_update() if lock else _FIND, {"session": session_id}).one_or_none()
    if found is None:
        return None
    _verified([found], id=session_id)
    if found.owner != owner:
        raise not_yours(session_id)
    return Cursor(found.epoch, found.row_count)


def _verified(rows: Sequence[Any], **asked: str | None) -> Sequence[Any]:
    """The rows, if each has the values asked for, where None is any. A shared connection can deliver another's."""
    for column, value in asked.items():
        if value is not None and any(getattr(row, column, None) != value for row in rows):
            raise Misdelivered
    return rows


def _fence(lease: Lease) -> dict[str, object]:
    return {"session": lease.session_id, "token": lease.token}


def _lease_taking(database: Database, seconds: float) -> Executable:
    """Makes the session or, if it is this owner's and free, leases it. It returns no row otherwise."""
    now = database.clock()
    lease = {"lease_token": bindparam("token"), "lease_expires": database.clock(seconds)}
    owner = bindparam("whose", type_=SESSIONS.c.owner.type)
    new = {
        "id": bindparam("session"),
        "owner": owner,
        "owner_hash": bindparam("digest"),
        "epoch": bindparam("new_epoch"),
    }
    return (
        database.upsert(SESSIONS)
        .values(**new, **lease, row_count=0, created=now, updated=now)
        .on_conflict_do_update(index_elements=["id"], set_=lease, where=(SESSIONS.c.owner == owner) & _free(now))
        .returning(SESSIONS.c.lease_token)
    )


def _free(now: ColumnElement[datetime]) -> ColumnElement[bool]:
    return or_(SESSIONS.c.lease_token.is_(None), SESSIONS.c.lease_expires <= now)


def _hash(owner: str) -> str:
    return hashlib.sha256(owner.encode(errors="surrogatepass")).hexdigest()
