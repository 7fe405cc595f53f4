"""A failing database, as an agent's caller meets it. The model is scripted."""

from contextlib import ExitStack

import pytest

from skills_di import Implicit, SkillsAgent, tool_method, view_action
from skills_di.errors import StoreError
from skills_di.testing import ScriptedModel, call
from tests.stores.faults import full, locked
from tests.stores.samples import contents, expire_leases, sql


async def test_a_locked_database_stops_the_turn_before_the_model(url):
    async with SkillsAgent(model=ScriptedModel("One.", "Two."), store=f"{url}?timeout=0.05") as agent:
        session = agent.session("s")
        await session.answer("1")
        with locked(url), pytest.raises(StoreError, match="locked"):
            await session.answer("lost")
        await session.answer("2")
        assert contents(session) == ["1", "One.", "2", "Two."]


async def test_a_write_whose_result_could_not_be_stored_is_not_run_again(url):
    payments = []
    with ExitStack() as locks:

        @tool_method
        async def pay() -> str:
            """Pay."""
            payments.append(5)
            locks.enter_context(locked(url))
            return "paid"

        model = ScriptedModel(call("pay"), "Sorry.")
        async with SkillsAgent(model=model, tools=[pay], store=f"{url}?timeout=0.05") as agent:
            session = agent.session("s")
            with pytest.raises(StoreError, match="locked"):
                await session.answer("Pay.")
            locks.close()
            expire_leases(url)  # The lock kept the turn from releasing its lease, too.
            assert await session.resume() == "Sorry."
    assert "unknown" in model.requests[-1].messages[-1]["content"]
    assert payments == [5]


async def test_a_full_database_loses_only_what_did_not_fit(url):
    async with SkillsAgent(model=ScriptedModel("One.", "long " * 40_000, "Two."), store=url) as agent:
        session = agent.session("s")
        await session.answer("1")
        with full(url), pytest.raises(StoreError, match="is full"):
            await session.answer("2")
        assert await session.resume() == "Two."
        assert contents(session) == ["1", "One.", "2", "Two."]


async def test_an_implicit_whose_commit_failed_reads_the_same_in_every_process(url):
    clinic = Implicit[str]("clinic_of_failed_commit", default="north")

    @tool_method
    def move() -> str:
        """Change clinic."""
        clinic.set("south" * 40_000)
        return "moved"

    @view_action
    def where() -> str:
        """Name the clinic."""
        return clinic.get()[:5]

    def agent(*script):
        return SkillsAgent(model=ScriptedModel(*script), tools=[move, where], store=url)

    ask = [call("where"), lambda request: request.messages[-1]["content"]]
    async with agent("Hi.", call("move"), *ask) as first, agent(*ask) as second:
        session = first.session("s")
        await session.answer("Hello.")
        with full(url), pytest.raises(StoreError, match="is full"):
            await session.answer("Move.")
        assert await session.answer("Where?") == await second.session("s").answer("Where?")


async def damage_session(url, data):
    async with SkillsAgent(model=ScriptedModel("One."), store=url) as agent:
        await agent.session("s").answer("1")
    sql(url, f"UPDATE skills_di_rows SET data = '{data}' WHERE subject = 'messages'")


@pytest.mark.parametrize(("data", "words"), [("{", "corrupt"), ("{}", "not in its format")])
async def test_a_damaged_session_is_refused_before_the_model(url, data, words):
    await damage_session(url, data)
    async with SkillsAgent(model=ScriptedModel(), store=url) as agent:
        with pytest.raises(StoreError, match=words):
            await agent.session("s").answer("2")


async def test_a_damaged_session_can_be_deleted(url):
    await damage_session(url, "{")
    async with SkillsAgent(model=ScriptedModel("Anew."), store=url) as agent:
        session = agent.session("s")
        await session.delete()
        assert await session.answer("3") == "Anew."


async def test_a_file_that_is_no_database_is_named_and_left_alone(sqlite_url, path):
    path.write_text("my notes\n" * 100)
    async with SkillsAgent(model=ScriptedModel(), store=sqlite_url) as agent:
        with pytest.raises(StoreError, match=r"store\.db: it is corrupt \(file is not a database\)"):
            await agent.session("s").answer("1")
    assert path.read_text() == "my notes\n" * 100
