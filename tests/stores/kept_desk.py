"""Sessions that hold every subject of row between them, for the kept dump `rows-1`. The models are scripted.

Changing a tool here changes its version, which the dump holds.
"""

from contextlib import asynccontextmanager, suppress

import httpx2

from skills_di import ApprovalRequired, IgnoreDepends, Implicit, Limits, Reviewers, SkillsAgent, tool_method
from skills_di.errors import ModelError
from skills_di.integrations.web import ChatApp
from skills_di.testing import ScriptedModel, call

org, user = Implicit[str]("org", identity=True), Implicit[str]("user", identity=True)
CLERK = [org.bind("north"), user.bind("ann")]
MANAGER = [org.bind("north"), user.bind("max")]
NOTE = {"type": "file", "mediaType": "text/plain", "filename": "note.txt", "url": "data:text/plain;base64,aGVsbG8="}


@tool_method(review=True)
def refund(amount: int, who: str = IgnoreDepends(user)) -> str:
    """Refund an order."""
    return f"refunded {amount} for {who}"


@tool_method(approval=True)
def pay(amount: int) -> str:
    """Pay an invoice."""
    return f"paid {amount}"


@asynccontextmanager
async def desk(url, model, **options):
    """An agent that can ask `billing`, or hand a session to it. Both use the one model."""
    async with SkillsAgent(model=model, tools=[pay], name="billing", prompt="You are billing.") as billing:
        tools = [refund, billing.as_tool(description="Ask about invoices.", pause=True), billing.as_handoff()]
        reviewers = Reviewers(within=[org], when=lambda: True)
        async with SkillsAgent(
            model=model, tools=tools, name="desk", reviewers=reviewers, store=url, **options
        ) as agent:
            yield agent


@asynccontextmanager
async def browser(agent):
    transport = httpx2.ASGITransport(ChatApp(agent, identify=lambda request: CLERK))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
        yield client


def said(message_id, text, *files):
    return {"id": message_id, "role": "user", "parts": [{"type": "text", "text": text}, *files]}


async def chat_with_a_file(url):
    async with desk(url, ScriptedModel("It says hello.")) as agent, browser(agent) as client:
        (await client.post("/", json={"id": "1", "messages": [said("m1", "Read this.", NOTE)]})).raise_for_status()


async def rewind_a_turn(url):
    async with desk(url, ScriptedModel("One.", "Two.")) as agent:
        session = agent.session("rewound", scopes=CLERK)
        await session.answer("First.")
        await session.answer("Second.")
        await session.rewind()


async def outgrow_the_window(url):
    model, writer = ScriptedModel(*["Noted."] * 6), ScriptedModel(*["The user is Ann."] * 6)
    async with desk(url, model, summarize=writer, limits=Limits(history_messages=4)) as agent:
        for number in range(6):
            await agent.session("long", scopes=CLERK).answer(f"Fact {number}.")


async def fail_a_turn(url):
    async with desk(url, ScriptedModel(ModelError("The server is overloaded.", status=529))) as agent:
        with suppress(ModelError):
            await agent.session("failed", scopes=CLERK).answer("Hello?")


async def hand_off(url):
    async with desk(url, ScriptedModel(call("transfer_to_billing"), "Billing here.")) as agent:
        await agent.session("handed", scopes=CLERK).answer("It is about my bill.")


async def pause_inside_a_specialist(url):
    async with desk(url, ScriptedModel(call("billing", question="Pay invoice 7."), call("pay", amount=5))) as agent:
        with suppress(ApprovalRequired):
            await agent.session("nested", scopes=CLERK).answer("Pay my invoice.")


async def review_three_refunds(url):
    """The first has run, the second is approved and has not, and the third waits."""
    refunds = [call("refund", amount=amount) for amount in (100, 200, 300)]
    async with desk(url, ScriptedModel(refunds, "They are with a manager.", "One went through.")) as agent:
        session = agent.session("reviewed", scopes=CLERK)
        await session.answer("Refund all three.")
        ids = {item.arguments["amount"]: item.id for item in await agent.reviews(scopes=MANAGER)}
        await agent.decide(ids[100], True, "Fine.", scopes=MANAGER)
        await session.resume()
        await agent.decide(ids[200], True, "Also fine.", scopes=MANAGER)


async def fill_rows(url):
    await chat_with_a_file(url)
    await rewind_a_turn(url)
    await outgrow_the_window(url)
    await fail_a_turn(url)
    await hand_off(url)
    await pause_inside_a_specialist(url)
    await review_three_refunds(url)
