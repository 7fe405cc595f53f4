"""Ways to make a real database fail."""

import sqlite3
from contextlib import contextmanager, suppress

from sqlalchemy import Engine, Pool, event

from tests.stores.samples import connect, sql


@contextmanager
def locked(url):
    """Another connection is in the middle of a write."""
    with connect(url) as other:
        other.execute("BEGIN IMMEDIATE" if url.startswith("sqlite") else "BEGIN; LOCK skills_di_sessions IN SHARE MODE")
        yield


@contextmanager
def full(url):
    """There is no room for a row of 100 kB. SQLite is given a size limit; PostgreSQL a trigger that reports one."""
    if url.startswith("postgres"):
        sql(
            url,
            """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER no_room BEFORE INSERT ON skills_di_rows
            FOR EACH ROW WHEN (length(NEW.data) >= 100000) EXECUTE FUNCTION no_room()""",
        )
        yield
        sql(url, "DROP TRIGGER no_room ON skills_di_rows")
        return

    [(pages,)] = sql(url, "PRAGMA page_count")
    room, limited = pages + 5, set()

    def limit(connection, *_):
        limited.add(connection)
        connection.execute(f"PRAGMA max_page_count = {room}").close()

    event.listen(Pool, "checkout", limit)
    try:
        yield
    finally:
        event.remove(Pool, "checkout", limit)
        for connection in limited:  # The pool keeps them, limit and all.
            with suppress(sqlite3.ProgrammingError):
                connection.execute("PRAGMA max_page_count = 1000000").close()


@contextmanager
def misdelivering(words, asked, delivered):
    """Statements that have these words are answered as if they had another value in place of the one asked for."""

    def swap(connection, cursor, statement, values, context, many):
        if words in statement and isinstance(values, dict):
            values = {name: delivered if value == asked else value for name, value in values.items()}
        elif words in statement:
            values = tuple(delivered if value == asked else value for value in values)
        return statement, values

    event.listen(Engine, "before_cursor_execute", swap, retval=True)
    try:
        yield
    finally:
        event.remove(Engine, "before_cursor_execute", swap)
