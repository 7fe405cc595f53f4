"""Every event in a kept dump keeps its meaning, and so does what skills have stored. The models are scripted."""

import json
import re

import pytest

from skills_di import Limits
from skills_di.agent.session import conversation_of
from skills_di.agent.state import rows
from skills_di.errors import ScopeMismatch
from skills_di.testing import ScriptedModel, call
from tests.skillsets.openapi.apis import listening
from tests.stores.kept_desk import CLERK
from tests.stores.kept_details import SPENT, badge, office, workshop
from tests.stores.make_fixture import FORMATS
from tests.stores.samples import contents, sql
from tests.stores.test_kept_formats import restore


@pytest.fixture(params=["with checkpoints", "from the rows alone"])
def kept(request, sqlite_url):
    restore(sqlite_url, "details-1")
    if request.param == "from the rows alone":
        sql(sqlite_url, "DELETE FROM skills_di_checkpoints")
    return sqlite_url


def results(session):
    return [message["content"] for message in session.messages if message["role"] == "tool"]


def test_each_event_of_the_format_is_in_a_kept_dump(tmp_path):
    stored = set()
    for dump in FORMATS.glob("*.sqlite.sql"):
        url = restore(f"sqlite:///{tmp_path}/{dump.stem}.db", dump.name.removesuffix(".sqlite.sql"))
        found = sql(url, "SELECT subject, data FROM skills_di_rows")
        stored.update((subject, json.loads(data).get("event")) for subject, data in found)
    lines = re.findall(r"^\| `(\w+)` \|.*`event` is (.*)", rows.__doc__, re.MULTILINE)
    described = {(subject, event) for subject, events in lines for event in re.findall(r"`(\w+)`", events)}
    assert {("progress", "unset"), ("call_review", "reopened")} <= described <= stored


async def test_a_secret_owner_finds_its_files_its_usage_and_its_typed_answer(kept):
    async with office(kept, model := ScriptedModel(call("planned"), "Done.")) as agent:
        with pytest.raises(ScopeMismatch):
            await agent.session("planned", scopes=[*CLERK, badge.bind("another-secret-badge")]).pending()
        session = agent.session("planned", scopes=[*CLERK, badge.bind("a-badge-that-is-secret")])
        assert await session.resume(output=dict[str, int]) == {"Oslo": 1}
        assert (session.usage.cached_tokens, session.usage.reasoning_tokens, session.usage.cache_write_tokens) == (
            SPENT.cached_tokens,
            SPENT.reasoning_tokens,
            SPENT.cache_write_tokens,
        )
        _, second, third = [message for message in session.messages if message["role"] == "tool"]
        assert (await session.file(second["files"][0]["id"])).data == b"Oslo Bergen"

        await session.answer("Which route?")
        assert results(session)[-1] == "none"
        assert list(model.requests[0].failed_calls) == [third["tool_call_id"]]


async def test_an_approved_call_runs_and_the_call_inside_it_has_the_key_that_it_always_had(kept):
    async with office(kept, ScriptedModel("Settled.")) as agent:
        session = agent.session("approved", scopes=CLERK)
        assert "request-1" in (await conversation_of(session)).journal.requests
        assert await session.resume() == "Settled."
        assert results(session) == ["048e6835a80d9d4c8ac88260"]


async def test_a_question_expires_from_when_it_was_asked(kept):
    async with office(kept, ScriptedModel("Too late."), limits=Limits(approval_seconds=1)) as agent:
        session = agent.session("expired", scopes=CLERK)
        assert await session.resume() == "Too late."
        assert "expired" in results(session)[0]


async def test_outcomes_that_were_rewound_are_told_again_and_nothing_runs(kept):
    async with office(kept, ScriptedModel("Told."), log=True) as agent:
        session = agent.session("retold", scopes=CLERK)
        assert await session.resume() == "Told."
        denied, ran = sorted(results(session)[2:])
        assert (ran, "Only one." in denied) == ("refunded 1 for ann", True)
        assert agent.store.logs() == []


async def test_a_postponed_call_runs_and_one_that_had_started_does_not(kept):
    async with office(kept, ScriptedModel("Done."), log=True) as agent:
        session = agent.session("postponed", scopes=CLERK)
        await session.answer("Go on.")
        assert contents(session)[-2:] == ["refunded 3 for ann", "Done."]
        assert [entry.tool for entry in agent.store.logs()] == ["refund"]


async def test_skills_have_their_options_what_they_revealed_and_their_tools_versions(kept, tmp_path):
    (folder := tmp_path / "letters").mkdir()
    model = ScriptedModel(call("query", sql="SELECT day FROM visits"), "Done.")
    async with listening() as api, workshop(kept, model, folder, api.url) as agent:
        session = agent.session("skilled", scopes=CLERK)
        [asked] = await session.pending()
        await session.approve(asked.id)
        await session.resume()

        assert [(sent.method, sent.target) for sent in api.requests] == [("DELETE", "/north/notes/7")]
        assert json.loads(results(session)[-1])["rows"] == [["2024-02-01"]]
        assert model.requests[0].tools[-1].name == asked.tool

    model = ScriptedModel("Dear Ann.")
    async with workshop(kept, model, folder, limits=Limits(history_messages=1)) as agent:
        await agent.session("skilled", scopes=CLERK).answer("Write to Ann.")
    assert "Begin with Dear." in model.requests[0].system
