"""Transactions with a deadline, which the database itself keeps from writing unless they may."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy import Connection, CursorResult, Engine, Executable, text

from skills_di.errors import DeclarationError, StoreError
from skillsets._sql.forks import connected

_STEPS_BETWEEN_CHECKS = 100_000
_LEGACY_TRANSACTION_CONTROL = -1


class Overdue(Exception):
    """The transaction's time ran out between two statements."""


class Transaction:
    def __init__(self, connection: Connection, seconds: float, *, write: bool) -> None:
        self.connection = connection
        self.write = write
        self.on_sqlite = connection.dialect.name == "sqlite"
        self._deadline = time.monotonic() + seconds
        self._process = os.getpid()

    def overdue(self) -> bool:
        return time.monotonic() >= self._deadline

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
def transaction(engine: Engine, *, write: bool, seconds: float) -> Iterator[Transaction]:
    """Commit if `write` is true and the block ends well and in time; otherwise roll back.

    It relies on none of the engine's settings and leaves them as they were, so the engine may be the application's.
    SQLAlchemy logs none of its values, but a driver's error may quote them: see `hiding.describe`.
    """
    if engine.dialect.name not in ("sqlite", "postgresql"):
        raise DeclarationError(f"only SQLite and PostgreSQL are supported, and this engine is {engine.dialect.name}.")
    with connected(engine, seconds) as (connection, undo):
        current = Transaction(connection, seconds, write=write)
        connection.begin()
        (_begin_sqlite if current.on_sqlite else _begin_postgres)(current, write, undo)
        yield current
        if write:
            current.limit_next_statement()
            connection.commit()


def _begin_postgres(current: Transaction, write: bool, undo: ExitStack) -> None:
    driver: Any = current.connection.connection.driver_connection
    if driver.autocommit:
        undo.callback(lambda: driver.closed or driver.rollback())  # SQLAlchemy may see nothing to roll back.
        current.connection.exec_driver_sql("BEGIN")
    if not write:
        current.connection.exec_driver_sql("SET TRANSACTION READ ONLY")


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
