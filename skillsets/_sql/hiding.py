"""Keeping bound values out of SQLAlchemy's log, and out of what is said of a failure."""

import logging
import re
import sqlite3
from typing import Any, NoReturn

from sqlalchemy import Engine, exc

_WORD = re.compile(r"\w+")
_VOCABULARY = """
    a ambiguous at cannot clause column constraint delete denied does end error execute exist failed for from function
    has in incomplete input insert is missing named near no not of only operator or permission read reference relation
    schema such syntax table transaction type unique update
"""
"""The words in which the two databases describe a mistake in the SQL itself."""
_SQLITE_MAY_QUOTE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


class _WithoutRows(logging.LoggerAdapter[Any]):
    """At DEBUG SQLAlchemy logs each row, and a row may repeat a bound value."""

    def isEnabledFor(self, level: int) -> bool:
        return level > logging.DEBUG and super().isEnabledFor(level)


def without_values(engine: Engine) -> Engine:
    """A view of the engine, with its pool, options and listeners, that logs statements but no values."""
    view: Any = engine.execution_options()
    view.hide_parameters = True
    view.logger = _WithoutRows(engine.logger)
    return view  # type: ignore[no-any-return]


def describe(error: BaseException) -> str:
    """The kind of failure, with the database's own words only if they can hold no value."""
    cause = getattr(error, "orig", None) or error
    code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
    constraint = getattr(getattr(cause, "diag", None), "constraint_name", None)
    kind = ", ".join(filter(None, [type(cause).__name__, code, constraint]))
    message = str(cause).partition("\n")[0]
    return f"{message} ({kind})" if _quotes_no_value(error, message) else kind


def _quotes_no_value(error: BaseException, message: str) -> bool:
    if not isinstance(error, exc.DBAPIError):
        return False
    if code := getattr(error.orig, "sqlite_errorcode", 0):
        if code & 0xFF not in _SQLITE_MAY_QUOTE:
            return True
    elif isinstance(error, exc.OperationalError) and getattr(error.orig, "sqlstate", "not psycopg") is None:
        return True  # It is psycopg's own, about the connection.
    # A database may quote a value whole, cut or changed, so no search for the values would be sure to find them.
    known = _WORD.findall(f"{_VOCABULARY} {error.statement or ''}".lower())
    return set(_WORD.findall(message.lower())) <= set(known)


def raise_alone(error: Exception, cause: Exception | None = None) -> NoReturn:
    """Raise it with no link to the error being handled, which `from None` would only keep from being printed."""
    try:
        raise error from cause
    finally:
        error.__context__ = None
