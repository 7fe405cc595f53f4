"""Every subject of row in a kept dump keeps its meaning, and each session goes on. The models are scripted."""

import re

import pytest

from skills_di import Limits
from skills_di.agent.state import rows
from skills_di.testing import ScriptedModel
from tests.stores.kept_desk import CLERK, MANAGER, browser, desk, said
from tests.stores.make_fixture import FORMATS
from tests.stores.samples import contents, sql
from tests.stores.test_kept_formats import restore


@pytest.fixture(params=["with checkpoints", "from the rows alone"])
def kept(request, sqlite_url):
    restore(sqlite_url, "rows-1")
    if request.param == "from the rows alone":
        sql(sqlite_url, "DELETE FROM skills_di_checkpoints")
    return sqlite_url


def test_each_subject_of_the_format_is_in_a_kept_dump(tmp_path):
    stored = set()
    for dump in FORMATS.glob("*.sqlite.sql"):
        url = restore(f"sqlite:///{tmp_path}/{dump.stem}.db", dump.name.removesuffix(".sqlite.sql"))
        stored.update(subject for (subject,) in sql(url, "SELECT subject FROM skills_di_rows"))
    described = set(re.findall(r"^\| `(\w+)` \|", rows.__doc__, re.MULTILINE))
    assert "call_inner" in described
    assert described <= stored


async def test_a_chat_reloads_with_its_ids_and_its_file(kept):
    async with desk(kept, ScriptedModel()) as agent, browser(agent) as client:
        question, reply = (await client.get("/1")).json()
        assert (question["id"], reply["id"]) == ("m1", "8d36598bfe1096ae5652ecd3")
        assert [part["text"] for part in reply["parts"] if part["type"] == "text"] == ["It says hello."]
        [file] = [part for part in question["parts"] if part["type"] == "file"]
        assert (file["filename"], (await client.get(file["url"])).content) == ("note.txt", b"hello")

        repeated = await client.post("/", json={"id": "1", "messages": [said("m1", "Read this.")]})
        assert repeated.status_code == 409


async def test_a_rewound_turn_stays_out_and_its_usage_stays_in(kept):
    async with desk(kept, ScriptedModel("Three.")) as agent:
        session = agent.session("rewound", scopes=CLERK)
        await session.answer("Third.")
        assert contents(session) == ["First.", "One.", "Third.", "Three."]
        assert session.usage.requests == 3


async def test_a_summary_goes_on_from_where_it_ended(kept):
    model, writer = ScriptedModel("Noted."), ScriptedModel("Ann gave five facts.")
    async with desk(kept, model, summarize=writer, limits=Limits(history_messages=4)) as agent:
        await agent.session("long", scopes=CLERK).answer("Fact 6.")
    summarised = str(writer.requests[0].messages)
    assert "The user is Ann." in summarised
    assert re.findall(r"Fact \d", summarised) == ["Fact 4"]
    assert re.findall(r"Fact \d", str(model.requests[0].messages)) == ["Fact 5", "Fact 6"]


async def test_a_failed_turn_is_explained_and_resumes(kept):
    async with desk(kept, ScriptedModel("Here now.")) as agent:
        session = agent.session("failed", scopes=CLERK)
        [request] = await session.read("model_requests")
        assert (request["model"], request["agent"]) == ("scripted", "desk")
        assert "overloaded" in request["error"]
        assert await session.resume() == "Here now."
        assert contents(session) == ["Hello?", "Here now."]


async def test_a_session_stays_with_the_agent_that_it_was_handed_to(kept):
    model = ScriptedModel("Still billing.")
    async with desk(kept, model) as agent:
        await agent.session("handed", scopes=CLERK).answer("Who is this?")
    assert "You are billing." in model.requests[0].system
    assert [tool.name for tool in model.requests[0].tools] == ["pay"]


async def test_a_specialist_goes_on_from_its_pause(kept):
    model = ScriptedModel("It is paid.", "Done.")
    async with desk(kept, model) as agent:
        session = agent.session("nested", scopes=CLERK)
        [asked] = await session.pending()
        assert (asked.tool, asked.arguments) == ("pay", {"amount": 5})
        await session.approve(asked.id)
        assert await session.resume() == "Done."
    assert [message["content"] for message in model.requests[0].messages] == ["Pay invoice 7.", None, "paid 5"]


async def test_each_review_goes_on_from_its_own_state(kept):
    async with desk(kept, ScriptedModel("All are settled.")) as agent:
        [waiting] = await agent.reviews(scopes=MANAGER)
        assert waiting.arguments == {"amount": 300}
        await agent.decide(waiting.id, True, scopes=MANAGER)

        session = agent.session("reviewed", scopes=CLERK)
        assert await session.resume() == "All are settled."
        refunds = [text for text in contents(session) if text and text.startswith("refunded")]
        assert refunds == [f"refunded {amount} for ann" for amount in (100, 200, 300)]
        assert [review.reason for review in await session.reviews()] == ["Fine.", "Also fine.", ""]
