"""Sessions for the kept dump `details-1`: the events that `rows-1` lacks, and what skills keep.

The models are scripted. Changing a tool here changes its version, which the dump holds.
"""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path

from skills_di import (
    ApprovalRequired,
    File,
    IgnoreDepends,
    Implicit,
    Limits,
    Reviewers,
    SkillsAgent,
    Toolbox,
    current_call,
    tool_method,
    view_action,
)
from skills_di.agent.state import rows
from skills_di.errors import ModelError
from skills_di.messages import ModelReply, Usage
from skills_di.testing import ScriptedModel, call
from tests.stores.kept_desk import CLERK, MANAGER, org, pay, refund

badge = Implicit[str]("badge", identity=True, secret=True)
route = Implicit[object]("route", default="none")
stalled = asyncio.Event()
SPENT = Usage(1, 100, 20, cached_tokens=60, reasoning_tokens=5, cache_write_tokens=10)
NOTES_API = {
    "openapi": "3.1.0",
    "paths": {
        "/{org}/notes/{id}": {
            "delete": {
                "operationId": "notes.delete",
                "parameters": [{"name": "id", "in": "path", "schema": {"type": "integer"}}],
            }
        }
    },
}


@tool_method
def plan(stops: list[str]) -> File:
    """Plan a route. That of several stops does not survive as JSON."""
    route.set(stops[0] if len(stops) == 1 else tuple(stops))
    return File(" ".join(stops).encode(), "text/plain", "route.txt")


@view_action
def planned(stops: object = IgnoreDepends(route)) -> str:
    """Name the route."""
    return str(stops)


@tool_method(idempotent=True)
def transfer(amount: int, running=IgnoreDepends(current_call)) -> str:
    """Give the key that a bank would be sent."""
    return running.idempotency_key


@tool_method(approval=True, idempotent=True)
async def settle_up() -> str:
    """Make a transfer."""
    async with Toolbox(tools=[transfer]) as bank:
        return (await bank.call("transfer", {"amount": 5})).content


@tool_method(review=True)
async def stall() -> str:
    """Never end."""
    stalled.set()
    await asyncio.Event().wait()


def office(url, model, **options):
    tools, reviewers = [plan, planned, settle_up, stall, pay, refund], Reviewers(within=[org], when=lambda: True)
    return SkillsAgent(model=model, tools=tools, reviewers=reviewers, store=url, **options)


def workshop(url, model, folder, api_url="http://127.0.0.1:9", **options):
    from skillsets import OpenAPI, SkillFolders, Tables, ToolSearch

    (Path(folder) / "SKILL.md").write_text("---\nname: letters\ndescription: Write letters.\n---\nBegin with Dear.")
    api = OpenAPI(NOTES_API, base_url=api_url, pin={"org": org}, approval=True)
    skills = [Tables, SkillFolders(folder), ToolSearch(skills=[api])]
    return SkillsAgent(model=model, skills=skills, store=url, **options)


async def plan_two_routes(url):
    """Its owner is a secret. Its last turn is typed, and was resumed after a failure."""
    steps = [call("plan", stops=["Oslo"]), call("plan", stops=["Oslo", "Bergen"]), call("plan"), "Planned."]
    model = ScriptedModel(*steps, ModelError("Overloaded.", status=529), ModelReply(text='{"Oslo": 1}', usage=SPENT))
    async with office(url, model) as agent:
        session = agent.session("planned", scopes=[*CLERK, badge.bind("a-badge-that-is-secret")])
        await session.answer("Plan.")
        with suppress(ModelError):
            await session.answer("Number the stops.", output=dict[str, int])
        await session.resume()


async def approve_without_resuming(url):
    async with office(url, ScriptedModel(call("settle_up"))) as agent:
        session = agent.session("approved", scopes=CLERK)
        try:
            await session.answer("Settle up.")
        except ApprovalRequired as pause:
            await session.approve(pause.pending[0].id)
        # Only a turn on Temporal has this row.
        lease = agent.store.acquire("approved", '{"org":"north","user":"ann"}', 10)
        agent.store.append(lease, [rows.request("request-1")])
        agent.store.release(lease)


async def let_a_question_expire(url):
    async with office(url, ScriptedModel(call("pay", amount=5)), limits=Limits(approval_seconds=1)) as agent:
        with suppress(ApprovalRequired):
            await agent.session("expired", scopes=CLERK).answer("Pay.")


async def rewind_the_outcomes_of_reviews(url):
    model = ScriptedModel([call("refund", amount=amount) for amount in (1, 2)], "Sent.", "Told.")
    async with office(url, model) as agent:
        session = agent.session("retold", scopes=CLERK)
        await session.answer("Refund both.")
        for item in await agent.reviews(scopes=MANAGER):
            await agent.decide(item.id, item.arguments["amount"] == 1, "Only one.", scopes=MANAGER)
        await session.resume()
        await session.rewind()


async def cancel_before_an_approved_call(url):
    async with office(url, ScriptedModel([call("stall"), call("refund", amount=3)], "Sent.")) as agent:
        session = agent.session("postponed", scopes=CLERK)
        await session.answer("Do both.")
        for item in await agent.reviews(scopes=MANAGER):
            await agent.decide(item.id, True, scopes=MANAGER)
        await session.start()
        await stalled.wait()
        await session.cancel()


async def use_the_skills(url):
    model = ScriptedModel(
        call("describe_table", table="visits", options={"day_first": True}),
        call("load_skill", name="letters"),
        call("find_tools", query="delete a note"),
        lambda request: call(request.tools[-1].name, id=7),
    )
    with tempfile.TemporaryDirectory() as folder, suppress(ApprovalRequired):
        async with workshop(url, model, folder) as agent:
            visits = File(b"who,day\nAnn,01/02/2024\n", "text/csv", "visits.csv")
            await agent.session("skilled", scopes=CLERK).answer(["Tidy up.", visits])


async def fill_details(url):
    await plan_two_routes(url)
    await approve_without_resuming(url)
    await let_a_question_expire(url)
    await rewind_the_outcomes_of_reviews(url)
    await cancel_before_an_approved_call(url)
    await use_the_skills(url)
