"""From a URL to a pool of connections."""

import sqlite3
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, QueuePool, create_engine, exc, make_url

from skills_di.errors import DeclarationError
from skillsets._extras import needs_extra
from skillsets._sql.forks import made_here

# The URL itself is never repeated: it may hold a password.
_FORMS = "Use sqlite:///relative/path, sqlite:////absolute/path or postgresql://user:password@host/database."


def engine_factory(url: str, *, create: bool) -> Callable[[], Engine]:
    """Check a URL now, and return what makes its engine. Only with `create` is a missing SQLite file made."""
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise DeclarationError(f"this is not a database's URL. {_FORMS}") from None
    if parsed.drivername == "sqlite":
        if parsed.database in (None, "", ":memory:") or parsed.host or parsed.query:
            raise DeclarationError(f"a SQLite URL names a file, and has no host or options. {_FORMS}")
        # Made absolute now, since the working folder may change before a connection is opened.
        path = Path(str(parsed.database)).absolute()
        connect = partial(_connect_sqlite, f"{path.as_uri()}?mode={'rwc' if create else 'rw'}")
        return partial(_engine, parsed.set(database=str(path)), creator=connect, poolclass=QueuePool, max_overflow=-1)
    if parsed.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return partial(_engine, _psycopg_url(parsed), pool_pre_ping=True)
    raise DeclarationError(f"only SQLite and PostgreSQL are supported. {_FORMS}")


def _engine(url: URL, **options: Any) -> Engine:
    return made_here(create_engine(url, hide_parameters=True, **options))


def _connect_sqlite(file: str) -> sqlite3.Connection:
    connection = sqlite3.connect(file, uri=True, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def _psycopg_url(url: URL) -> URL:
    if "@" in (url.host or ""):  # Part of the password was taken for the host, and errors would show it.
        raise DeclarationError("the database's URL has more than one @. Write those in the password as %40.")
    with needs_extra("PostgreSQL", "postgres"):
        import_module("psycopg")
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
