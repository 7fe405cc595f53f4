"""From a URL to a pool of connections."""

import math
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import URL, Engine, QueuePool, create_engine, exc, make_url

from skills_di.errors import DeclarationError
from skillsets._extras import needs_extra
from skillsets._sql.forks import made_here

T = TypeVar("T")
_CONNECTING_SECONDS = 10
# The URL itself is never repeated: it may hold a password.
_FORMS = "Use sqlite:///relative/path, sqlite:////absolute/path or postgresql://user:password@host/database."


class Options(NamedTuple):
    """Those of a store's URL, so that one URL serves the store, the notes and a `Database`."""

    timeout: float | None = None
    pool_size: int | None = None
    schema: str | None = None


def options_of(engine: Engine) -> Options | None:
    """None if the engine is the application's."""
    options: Options | None = engine.get_execution_options().get("skills_di_options")
    return options


def engine_factory(url: str, *, create: bool) -> Callable[[], Engine]:
    """Check a URL now, and return what makes its engine. Only with `create` is a missing SQLite file made."""
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise DeclarationError(f"this is not a database's URL. {_FORMS}") from None
    options, parsed = _read_options(parsed), parsed.difference_update_query(Options._fields)
    settings: dict[str, Any] = {"execution_options": {"skills_di_options": options}}
    if options.pool_size:
        settings |= {"pool_size": options.pool_size, "max_overflow": 0}
    if options.timeout:
        settings["pool_timeout"] = options.timeout
    if parsed.drivername == "sqlite":
        if parsed.database in (None, "", ":memory:") or parsed.host or parsed.query or options.schema:
            raise DeclarationError(
                f"a SQLite URL names a file, and has no host or options but timeout and pool_size. {_FORMS}"
            )
        # Made absolute now, since the working folder may change before a connection is opened.
        path = Path(str(parsed.database)).absolute()
        connect = partial(_connect_sqlite, f"{path.as_uri()}?mode={'rwc' if create else 'rw'}")
        settings.setdefault("max_overflow", -1)
        return partial(_engine, parsed.set(database=str(path)), creator=connect, poolclass=QueuePool, **settings)
    if parsed.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        # There is no ping, which a silent server would never answer. A transaction that cannot begin tries again.
        settings["connect_args"] = {"prepare_threshold": None}
        return partial(_engine, _psycopg_url(parsed, options.timeout or _CONNECTING_SECONDS), **settings)
    raise DeclarationError(f"only SQLite and PostgreSQL are supported. {_FORMS}")


def _read_options(url: URL) -> Options:
    def read(name: str, convert: Callable[[str], T], is_valid: Callable[[T], bool], wanted: str) -> T | None:
        if name not in url.query:
            return None
        with suppress(ValueError):
            if is_valid(value := convert(url.normalized_query[name][-1])):
                return value
        raise DeclarationError(f"`{name}` in the database's URL must be {wanted}.")

    return Options(
        read("timeout", float, lambda seconds: 0 < seconds <= 86_400, "more than 0 and at most 86,400 seconds"),
        read("pool_size", int, lambda size: size > 0, "a whole number, 1 or more"),
        read("schema", str, lambda name: name.isprintable() and len(name.encode()) < 64, "a name of up to 63 bytes"),
    )


def _engine(url: URL, **options: Any) -> Engine:
    return made_here(create_engine(url, hide_parameters=True, **options))


def _connect_sqlite(file: str) -> sqlite3.Connection:
    connection = sqlite3.connect(file, uri=True, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def _psycopg_url(url: URL, seconds: float) -> URL:
    if "@" in (url.host or ""):  # Part of the password was taken for the host, and errors would show it.
        raise DeclarationError("the database's URL has more than one @. Write those in the password as %40.")
    with needs_extra("PostgreSQL", "postgres"):
        import_module("psycopg")
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": str(math.ceil(seconds)), **url.query})
