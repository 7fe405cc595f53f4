"""What is particular to SQLite."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from skills_di.errors import StoreError
from skills_di.stores.locks import ProcessLock
from skills_di.stores.sql.batches import Batch, Step
from skills_di.stores.sql.columns import Records, dump_time, escape
from skills_di.stores.sql.database import DEFAULT_TIMEOUT, Database, parse
from skills_di.stores.sql.failures import FULL, READ_ONLY, Damaged, Failure, FormatChanged, Locked, Unwritable
from skills_di.stores.sql.sqlite_connections import Connections
from skills_di.stores.sql.tables import VERSION
from skills_di.stores.threads import Threads

_ATTEMPT_SECONDS = 0.05
_READERS = 4
_HAS = "EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'skills_di_{}')"
_PHRASES = {
    # WAL mode keeps all writers on one machine, so this process's clock is theirs too.
    "now": ":now",
    "later": ":later",
    "among_keys": "IN (SELECT value FROM json_each(:keys))",
    "lock": "",  # BEGIN IMMEDIATE has locked everything.
    "take_turns": "SELECT 1",
    "presence": f"SELECT 1, {_HAS.format('format')}, {_HAS.format('revisions')}",
    "time": "TEXT",
    "bytes": "BLOB",
    "serial": "INTEGER",
}


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self, url: str) -> None:
        parsed, self._timeout = parse(url)
        self._path = path = _file(url, parsed)
        super().__init__(f"the SQLite store {path}", _PHRASES)
        self._connections = Connections(path, lambda: _connect(path), patience=max(self._timeout, DEFAULT_TIMEOUT))
        self._statements: dict[str, str] = {}
        self._writer = ProcessLock()
        self._readers, self._writers, self._urgent = Threads(_READERS), Threads(1), Threads(1)
        self._in_wal_mode = False
        self._last_commit = self._last_refusal = 0.0

    async def _execute(self, batch: Batch, blocking: bool) -> list[Records]:
        asked, undo = time.monotonic(), batch.undo
        if blocking:
            return self._run(batch, asked)
        threads = self._urgent if batch.urgent else self._writers if batch.writes else self._readers
        return await threads.run(lambda: self._run(batch, asked), undo and (lambda _: undo()))

    async def _disconnect(self, blocking: bool) -> None:
        self._in_wal_mode = False
        if blocking:
            self._connections.close()
        else:
            await self._readers.run(self._connections.close)  # The last to close copies the log into the file.

    def _run(self, batch: Batch, asked: float) -> list[Records]:
        results: list[Records] = []
        if batch.writes:
            if self._last_refusal > max(asked, self._last_commit):
                self._check_time(asked)  # Those that queued behind a lock do not each wait for it again.
            # This process's writers queue here. SQLite's own wait polls with growing sleeps, so a busy one starves.
            turn = self._writer.current
            while not turn.acquire(timeout=_ATTEMPT_SECONDS):
                self._check_time(asked)
            try:
                results += self._transact(batch.writes, asked, write=True, checked=batch.checked)
                self._last_commit = time.monotonic()
            except Locked:
                self._last_refusal = time.monotonic()
                raise
            finally:
                turn.release()
        if batch.reads:
            results += self._transact(batch.reads, asked, write=False, checked=batch.checked and not batch.writes)
        return results

    def _check_time(self, asked: float) -> None:
        """Time in the queue counts only while nothing is being committed."""
        if time.monotonic() > max(asked, self._last_commit) + self._timeout:
            raise Locked

    def _transact(self, steps: Sequence[Step], asked: float, *, write: bool, checked: bool) -> list[Records]:
        while True:
            try:
                use = self._connections.take()
                try:
                    assert use.connection is not None
                    return self._try(use.connection, steps, write, checked)
                finally:
                    # Also between attempts, so that a fork need not wait for another process's lock.
                    self._connections.give_back(use)
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise self._explain(error) from None
            self._check_time(asked)
            time.sleep(0.005)  # SQLite does not wait at all when two connections switch to WAL mode at once.

    def _try(self, connection: sqlite3.Connection, steps: Sequence[Step], write: bool, checked: bool) -> list[Records]:
        execute = connection.execute
        if write and not self._in_wal_mode:
            execute("PRAGMA journal_mode = WAL").fetchall()
            self._in_wal_mode = True
        # A transaction that read first could not wait for the write lock: it would fail at once.
        execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if checked and execute("SELECT version FROM skills_di_format").fetchall() != [(VERSION,)]:
            raise FormatChanged
        results: list[Records] = []
        for template, values in steps:
            if (statement := self._statements.get(template)) is None:
                statement = self._statements[template] = template.format_map(self._phrases)
            results.append(execute(statement, _Values(values)).fetchall())
        execute("COMMIT")
        return results

    def _explain(self, error: sqlite3.Error) -> Failure:
        match _code(error):
            case sqlite3.SQLITE_LOCKED:
                return Locked()
            case sqlite3.SQLITE_FULL:
                return Unwritable(FULL)
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return Damaged(str(error))
            case sqlite3.SQLITE_READONLY:
                return Unwritable(READ_ONLY)
            case sqlite3.SQLITE_CANTOPEN if not self._path.parent.is_dir():
                return Failure(f"the folder {self._path.parent} does not exist. Make it first.")
            case sqlite3.SQLITE_CANTOPEN:
                return Unwritable(
                    "it cannot be opened. Check that it is a file, and that this process may write to its folder."
                )
            case sqlite3.SQLITE_IOERR:
                return Unwritable("the disk reported an I/O error. Check that it is not full, over a quota or failing.")
            case 0 if str(error).startswith("Could not decode"):  # The rest of it quotes the text.
                return Damaged("some text is not UTF-8")
        return Failure(f"{error}.")


class _Values(dict[str, Any]):
    """Converts each value when SQLite asks for it, so that the clock is read once the lock is held."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given

    def __missing__(self, name: str) -> Any:
        if name in ("now", "later"):
            seconds = 0 if name == "now" else self._given["seconds"]
            return None if seconds is None else dump_time(datetime.now(UTC) + timedelta(seconds=seconds))
        value = self._given[name]
        if isinstance(value, str):
            return escape(value)
        if isinstance(value, list):
            return json.dumps(list(map(escape, value)), ensure_ascii=False)
        return dump_time(value) if isinstance(value, datetime) else value


def _file(url: str, parsed: URL) -> Path:
    if not url.startswith("sqlite:///") or parsed.database in (None, "", ":memory:") or "\0" in str(parsed.database):
        raise StoreError("the store's URL names no file. Use sqlite:///relative/path or sqlite:////absolute/path.")
    if parsed.query:
        raise StoreError(f"a SQLite store's URL takes only `timeout`, not {', '.join(map(repr, parsed.query))}.")
    # Fixed now, since the working folder may change before a connection is opened.
    return Path(str(parsed.database)).absolute()


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_ATTEMPT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA synchronous = FULL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _code(error: sqlite3.Error) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
