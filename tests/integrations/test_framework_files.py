"""The files that a tool returns, through each real framework to the scripted server."""

import json
from base64 import b64encode

import pytest

from skills_di import File, Toolbox, view_action
from tests.integrations import hosts
from tests.integrations.hosts import Visitor
from tests.serving.office import picture
from tests.support.fake_openai import script

pytestmark = pytest.mark.slow
CHART, LETTER = picture(), File(b"%PDF-1.4 a letter", "application/pdf")
SHEET = File(b"day,visits\nMonday,3\n", "text/csv", "visits.csv")
CALLS = script([("report", {}), ("sheet", {})])


@view_action
def report():
    return ["Here it is.", CHART, LETTER, SHEET]


@view_action
def sheet():
    return SHEET


@pytest.fixture
async def served(fake):
    async with Toolbox(tools=[report, sheet]) as toolbox, hosts.openai_client(fake) as client:
        yield toolbox, client


def encoded(file):
    return b64encode(file.data).decode()


def assert_model_saw_only_the_picture_and_the_pdf(fake):
    sent = json.dumps(fake.requests[-1].body)
    for file in (CHART, LETTER):
        assert sent.count(f'"data:{file.media_type};base64,{encoded(file)}"') == 1
    assert "Here it is." in sent
    assert sent.count("[file: visits.csv, text/csv, 20 bytes]") == 2
    assert encoded(SHEET) not in sent
    assert "Monday" not in sent


async def test_pydantic_ai(served, fake):
    from pydantic_ai.messages import BinaryImage, ModelMessagesTypeAdapter

    run = await hosts.pydantic_ai_agent(*served).run(CALLS, deps=Visitor(1))
    assert_model_saw_only_the_picture_and_the_pdf(fake)
    first, second = run.all_messages()[2].parts
    assert isinstance(first.content[1], BinaryImage)
    (kept,) = second.metadata["files"]
    assert (kept.data, kept.media_type, kept.identifier) == (SHEET.data, "text/csv", "visits.csv")
    reloaded = ModelMessagesTypeAdapter.validate_json(run.all_messages_json())
    assert [file.data for file in reloaded[2].parts[0].files] == [CHART.data, LETTER.data]


@pytest.mark.parametrize("build", [hosts.openai_agent, hosts.openai_toolbox_agent])
async def test_openai_agents(served, fake, build):
    from agents import Runner, ToolCallOutputItem

    run = await Runner.run(build(*served), CALLS, context=Visitor(1))
    assert_model_saw_only_the_picture_and_the_pdf(fake)
    kept = {"files": [{"name": "visits.csv", "media_type": "text/csv", "base64": encoded(SHEET)}]}
    assert [item.custom_data for item in run.new_items if isinstance(item, ToolCallOutputItem)] == [kept, kept]


@pytest.mark.parametrize(("middleware", "responses"), [(False, True), (True, True), (True, False)])
async def test_langchain(served, fake, middleware, responses):
    agent = hosts.langchain_agent(*served, middleware=middleware, use_responses_api=responses or None)
    state = await agent.ainvoke({"messages": [CALLS]}, context=Visitor(1))
    assert_model_saw_only_the_picture_and_the_pdf(fake)
    _, _, first, second, _ = state["messages"]
    assert [block["type"] for block in first.content_blocks] == ["text", "image", "file"]
    assert [(block["base64"], block["extras"]) for block in second.artifact] == [
        (encoded(SHEET), {"filename": "visits.csv"})
    ]
