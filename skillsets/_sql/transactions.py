"""Transactions with a deadline, which the database itself keeps from writing unless they may."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy import Connection, CursorResult, Engine, Executable, exc, func, select, text

from skills_di.errors import DeclarationError, StoreError
from skillsets._sql.engines import options_of
from skillsets._sql.forks import connected
from skillsets._sql.interrupting import watching
from skillsets._stopping import OnStop, never_stopped

_STEPS_BETWEEN_CHECKS = 100_000
_LEGACY_TRANSACTION_CONTROL = -1


class Overdue(Exception):
    """The transaction's time ran out between two statements."""


class Transaction:
    def __init__(self, connection: Connection, seconds: float, *, write: bool) -> None:
        self.connection = connection
        self.write = write
        self.on_sqlite = connection.dialect.name == "sqlite"
        self.schema = options.schema if (options := options_of(connection.engine)) else None
        self._deadline = time.monotonic() + seconds
        self._process = os.getpid()

    def overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    def expire(self) -> None:
        """From any thread: no further statement starts, and on SQLite the running one ends."""
        self._deadline = 0

    def milliseconds_left(self) -> int:
        """Never 0, which to a database means no limit. Raises `Overdue` instead."""
        left = math.ceil((self._deadline - time.monotonic()) * 1000)
        if left <= 0:
            raise Overdue
        return left

    def limit_next_statement(self) -> None:
        """Have the database give up its next statement, or its wait for a lock, at the deadline."""
        if os.getpid() != self._process:
            raise StoreError("this process was forked inside a query, and only its parent can go on with that query.")
        setting = "PRAGMA busy_timeout" if self.on_sqlite else "SET LOCAL statement_timeout"
        self.connection.exec_driver_sql(f"{setting} = {self.milliseconds_left()}").close()

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> CursorResult[Any]:
        self.limit_next_statement()
        return self.connection.execute(statement, values)


@contextmanager
def transaction(
    engine: Engine, *, write: bool, seconds: float, on_stop: OnStop = never_stopped
) -> Iterator[Transaction]:
    """Commit if `write` is true and the block ends well and in time; otherwise roll back.

    It relies on none of the engine's settings and leaves them as they were, so the engine may be the application's.
    Nothing outlasts the transaction on the server, so PgBouncer may give its connection to anyone next.
    SQLAlchemy logs none of its values, but a driver's error may quote them: see `hiding.describe`.
    """
    if engine.dialect.name not in ("sqlite", "postgresql"):
        raise DeclarationError(f"only SQLite and PostgreSQL are supported, and this engine is {engine.dialect.name}.")
    with connected(engine, seconds) as (connection, undo):
        current = Transaction(connection, seconds, write=write)
        undo.enter_context(on_stop(current.expire))
        if current.on_sqlite:
            connection.begin()
            _begin_sqlite(current, write, undo)
        else:
            _begin_postgres_afresh(current, on_stop, undo)
        yield current
        if write:
            current.limit_next_statement()
            connection.commit()


def _begin_postgres_afresh(current: Transaction, on_stop: OnStop, undo: ExitStack) -> None:
    """A pooled connection may have died since its last use. Nothing has been done on it yet, so another is tried."""
    try:
        undo.push(_begin_postgres(current, on_stop))
    except exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        if current.overdue():
            raise Overdue from None
        undo.push(_begin_postgres(current, on_stop))


def _begin_postgres(current: Transaction, on_stop: OnStop) -> ExitStack:
    """Returns what ends the transaction."""
    connection = current.connection
    driver: Any = connection.connection.driver_connection
    with ExitStack() as undo:
        interrupter = undo.enter_context(watching(driver, current.milliseconds_left() / 1000))
        if (threshold := getattr(driver, "prepare_threshold", None)) is not None:
            undo.callback(setattr, driver, "prepare_threshold", threshold)
            driver.prepare_threshold = None
        if driver.autocommit:
            undo.callback(lambda: driver.closed or driver.rollback())  # SQLAlchemy may see nothing to roll back.
        undo.callback(_roll_back, connection)  # Here, where a silent server cannot hold it up.
        undo.enter_context(on_stop(interrupter.cancel))
        connection.begin()
        if driver.autocommit:
            connection.exec_driver_sql("BEGIN")
        if current.write:
            current.limit_next_statement()  # To learn now whether the connection is alive.
        else:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        if schema := current.schema:
            quoted = '"' + schema.replace('"', '""') + '"'
            connection.execute(select(func.set_config("search_path", quoted, True))).close()
        return undo.pop_all()


def _roll_back(connection: Connection) -> None:
    try:
        connection.rollback()
    except exc.DBAPIError:  # The server rolls back when the connection ends.
        connection.invalidate()


def _begin_sqlite(current: Transaction, write: bool, undo: ExitStack) -> None:
    driver: Any = current.connection.connection.driver_connection
    if getattr(driver, "autocommit", None) is True:  # From Python 3.12. It makes commit() and rollback() do nothing.
        undo.callback(setattr, driver, "autocommit", True)
        driver.autocommit = _LEGACY_TRANSACTION_CONTROL
    for pragma in ("busy_timeout", "query_only"):
        (before,) = driver.execute(f"PRAGMA {pragma}").fetchone()
        undo.callback(driver.execute, f"PRAGMA {pragma} = {before}")
    # A failed COMMIT, as for a deferred constraint, leaves the transaction open, though SQLAlchemy takes it for ended.
    undo.callback(driver.rollback)
    undo.callback(driver.set_progress_handler, None, 0)
    driver.set_progress_handler(current.overdue, _STEPS_BETWEEN_CHECKS)
    if not write:
        driver.execute("PRAGMA query_only = ON")
    if not driver.in_transaction:
        # A transaction that read first could not wait for the write lock: it would fail at once.
        current.execute(text("BEGIN IMMEDIATE" if write else "BEGIN"))
