"""`Database` and SQL notes in a process that was forked."""

import os
import sys
from datetime import UTC, datetime
from functools import partial

import pytest
import sqlalchemy

from skills_di.errors import StoreError
from skillsets import Database, Note
from skillsets._memory.sql import SQLNotes
from skillsets._sql.engines import engine_factory
from skillsets._sql.forks import dispose
from tests.skillsets.asking import run_sql
from tests.stores.forking import fork, join, meanwhile, run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]


def engine_for(url):
    return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


def connections_of_a_family(url, first_user):
    engine = engine_for(url)
    database = Database(lambda: engine)

    @database.read("SELECT pg_backend_pid()")
    def backend(): ...

    def applications():
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    def ours():
        return backend()["rows"][0][0]

    first, then = (ours, applications) if first_user == "database" else (applications, ours)
    before = first()
    join(fork(lambda: (print(then() != before, first() == then()), engine.dispose())))
    print(ours() == before)
    engine.dispose()


@pytest.mark.postgres
@pytest.mark.parametrize("first_user", ["database", "application"])
def test_a_child_has_its_own_connection_on_the_applications_engine(postgres_url, first_user):
    assert run(connections_of_a_family, postgres_url, first_user) == ["True True", "True"]


def fork_inside_a_query(url):
    engine = engine_for(url)
    database = Database(lambda: engine)

    @database.write("INSERT INTO marks VALUES (:name)")
    def mark(name: str):
        if name == "outer":
            join(fork(child))

    def child():
        try:
            mark("child")
        except StoreError as error:
            print("forked in the middle" in str(error))
        sys.exit()

    mark("outer")
    engine.dispose()


def test_a_child_that_exits_through_a_query_leaves_its_transaction_to_the_parent(database_url):
    run_sql(database_url, "CREATE TABLE marks (name TEXT)")
    printed, marks = run(fork_inside_a_query, database_url), run_sql(database_url, "SELECT * FROM marks ORDER BY 1")
    if database_url.startswith("sqlite"):
        assert (printed, marks) == (["True"], [("outer",)])
    else:
        assert (printed, marks) == ([], [("child",), ("outer",)])


def fork_beside_a_query(url):
    engine = engine_for(url)
    database = Database(lambda: engine)

    def open_write(pause):
        @database.write("INSERT INTO marks VALUES ('first')", "INSERT INTO marks VALUES ('second')")
        def mark(): ...

        sqlalchemy.event.listen(engine, "before_cursor_execute", lambda *call: "second" in call[2] and pause())
        mark()

    with meanwhile(open_write):
        join(fork(engine.dispose))
    engine.dispose()


@pytest.mark.postgres
def test_a_childs_exit_leaves_another_threads_transaction_whole(postgres_url):
    run_sql(postgres_url, "CREATE TABLE marks (name TEXT)")
    run(fork_beside_a_query, postgres_url)
    assert run_sql(postgres_url, "SELECT * FROM marks ORDER BY 1") == [("first",), ("second",)]


def fork_with_a_database_in_memory():
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.StaticPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE marks AS SELECT 'kept' AS name")

    @Database(lambda: engine).read("SELECT name FROM marks")
    def marks(): ...

    join(fork(lambda: print(marks()["rows"])))


def test_a_database_in_memory_is_still_there_in_the_child():
    assert run(fork_with_a_database_in_memory) == ["[['kept']]"]


def notes_of_a_family(url):
    engine = engine_factory(url, create=True)()
    notes = SQLNotes(engine)

    def work(owner):
        for count in range(1, 11):
            notes.add(owner, Note(str(count), owner, datetime.now(UTC)), 100)
            assert [note.text for note in notes.notes(owner)] == [owner] * count

    children = [fork(partial(work, owner)) for owner in "ab"]
    work("c")
    join(*children, fork(partial(dispose, engine)))
    print([len(notes.notes(owner)) for owner in "abc"])
    dispose(engine)


def test_each_process_reads_its_own_notes(database_url):
    assert run(notes_of_a_family, database_url) == ["[10, 10, 10]"]
