"""A real server and a real, very small model. These test the wire, not the quality of answers."""

import asyncio
import io
import json
import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel

from skills_di import IgnoreDepends, Implicit, SkillsAgent, view_action
from skills_di.errors import ModelError
from skills_di.events import TextDelta
from skills_di.files import File
from skills_di.models import OpenAIChat
from tests.models.asking import ask, user
from tests.support.llama import llama_server, vision_server

pytestmark = [pytest.mark.llama, pytest.mark.timeout(600)]

QUESTION = "What was my visit in 2024?"
VISITS = [
    (4711, 2024, "Ada came for a sprained ankle."),
    (4711, 2023, "Ada came for a flu shot."),
    (9042, 2024, "Bob came for a sore throat."),
]

patient = Implicit[int]("patient", identity=True)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture
def get_visit(tmp_path):
    path = tmp_path / "clinic.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE visits (patient, year, note)")
        db.executemany("INSERT INTO visits VALUES (?, ?, ?)", VISITS)

    def connect():
        with closing(sqlite3.connect(path)) as db:
            yield db

    @view_action
    def get_visit(year: int, who: int = IgnoreDepends(patient), db: sqlite3.Connection = IgnoreDepends(connect)) -> str:
        """Get the patient's visit in a year."""
        return db.execute("SELECT note FROM visits WHERE patient = ? AND year = ?", (who, year)).fetchone()[0]

    return get_visit


async def answer(session, stream):
    if not stream:
        return await session.answer(QUESTION)
    async with session.stream(QUESTION) as events:
        pieces = [event.text async for event in events if isinstance(event, TextDelta)]
    assert len(pieces) > 1
    return "".join(pieces)


async def test_concurrent_sessions_each_get_their_own_patients_row(url, any_api, stream, get_visit):
    agent = SkillsAgent(
        model=any_api("smol", base_url=url, settings={"max_tokens": 64}), tools=[get_visit], max_steps=2
    )
    ada, bob = (agent.session(scopes=[patient.bind(who)]) for who in (4711, 9042))
    replies = await asyncio.gather(answer(ada, stream), answer(bob, stream))
    for session, reply, (_, _, note) in zip((ada, bob), replies, (VISITS[0], VISITS[2]), strict=True):
        _, asked, result, _ = session.messages
        assert [json.loads(call["function"]["arguments"]) for call in asked["tool_calls"]] == [{"year": 2024}]
        assert result["content"] == reply == note
        assert session.usage.requests == 2
        assert session.usage.input_tokens > session.usage.output_tokens > 0


async def test_tools_and_a_typed_answer_work_together(url, get_visit):
    class Visit(BaseModel):
        reason: str

    agent = SkillsAgent(model=OpenAIChat("smol", base_url=url, settings={"max_tokens": 64}), tools=[get_visit])
    session = agent.session(scopes=[patient.bind(4711)])
    visit = await session.answer(QUESTION, output=Visit)
    assert "ankle" in visit.reason


async def test_the_token_limit_is_reported(url, any_api, stream):
    history = [user("Hello \ud800"), {"role": "assistant", "content": "Hello."}, user("Tell me a long story.")]
    reply = await ask(any_api("smol", base_url=url), history, stream=stream, config={"max_tokens": 4})
    assert (reply.truncated, reply.usage.output_tokens) == (True, 4)


async def test_a_history_past_the_context_is_the_servers_own_error(url, any_api, stream):
    with pytest.raises(ModelError, match="context"):
        await ask(any_api("smol", base_url=url), "word " * 3000, stream=stream)


def picture_of(digits):
    from PIL import Image, ImageDraw, ImageFont

    image, data = Image.new("RGB", (512, 512), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((256, 256), digits, fill="black", font=ImageFont.load_default(150), anchor="mm")
    image.save(data, "PNG")
    return File(data.getvalue(), "image/png", "sign.png")


async def test_a_picture_does_not_end_a_session_with_a_model_that_cannot_see(url, monkeypatch):
    monkeypatch.setattr("skills_di.models.http.policy.RETRIES", 0)
    session = SkillsAgent(model=OpenAIChat("smol", base_url=url, settings={"max_tokens": 4})).session()
    with pytest.raises(ModelError, match="image input is not supported"):
        await session.answer(["What is this?", picture_of("1")])
    assert await session.answer("Never mind. Say hello.")


async def test_a_vision_model_reads_digits_from_an_uploaded_picture(tmp_path):
    with vision_server(tmp_path) as url:
        agent = SkillsAgent(model=OpenAIChat("smol", base_url=url, settings={"max_tokens": 16}))
        assert "7395" in await agent.session().answer(["Transcribe the text in this image.", picture_of("7395")])
