"""What is particular to SQLite."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, QueuePool, Table, bindparam, create_engine, exc
from sqlalchemy.dialects.sqlite import Insert, insert

from skills_di.errors import StoreError
from skills_di.stores.locks import ProcessLock
from skills_di.stores.sql.columns import Damaged, Moment
from skills_di.stores.sql.connections import Connections
from skills_di.stores.sql.database import CORRUPT, DEFAULT_TIMEOUT, FULL, LOCKED, READ_ONLY, Database, parse

_ATTEMPT_MILLISECONDS = 50


class SQLite(Database):
    def __init__(self, url: str) -> None:
        parsed, self._timeout = parse(url)
        if (
            not url.startswith("sqlite:///")
            or parsed.database in (None, "", ":memory:")
            or "\0" in str(parsed.database)
        ):
            raise StoreError("the store's URL names no file. Use sqlite:///relative/path or sqlite:////absolute/path.")
        if parsed.query:
            raise StoreError(f"a SQLite store's URL takes only `timeout`, not {', '.join(map(repr, parsed.query))}.")
        # Fixed now, since the working folder may change before a connection is opened.
        self._path = Path(str(parsed.database)).absolute()
        self._writer = ProcessLock()
        self._in_wal_mode = False
        engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        connections = Connections(engine, patience=max(self._timeout, DEFAULT_TIMEOUT), file=self._path)
        super().__init__(connections, f"the SQLite store {self._path}")

    def clock(self, ahead: float = 0) -> ColumnElement[datetime]:
        # WAL mode keeps all writers on one machine, so this process's clock is theirs too.
        return bindparam(None, callable_=lambda: datetime.now(UTC) + timedelta(seconds=ahead), type_=Moment())

    def upsert(self, table: Table) -> Insert:
        return insert(table)

    def close(self) -> None:
        super().close()
        self._in_wal_mode = False

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=self._timeout, check_same_thread=False)
        connection.text_factory = _decode
        try:
            connection.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[Connection]:
        if not write:
            with self._connections.begin() as connection:
                connection.exec_driver_sql("BEGIN")
                yield connection
            return
        with self._turn_to_write():
            deadline = time.monotonic() + self._timeout
            # The connection is given back between attempts, so that a fork need not wait for another process's lock.
            while True:
                with self._connections.begin() as connection:
                    if self._try_to_lock(connection, deadline):
                        yield connection
                        return
                time.sleep(0.005)  # SQLite does not wait at all when two connections switch to WAL mode at once.

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """Queue this process's writers. SQLite's own wait polls with growing sleeps, so a busy one starves."""
        lock = self._writer.current
        if not lock.acquire(timeout=self._timeout):
            raise StoreError(f"cannot write to {self.name}: {LOCKED}")
        try:
            yield
        finally:
            lock.release()

    def _try_to_lock(self, connection: Connection, deadline: float) -> bool:
        """Begin a write. False if the file is locked and there is time to try again."""
        driver: Any = connection.connection.driver_connection
        driver.execute(f"PRAGMA busy_timeout = {_ATTEMPT_MILLISECONDS}")
        try:
            if not self._in_wal_mode:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                self._in_wal_mode = True
            # A transaction that read first could not wait for the write lock: it would fail at once.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        except exc.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            return False
        finally:
            if not connection.invalidated:
                driver.execute(f"PRAGMA busy_timeout = {int(self._timeout * 1000)}")
        return True

    def _exclude_other_migrations(self, connection: Connection) -> None:
        """BEGIN IMMEDIATE has done so."""

    def _explain(self, error: exc.DBAPIError) -> str:
        match _code(error):
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return LOCKED
            case sqlite3.SQLITE_FULL:
                return FULL
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return CORRUPT.format(error.orig)
            case sqlite3.SQLITE_READONLY:
                return READ_ONLY
            case sqlite3.SQLITE_CANTOPEN if not self._path.parent.is_dir():
                return f"the folder {self._path.parent} does not exist. Make it first."
            case sqlite3.SQLITE_CANTOPEN:
                return "it cannot be opened. Check that it is a file, and that this process may write to its folder."
            case sqlite3.SQLITE_IOERR:
                return "the disk reported an I/O error. Check that it is not full, over a quota or failing."
        return f"{error.orig}."


def _code(error: exc.DBAPIError) -> int:
    """SQLite's primary result code."""
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF


def _decode(text: bytes) -> str:
    # The driver's own decoder quotes the text in its error.
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise Damaged("some text is not UTF-8") from None
