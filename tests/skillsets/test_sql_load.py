"""`Database` and notes when queries are stopped, tenants compete, or the server is silent."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from sqlalchemy import make_url

from skills_di import Limits, Toolbox
from skills_di.errors import DeclarationError, StoreError
from skillsets import Database, Memory, note_store, sql_notes
from tests.skillsets.asking import ask, org, run_sql

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


def shop(source, **options):
    database = Database(source, **options)

    @database.write("INSERT INTO items VALUES (:number)")
    def add(number: int):
        """Add."""

    @database.read("SELECT count(*) FROM items WHERE number >= :least")
    def count(least: int = 0):
        """Count."""

    return database


async def test_cancelling_interrupts_a_query_which_meanwhile_holds_up_only_its_own_tenant(database_url):
    run_sql(database_url, "CREATE TABLE items (number INTEGER)")
    database, started = shop(f"{database_url}?pool_size=2", timeout=3600), threading.Event()

    @database.read(ENDLESS)
    def endless():
        """Never end."""
        started.set()

    async with Toolbox(skills=[database], limits=Limits(queries_per_identity=1)) as toolbox:
        noisy = [asyncio.create_task(toolbox.scoped([org.bind("a")]).call("endless")) for _ in range(4)]
        await asyncio.to_thread(started.wait, 30)
        assert (await ask(toolbox.scoped([org.bind("b")]), "count"))["rows"] == [[0]]
        await asyncio.sleep(0.05)
        for call in noisy:
            call.cancel()
        assert (await ask(toolbox.scoped([org.bind("a")]), "add", number=1))["matched"] == [1]


async def test_notes_understand_the_options_of_a_stores_url(database_url):
    notes = sql_notes(f"{database_url}?timeout=20&pool_size=1")
    async with Toolbox(skills=[Memory], scopes={note_store: notes}) as toolbox:
        await asyncio.gather(*(ask(toolbox, "save_note", text=f"note {number}") for number in range(6)))
        assert (await ask(toolbox, "list_notes"))["total"] == 6


@pytest.mark.parametrize("option", ["timeout=0", "timeout=nan", "pool_size=0", "pool_size=x", "schema=a%00"])
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(DeclarationError, match=f"`{option.partition('=')[0]}` in the database's URL"):
        sql_notes(f"postgresql://127.0.0.1/shop?{option}")


@pytest.mark.postgres
async def test_each_schema_has_its_own_tables_whatever_its_name(postgres_url):
    run_sql(postgres_url, 'CREATE SCHEMA "A ""b"", c"', 'CREATE TABLE "A ""b"", c".items (number INTEGER)')
    for schema, saved in (("A%20%22b%22,%20c", 1), ("100%25%20new", 2), ("public", 3)):
        url = f"{postgres_url}?schema={schema}"
        async with Toolbox(skills=[Memory, shop(url)], scopes={note_store: sql_notes(url)}) as toolbox:
            for number in range(saved):
                await ask(toolbox, "save_note", text=f"{schema} {number}")
            assert (await ask(toolbox, "list_notes"))["total"] == saved
            assert (await toolbox.call("count")).is_error == (saved > 1)


@pytest.mark.postgres
async def test_a_connection_that_died_in_the_pool_is_replaced(postgres_url):
    run_sql(postgres_url, "CREATE TABLE items (number INTEGER)")
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    async with Toolbox(skills=[shop(postgres_url)]) as toolbox:
        for tool, arguments in (("count", {}), ("add", {"number": 1}), ("count", {})):
            result = await ask(toolbox, tool, **arguments)
            assert run_sql(postgres_url, f"SELECT pg_terminate_backend(pid, 30000) FROM {others}")
    assert result["rows"] == [[1]]


@contextmanager
def relay(url):
    """The URL of a relay to the server, and an event that makes it drop all that it is sent."""
    parsed, silent, sockets = make_url(url), threading.Event(), []

    def carry(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not silent.is_set():
                    sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection((parsed.host, parsed.port))
                sockets.extend(pair)
                for ends in pair, pair[::-1]:
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield parsed.set(port=listener.getsockname()[1]).render_as_string(hide_password=False), silent
        finally:
            for each in listener, *sockets:
                with each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


@pytest.mark.postgres
async def test_a_silent_server_fails_the_calls_and_they_work_again_when_it_is_back(postgres_url):
    run_sql(postgres_url, "CREATE TABLE items (number INTEGER)")
    with relay(postgres_url) as (url, silent):
        url, limits = f"{url}?timeout=2", Limits(queries_per_identity=2)
        skills = [shop(url, timeout=2), Memory]
        async with Toolbox(skills=skills, scopes={note_store: sql_notes(url)}, limits=limits) as toolbox:
            await asyncio.gather(ask(toolbox, "count"), ask(toolbox, "list_notes"))
            silent.set()
            added, listed = await asyncio.gather(toolbox.call("add", {"number": 1}), toolbox.call("list_notes"))
            assert "took too long. Nothing was changed" in added.content
            assert isinstance(listed.exception, StoreError) and "took too long" in str(listed.exception)
            silent.clear()
            counted, _ = await asyncio.gather(ask(toolbox, "count"), ask(toolbox, "list_notes"))
            assert counted["rows"] == [[0]]
