"""What is particular to PostgreSQL."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from psycopg import Error, errors
from sqlalchemy import ColumnElement, Connection, DateTime, Table, create_engine, exc, func, select
from sqlalchemy.dialects.postgresql import Insert, insert

from skills_di.errors import StoreError
from skills_di.stores.sql.connections import Connections
from skills_di.stores.sql.database import CORRUPT, FULL, LOCKED, READ_ONLY, Database, parse

_MIGRATION_LOCK = zlib.crc32(b"skills_di")
_FROZEN_AFTER = 10.0
"""The seconds of silence inside a write that end its connection, unless `timeout` is longer."""


class PostgreSQL(Database):
    def __init__(self, url: str) -> None:
        # Part of the password would be taken for the host, and be shown in errors.
        if url.count("@") > 1:
            raise StoreError("the store's URL has more than one @. Write all but the one before the host as %40.")
        parsed, timeout = parse(url)
        options = {"connect_timeout": str(math.ceil(timeout)), **parsed.query, "client_encoding": "utf8"}
        try:
            engine = create_engine(
                parsed.set(drivername="postgresql+psycopg", query=options),
                pool_pre_ping=True,
                pool_timeout=timeout,
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
            )
        except exc.ArgumentError:
            raise StoreError("the store's URL is malformed. Check its hosts and ports.") from None
        port = f":{parsed.port}" if parsed.port else ""
        name = f"the PostgreSQL store {parsed.host or ''}{port}/{parsed.database or ''}"
        super().__init__(Connections(engine, patience=2), name)
        milliseconds = math.ceil(timeout * 1000)
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = {milliseconds}"
        # A writer that froze inside a transaction is cut off, or its row lock would outlast its lease.
        self._begin_write = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {max(milliseconds, math.ceil(_FROZEN_AFTER * 1000))}"
        )

    def clock(self, ahead: float = 0) -> ColumnElement[datetime]:
        return func.clock_timestamp(type_=DateTime(timezone=True)) + timedelta(seconds=ahead)

    def upsert(self, table: Table) -> Insert:
        return insert(table)

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[Connection]:
        with self._connections.begin() as connection:
            connection.exec_driver_sql(self._begin_write if write else self._begin_read)
            yield connection

    def _exclude_other_migrations(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def _explain(self, error: exc.DBAPIError) -> str:
        if error.connection_invalidated:
            return "the connection was lost. The next call opens a new one; read again to see what was committed."
        match error.orig:
            case errors.LockNotAvailable() | errors.DeadlockDetected():
                return LOCKED
            case errors.DiskFull():
                return FULL
            case errors.DataCorrupted() | errors.IndexCorrupted() as cause:
                return CORRUPT.format(cause.diag.message_primary)
            case errors.ReadOnlySqlTransaction():
                return READ_ONLY
            case Error() as cause if cause.sqlstate:
                # Only the first part of the server's message: its detail can quote a row.
                return f"{cause.diag.message_primary} (SQLSTATE {cause.sqlstate})."
        reason = str(error.orig).partition("\n")[0]
        return f"no connection could be made ({reason}). Check the URL, and that the server is running."
