from functools import partial

import pytest

from skills_di.errors import StoreError
from skills_di.stores import ToolVersion, open_store
from skills_di.stores.sql import tables
from tests.stores.processes import barrier, exit_codes, running
from tests.stores.samples import ANN, entry, said, sql, write

NOW, REVISION = tables.VERSION, len(tables.REVISIONS)


def version(url):
    [numbers] = sql(url, "SELECT version, (SELECT max(number) FROM skills_di_revisions) FROM skills_di_format")
    return numbers


def release_with(patch, *statements):
    """Stand in for a later release, which has one more revision for each statement."""
    patch.setattr(tables, "REVISIONS", [*tables.REVISIONS, *([statement] for statement in statements)])


def test_revisions_run_once_and_in_order_and_earlier_code_goes_on(opened, url, monkeypatch):
    write(opened(url), "s", said("a"))
    assert version(url) == (NOW, REVISION)
    with monkeypatch.context() as patch:
        release_with(patch, "CREATE TABLE skills_di_notes (n INTEGER)", "INSERT INTO skills_di_notes VALUES (1)")
        for _ in range(2):
            assert opened(url).read("s", ANN).rows == said("a")
    assert write(opened(url), "s", said("b")).position == 2
    assert version(url) == (NOW, REVISION + 2)
    assert sql(url, "SELECT n FROM skills_di_notes") == [(1,)]


def test_a_failed_step_undoes_the_whole_upgrade(opened, url, monkeypatch):
    write(opened(url), "s", said("a"))
    with monkeypatch.context() as patch:
        release_with(patch, "DROP TABLE skills_di_rows", "DROP TABLE absent")
        with pytest.raises(StoreError, match="absent"):
            opened(url).sessions()
    assert version(url) == (NOW, REVISION)
    assert opened(url).read("s", ANN).rows == said("a")


def test_a_newer_format_is_refused_even_by_a_store_that_is_open(opened, url):
    running = opened(url)
    running.record(entry())
    sql(url, "UPDATE skills_di_format SET version = 99")
    for store in (running, opened(url)):
        with pytest.raises(StoreError, match=r"format 99.*Upgrade skills-di"):
            store.record(entry())
        with pytest.raises(StoreError, match="format 99"):
            store.logs()
    assert sql(url, "SELECT count(*) FROM skills_di_logs") == [(1,)]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_newer_file_is_left_byte_for_byte(opened, sqlite_url, path, journal):
    sql(sqlite_url, f"PRAGMA journal_mode = {journal}")
    sql(sqlite_url, "CREATE TABLE skills_di_format AS SELECT 99 AS version")
    before = path.read_bytes()
    store = opened(sqlite_url)
    with pytest.raises(StoreError, match="format 99"):
        write(store, "s", said("a"))
    store.close()
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


def first_use(url, number, together):
    store = open_store(url)
    versions = [ToolVersion(tool=str(n), version="v", definition={}) for n in range(50)]
    together.wait()
    write(store, str(number), said(number))
    together.wait()
    store.record_versions(versions[:: 1 if number % 2 else -1])


@pytest.mark.slow
def test_eight_processes_make_the_database_at_once(opened, url):
    together = barrier(8)
    with running(*[partial(first_use, url, number, together) for number in range(8)]) as processes:
        assert exit_codes(processes) == [0] * 8
    assert version(url) == (NOW, REVISION)
    store = opened(url)
    assert [store.read(str(number), ANN).rows for number in range(8)] == [said(number) for number in range(8)]
    assert len(store.versions()) == 50
