"""A failing database gives a `StoreError` that names the cause, quotes nothing private, and loses nothing."""

import socket
import threading
import traceback
from contextlib import contextmanager

import pytest

from skills_di.errors import StoreError
from tests.stores.faults import full, locked
from tests.stores.samples import ANN, LONG, entry, said, sql, write
from tests.support.postgres import PASSWORD

PRIVATE = "diagnosis"


@contextmanager
def fails(words):
    with pytest.raises(StoreError, match=words) as failure:
        yield
    shown = "".join(traceback.format_exception(failure.value))
    assert PRIVATE not in shown
    assert PASSWORD not in shown


def test_a_locked_database_can_be_read_and_later_written(opened, url):
    write(opened(url), "s", said(PRIVATE))
    store = opened(f"{url}?timeout=0.05")
    with locked(url):
        assert store.read("s", ANN).rows == said(PRIVATE)
        with fails(r"locked.*\?timeout="):
            write(store, "s", said(PRIVATE))
    assert write(store, "s", said("b")).position == 2


def test_a_writer_waits_for_a_lock_that_ends_in_time(opened, url):
    store = opened(f"{url}?timeout=100")
    write(store, "s", said("a"))
    writer = threading.Thread(target=write, args=(store, "s", said("b")))
    with locked(url):
        writer.start()
        writer.join(0.1)
        assert writer.is_alive()
    writer.join()
    assert store.read("s", ANN).rows == said("a", "b")


def test_a_full_database_keeps_none_of_the_batch(opened, url):
    store = opened(url)
    lease = store.acquire("s", ANN, LONG)
    store.append(lease, said("a"))
    batch = said("b", PRIVATE * 20_000)
    with full(url), fails("is full"):
        store.append(lease, batch)
    assert store.read("s", ANN).rows == said("a")
    assert opened(url).append(lease, batch).position == 3


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE skills_di_rows SET data = data || '}' WHERE position = 1", "row 1 of session 's' is not a JSON"),
        ("UPDATE skills_di_rows SET data = '[' || data || ']'", "row 0 of session 's' is not a JSON object"),
        ("DELETE FROM skills_di_rows WHERE position = 0", "session 's' does not have the rows"),
        ("DELETE FROM skills_di_format", "one version number"),
    ],
)
def test_damaged_rows_are_named(opened, url, damage, words):
    store = opened(url)
    write(store, "s", said(PRIVATE, PRIVATE))
    sql(url, damage)
    with fails(f"corrupt.*{words}"):
        store.read("s", ANN)


def test_a_damaged_session_harms_no_other_and_can_be_deleted(opened, url):
    store = opened(url)
    write(store, "bad", said("a"))
    sql(url, "UPDATE skills_di_rows SET data = ''")
    write(store, "good", said("b"))
    assert store.read("good", ANN).rows == said("b")
    assert store.delete("bad", ANN)


class TestSQLite:
    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ("output = CAST(output || x'ff' AS TEXT)", "not UTF-8"),
            ("output = CAST(output AS BLOB)", "holds something else"),
            ("time = output", "holds something else"),
            ("time = 7", "holds something else"),
        ],
    )
    def test_a_value_of_the_wrong_kind(self, opened, sqlite_url, change, words):
        store = opened(sqlite_url)
        store.record(entry(output=PRIVATE))
        sql(sqlite_url, f"UPDATE skills_di_logs SET {change}")
        with fails(f"corrupt.*{words}"):
            store.logs()

    @pytest.mark.parametrize("intact", [0, 100, 8192], ids=["nothing", "header", "two pages"])
    def test_a_corrupt_file_is_left_as_it_is(self, opened, sqlite_url, path, intact):
        store = opened(sqlite_url)
        write(store, "s", said(PRIVATE))
        store.close()
        damaged = path.read_bytes()[:intact].ljust(path.stat().st_size, b"x")
        path.write_bytes(damaged)
        with fails("store.db: it is corrupt"):
            write(store, "s", said(PRIVATE))
        store.close()
        assert path.read_bytes() == damaged

    def test_a_read_only_file_can_be_read(self, opened, sqlite_url, path):
        store = opened(sqlite_url)
        write(store, "s", said("a"))
        store.close()
        # Permissions do not stop root. A header that asks for a later SQLite to write the file stops everyone.
        with path.open("r+b") as file:
            file.seek(18)
            file.write(b"\x03")
        assert store.read("s", ANN).rows == said("a")
        with fails("read-only"):
            write(store, "s", said(PRIVATE))

    def test_a_missing_folder_is_not_made(self, opened, tmp_path):
        store = opened(f"sqlite:///{tmp_path}/absent/store.db")
        with fails("folder .*absent does not exist"):
            store.sessions()
        (tmp_path / "absent").mkdir()
        assert store.sessions() == []

    def test_a_folder_in_place_of_the_file(self, opened, tmp_path):
        with fails("Check that it is a file"):
            opened(f"sqlite:///{tmp_path}").sessions()


def test_an_unreachable_server(opened):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with fails(f"127.0.0.1:{port}/db: no connection could be made"):
            opened(f"postgres://me:{PASSWORD}@127.0.0.1:{port}/db?timeout=2").sessions()


DROP_CONNECTIONS = """SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""


@pytest.mark.postgres
class TestPostgreSQL:
    def test_a_wrong_password(self, opened, postgres_url):
        with fails("password authentication failed"):
            opened(postgres_url.replace(PASSWORD, PRIVATE)).sessions()

    def test_a_missing_database(self, opened, postgres_url):
        with fails('_absent" does not exist'):
            opened(f"{postgres_url}_absent").sessions()

    def test_a_server_that_never_answers(self, opened):
        with socket.create_server(("127.0.0.1", 0)) as silent, fails("timeout"):
            opened(f"postgresql://me:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}/db?timeout=1").sessions()

    def test_a_read_only_database_can_be_read(self, opened, postgres_url):
        write(opened(postgres_url), "s", said("a"))
        store = opened(f"{postgres_url}?options=-cdefault_transaction_read_only%3Don")
        assert store.read("s", ANN).rows == said("a")
        with fails("read-only"):
            write(store, "s", said(PRIVATE))

    def test_the_servers_detail_about_a_row_is_left_out(self, opened, postgres_url):
        store = opened(postgres_url)
        store.sessions()
        sql(postgres_url, "ALTER TABLE skills_di_rows ADD CONSTRAINT never CHECK (false)")
        with fails('violates check constraint "never"'):
            write(store, "s", said(PRIVATE))

    def test_a_connection_dropped_between_calls_is_replaced(self, opened, postgres_url):
        store = opened(postgres_url)
        lease = store.acquire("s", ANN, LONG)
        assert sql(postgres_url, DROP_CONNECTIONS) == [(True,)]
        assert store.append(lease, said("a")).position == 1

    def test_a_connection_dropped_inside_a_write_fails_that_write_only(self, opened, postgres_url):
        store = opened(postgres_url)
        lease = store.acquire("s", ANN, LONG)
        sql(
            postgres_url,
            """CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
            CREATE TRIGGER hang_up AFTER INSERT ON skills_di_rows
            FOR EACH ROW WHEN (NEW.position = 1) EXECUTE FUNCTION hang_up()""",
        )
        with fails("connection was lost"):
            store.append(lease, said(PRIVATE, PRIVATE))
        assert store.append(lease, said("a")).position == 1

    def test_the_tables_can_live_in_their_own_schema(self, opened, postgres_url):
        write(opened(postgres_url), "public", said("a"))
        sql(postgres_url, "CREATE SCHEMA agents")
        write(opened(f"{postgres_url}?options=-csearch_path%3Dagents"), "s", said("a"))
        assert sql(postgres_url, "SELECT id FROM agents.skills_di_sessions") == [("s",)]
