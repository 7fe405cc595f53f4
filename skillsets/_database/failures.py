"""What the model is told when the database fails. Never the database's own words, which quote SQL and values."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from skills_di.errors import StoreError, ToolError
from skillsets._sql.hiding import describe, raise_alone
from skillsets._sql.transactions import Overdue

_TOO_LONG = "The database was busy or took too long. Nothing was changed."
_BAD_VALUE = "A value is out of range or does not fit its type in the database. Nothing was changed."
_BROKEN_RULE = "That breaks a rule of the database: a duplicate, a missing reference or a limit. Nothing was changed."
_LOST = "The connection to the database was lost. It may or may not have taken effect: outcome unknown."

_SQLITE_WAITS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_INTERRUPT)
_POSTGRES_WAITS = ("57014", "55P03", "40001", "40P01")
"""Statement timeout, lock timeout, serialization failure, deadlock."""


@contextmanager
def explained(tool: str, *, write: bool) -> Iterator[None]:
    """Raise `ToolError` for what the model can act on. The rest is a `StoreError`, which only the log shows."""
    try:
        yield
    except (Overdue, exc.TimeoutError) as error:
        raise ToolError(_TOO_LONG) from error
    except (exc.StatementError, OverflowError, UnicodeEncodeError) as error:
        failed = f"query `{tool}` failed: {describe(error)}."
        if message := _message(error, write):
            raise_alone(ToolError(message), cause=StoreError(failed))
        raise_alone(StoreError(f"{failed} Check its SQL, and the database's URL."))


def _message(error: Exception, write: bool) -> str | None:
    if isinstance(error, OverflowError | UnicodeEncodeError):  # From a driver, as it binds.
        return _BAD_VALUE
    if not isinstance(error, exc.DBAPIError):
        return None
    if isinstance(error, exc.IntegrityError):
        return _BROKEN_RULE
    if isinstance(error, exc.DataError):
        return _BAD_VALUE
    if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _SQLITE_WAITS:
        return _TOO_LONG
    if getattr(error.orig, "sqlstate", None) in _POSTGRES_WAITS:
        return _TOO_LONG
    return _LOST if write and error.connection_invalidated else None
