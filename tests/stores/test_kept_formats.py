"""A database that any release wrote opens whole, and its paused turn goes on. The model is scripted."""

import pytest
from sqlalchemy import inspect

from skills_di import SkillsAgent
from skills_di.errors import ScopeMismatch
from skills_di.stores.sql.migrations import VERSION
from skills_di.stores.sql.tables import metadata
from skills_di.testing import ScriptedModel, call
from tests.stores.make_fixture import FORMATS, GREETING, Clinic, patient
from tests.stores.samples import connect, contents


@pytest.fixture(params=range(1, VERSION + 1))
def kept(request, url):
    kind = url.partition(":")[0]
    dump = (FORMATS / f"{request.param}.{kind}.sql").read_text(encoding="utf-8")
    with connect(url) as connection:
        (connection.executescript if kind == "sqlite" else connection.execute)(dump)
    return url


async def test_everything_is_there(kept):
    async with SkillsAgent(model=ScriptedModel(), skills=[Clinic], store=kept) as agent:
        session = agent.session("kept", scopes=[patient.bind(42)])
        assert contents(session) == [GREETING, None, "chosen", "South it is.", "Book 1 March.", None]
        assert session.usage.requests == 3
        assert await session.read("visits") == [{"day": "2026-05-04", "where": "north"}]
        assert await session.read("config") == [{"temperature": 0.25}]
        assert [row["tool"] for row in await session.read("tool_calls")] == ["choose", "book"]

        [info] = await agent.sessions(scopes=[patient.bind(42)])
        assert (info.id, info.owner) == ("kept", {"patient": 42})
        with pytest.raises(ScopeMismatch):
            await agent.session("kept", scopes=[patient.bind(43)]).pending()

        [entry] = agent.store.logs(session_id="kept")
        assert (entry.tool, entry.arguments, entry.output) == ("choose", {"name": "south"}, "chosen")
        assert info.created <= entry.time <= info.updated
        assert {version.tool for version in agent.store.versions()} == {"choose", "chosen", "book"}
        assert [version.version for version in agent.store.versions("choose")] == [entry.version]


async def test_the_pending_call_can_be_approved_and_resumed(kept):
    model = ScriptedModel(call("chosen"), "Booked.")
    async with SkillsAgent(model=model, skills=[Clinic], store=kept, log=True) as agent:
        session = agent.session("kept", scopes=[patient.bind(42)])
        [pending] = await session.pending()
        assert (pending.tool, pending.arguments) == ("book", {"day": "2027-03-01", "where": "south"})
        await session.approve(pending.id)

        assert await session.resume() == "Booked."
        assert contents(session)[6:] == ["visit 2 of patient 42: 2027-03-01, south", None, "south", "Booked."]
        assert model.requests[0].config == {"temperature": 0.25}
        assert [entry.tool for entry in agent.store.logs()] == ["chosen", "book", "choose"]


def test_the_tables_end_up_as_a_new_database_has_them(kept, opened):
    with opened(kept)._database.transaction(write=False) as connection:
        found = inspect(connection)
        assert set(found.get_table_names()) == set(metadata.tables)
        for name, table in metadata.tables.items():
            assert {column["name"] for column in found.get_columns(name)} == set(table.columns.keys())
            assert {index["name"] for index in found.get_indexes(name)} == {index.name for index in table.indexes}
