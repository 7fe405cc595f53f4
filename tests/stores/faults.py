"""Ways to make a real database fail."""

import sqlite3
from contextlib import contextmanager, suppress
from unittest.mock import patch

from skills_di.stores.sql.sqlite_connections import Connections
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
    take, limited = Connections.take, set()

    def take_limited(connections):
        use = take(connections)
        limited.add(use.connection)
        use.connection.execute(f"PRAGMA max_page_count = {pages + 5}").close()
        return use

    try:
        with patch.object(Connections, "take", take_limited):
            yield
    finally:
        for connection in limited:  # The store keeps them, limit and all.
            with suppress(sqlite3.ProgrammingError):
                connection.execute("PRAGMA max_page_count = 1000000").close()


@contextmanager
def intercepting(store, change):
    """Each statement that the store runs, and its values, are replaced with `change(statement, values)`."""
    execute = store._database._execute

    def changed(batch, blocking):
        batch.writes, batch.reads = ([change(*step) for step in steps] for steps in (batch.writes, batch.reads))
        return execute(batch, blocking)

    with patch.object(store._database, "_execute", changed):
        yield


def misdelivering(store, words, swaps):
    """Statements that have these words are answered as if they had other values in place of those asked for."""

    def swap(statement, values):
        if words in statement:
            values = {name: swaps.get(value, value) if type(value) is str else value for name, value in values.items()}
        return statement, values

    return intercepting(store, swap)
