import subprocess
import sys
import traceback

import pytest

from skills_di.errors import MissingExtra, StoreError
from skills_di.stores import MemoryStore, open_store
from tests.stores.samples import ANN, entry, said, sql, write


def test_importing_stores_does_not_import_sqlalchemy():
    program = "import sys, skills_di.stores; print({'sqlalchemy', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_nothing_is_opened_before_the_first_use(opened, sqlite_url, path):
    store = opened(sqlite_url)
    assert not path.exists()
    store.sessions()
    assert path.exists()


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:"])
def test_a_url_with_no_file_is_a_new_memory_store(url):
    write(open_store(url), "s", said("a"))
    assert isinstance(open_store(url), MemoryStore)
    assert open_store(url).sessions() == []


def test_a_relative_path_is_fixed_when_the_store_is_made(opened, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    store = opened("sqlite:///my störe.db")
    monkeypatch.chdir("elsewhere")
    write(store, "s", said("a"))
    assert (tmp_path / "my störe.db").exists()


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("sessions.db", "not a store's URL"),
        ("mysql://me:{}@127.0.0.1/db", "not a store's URL"),
        ("sqlite:///", "names no file"),
        ("sqlite://sessions.db", "names no file"),
        ("sqlite:///s.db?mode=ro", "only `timeout`, not 'mode'"),
        ("sqlite:///s.db?timeout=soon", "number of seconds"),
        ("sqlite:///s.db?timeout=0", "number of seconds"),
        ("sqlite:///s.db?timeout=nan", "number of seconds"),
        ("sqlite:///s.db?timeout=1e99", "number of seconds"),
        ("postgresql://me:{}/db", "malformed"),
        ("postgresql://me:{}@127.0.0.1:port/db", "malformed"),
        ("postgresql://me:{}@127.0.0.1/db?port=port", "malformed"),
        ("sqlite:///s.db?pool_size=3", "only `timeout`, not 'pool_size'"),
        ("postgresql://me:{}@127.0.0.1/db?pool_size=0", "`pool_size`.*from 1 to 1000"),
        ("postgresql://me:{}@127.0.0.1/db?pool_size=many", "`pool_size`.*whole number"),
        ("postgresql://me:{}@127.0.0.1/db?schema=a%00b", "`schema`.*no NUL"),
        ("postgresql://me:{}@127.0.0.1/db?schema=" + "é" * 32, "`schema`.*63 bytes"),
        ("postgresql://me:{}?@127.0.0.1/db?schema=", "`schema`.*1 to 63"),
        ("postgresql://me:x@{}@127.0.0.1/db", "%40"),
    ],
)
def test_a_bad_url_is_refused_at_once_without_its_password(template, words):
    url = template.format("hunter2")
    with pytest.raises(StoreError, match=words) as refusal:
        open_store(url)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg"])
def test_a_store_shows_where_it_is_and_no_password(scheme):
    assert repr(open_store(f"{scheme}://me:hunter2@127.0.0.1:1/db")) == "<the PostgreSQL store 127.0.0.1:1/db>"


@pytest.mark.parametrize(
    ("url", "missing", "extra"),
    [("sqlite:///s.db", "sqlalchemy", "sqlite"), ("postgresql://127.0.0.1/db", "psycopg", "postgres")],
)
def test_a_missing_extra_is_named_at_once(monkeypatch, url, missing, extra):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, f"skills_di.stores.sql.{extra}", raising=False)
    with pytest.raises(MissingExtra, match=rf"\.\[{extra}\]"):
        open_store(url)


def test_the_store_shares_a_database_with_an_application(opened, url):
    sql(url, "CREATE TABLE sessions (name TEXT)")
    sql(url, "INSERT INTO sessions VALUES ('ours')")
    write(opened(url), "s", said("a"))
    assert sql(url, "SELECT * FROM sessions") == [("ours",)]
    assert opened(url).read("s", ANN).rows == said("a")


def test_sqlite_keeps_the_applications_version_and_commits_durably(opened, sqlite_url):
    sql(sqlite_url, "PRAGMA user_version = 7")
    store = opened(sqlite_url)
    store.record(entry())
    assert sql(sqlite_url, "PRAGMA user_version") == [(7,)]
    assert sql(sqlite_url, "PRAGMA journal_mode") == [("wal",)]
    assert sql(sqlite_url, "SELECT name FROM sqlite_master WHERE name NOT LIKE '%skills_di_%'") == []
    assert [each.execute("PRAGMA synchronous").fetchall() for each in store._database._connections._idle] == [[(2,)]]
