"""`Database` and notes behind a real PgBouncer in transaction mode."""

import asyncio

import pytest

from skills_di import Toolbox
from skillsets import Memory, note_store, sql_notes
from tests.skillsets.asking import ask, engine_at, org, run_sql
from tests.skillsets.test_sql_load import shop
from tests.support.pgbouncer import pgbouncer_url  # noqa: F401


@pytest.mark.postgres
@pytest.mark.parametrize("own_engine", [False, True])
async def test_every_call_works_and_leaves_nothing_on_the_server(own_engine, pgbouncer_url):  # noqa: F811
    run_sql(url := pgbouncer_url, "CREATE TABLE items (number INTEGER)")
    with engine_at(url) as engine:
        database = shop((lambda: engine) if own_engine else url)
        async with Toolbox(skills=[database, Memory], scopes={note_store: sql_notes(f"{url}?schema=notes")}) as toolbox:

            async def visit(name):
                session = toolbox.scoped([org.bind(name)])
                for number in range(8):
                    await ask(session, "add", number=number)
                    await ask(session, "save_note", text=f"note {number}")
                return (await ask(session, "list_notes"))["total"]

            assert await asyncio.gather(*map(visit, "abcd")) == [8] * 4
            assert (await ask(toolbox.scoped([org.bind("a")]), "count"))["rows"] == [[32]]
        left = "SELECT count(*), current_schema(), current_setting('statement_timeout') FROM pg_prepared_statements"
        assert run_sql(url, left) == [(0, "public", "0")]
