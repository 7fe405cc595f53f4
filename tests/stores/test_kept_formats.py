"""A database that any release wrote opens whole, and its paused turn goes on. The model is scripted."""

from contextlib import nullcontext

import pytest

from skills_di import SkillsAgent
from skills_di.errors import ScopeMismatch, StoreError
from skills_di.records import Lease
from skills_di.stores.adapting import backend_of
from skills_di.stores.backend import Tail
from skills_di.testing import ScriptedModel, call
from tests.stores.faults import locked
from tests.stores.kinds import Plain
from tests.stores.make_fixture import FORMATS, GREETING, GROUP, NAMES, Clinic, patient
from tests.stores.samples import ANN, BOB, connect, contents, review, said, sql, write
from tests.support.postgres import new_database


def restore(url, name):
    kind = url.partition(":")[0]
    dump = (FORMATS / f"{name}.{kind}.sql").read_text(encoding="utf-8")
    with connect(url) as connection:
        (connection.executescript if kind == "sqlite" else connection.execute)(dump)
    return url


@pytest.fixture(params=NAMES)
def kept(request, url):
    return restore(url, request.param)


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


def shape(url):
    """Each table's columns, and each index, trigger and constraint."""
    if url.startswith("postgres"):
        query = """SELECT table_name, concat_ws(' ', column_name, data_type, is_nullable, column_default)
            FROM information_schema.columns WHERE table_schema = 'public'
            UNION SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'
            UNION SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conname LIKE 'skills%'"""
    else:
        query = (
            """SELECT m.name, c.name, c."notnull", c.pk FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"""
        )
    return set(sql(url, query))


def test_the_tables_end_up_as_a_new_database_has_them(kept, opened, tmp_path):
    with new_database() if kept.startswith("postgres") else nullcontext(f"sqlite:///{tmp_path}/new.db") as new:
        for url in (kept, new):
            opened(url).sessions()
        assert shape(kept) == shape(new)


async def test_files_reviews_and_checkpoints_are_there(url, opened):
    backend = opened(restore(url, "1.1")).backend
    tail = await backend.read("extras", ANN, None, 1)
    assert (tail.checkpoint, tail.messages, tail.rows) == ((2, {"seen": 2}), [(1, *said("b"))], said("c"))
    await check_extras(backend)


async def test_companion_sessions_are_there(sqlite_url, opened):
    await check_extras(backend_of(Plain(opened(restore(sqlite_url, "companions-1")))))


async def test_companions_keep_how_reviews_ended_and_a_request_to_stop(sqlite_url, opened):
    backend = backend_of(Plain(opened(restore(sqlite_url, "companion-endings-1"))))
    reviews = await backend.reviews_of("endings", ANN)
    assert {each.id: each.status for each in reviews} == {"withdrawn": "withdrawn", "expired": "expired"}
    [(token,)] = sql(sqlite_url, "SELECT lease_token FROM skills_di_sessions WHERE id = 'endings'")
    assert await backend.asked_to_stop([lease := Lease("endings", token)]) == {lease}


async def check_extras(backend):
    assert await backend.get_files("extras", ANN, ["logo"]) == {"logo": bytes(range(256))}
    assert await backend.inbox(GROUP, BOB, 5) == [review("waiting", "extras")]
    [decided] = await backend.reviews_of("extras", ANN, ["approved"])
    assert (decided.status, decided.decided_by, decided.reason) == ("approved", {"user": "bob"}, "Fine.")


def made_read_only(url, path):
    if url.startswith("postgres"):
        return f"{url}?options=-cdefault_transaction_read_only%3Don"
    with path.open("r+b") as file:  # Permissions do not stop root. A header that asks for a later SQLite does.
        file.seek(18)
        file.write(b"\x03")
    return url


async def test_the_first_format_is_read_though_it_cannot_be_upgraded(url, path, opened):
    store, owner = opened(made_read_only(restore(url, "1"), path)), '{"patient":42}'
    backend, page = store.backend, store.read("kept", owner)
    assert await backend.read("kept", owner, None, 2) == Tail(*page)
    assert await backend.search("kept", owner, ["table"], end=page.cursor, table="visits") == [(0, page.rows[0])]
    assert [info.id for info in await backend.sessions(owner, 1, None)] == ["kept"]
    assert await backend.get_files("kept", owner, ["logo"]) == {}
    assert await backend.reviews_of("kept", owner) == await backend.inbox(GROUP, BOB, 5) == []
    assert not await backend.is_leased("kept", owner)
    assert len(store.logs()) == 1
    with pytest.raises(StoreError, match="read-only"):
        store.acquire("kept", owner, 1)


def test_an_upgrade_that_meets_a_lock_is_put_off_until_the_next_write(url, opened):
    store = opened(restore(url, "1") + "?timeout=0.05")
    with locked(url):
        assert [info.id for info in store.sessions()] == ["kept"]
    assert write(store, "s", said("a")).position == 1
    assert sql(url, "SELECT min(number) FROM skills_di_revisions") == [(1,)]
