"""An application that stores one of everything: python -m tests.released.depot URL STEP [STEP ...]

It runs on each release's code and on today's, so it may use only what the oldest release has. It prints one JSON list,
of what each step found. The model is scripted.
"""

import asyncio
import json
import sys
from contextlib import suppress
from datetime import date
from typing import Any

from skills_di import (
    ApprovalRequired,
    DataTables,
    Depends,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    Tool,
    Toolbox,
    ToolError,
    data_tables,
    tool_method,
    view_action,
)
from skills_di.errors import ScopeMismatch
from skills_di.manifest import Manifest
from skills_di.messages import ModelReply, Usage
from skills_di.testing import ScriptedModel, call
from skillsets import Memory, note_store, sql_notes

ODD_TEXT = "NUL \0, lone \udc80, replacement \ufffd0041, Ærø 🚚, 'quotes\" \\ \r\n"
SESSION = "dépôt/1"
MANIFEST = "tools.json"

clerk = Implicit[int]("depot_clerk", identity=True)
dock = Implicit[str]("depot_dock", default="east")
closed_on = Implicit[date | None]("depot_closed_on", default=None)
route = Implicit[Any]("depot_route", default="unplanned")
OWNER, STRANGER = [clerk.bind(7)], [clerk.bind(8)]


@tool_method
def move(to: str, closing: date) -> str:
    """Move to another dock."""
    dock.set(to)
    closed_on.set(closing)
    return "moved"


@tool_method
def plan(stops: list[str]) -> str:
    """Plan a route. One stop is kept as text; more as a tuple, which JSON would turn into a list."""
    route.set(stops[0] if len(stops) == 1 else tuple(stops))
    return "planned"


@view_action
def settings(at=IgnoreDepends(dock), day=IgnoreDepends(closed_on), stops=IgnoreDepends(route)) -> list[str]:
    """Show what the other tools have set, with its types."""
    return [repr(value) for value in (at, day, stops)]


@view_action
def weigh() -> str:
    """Always fails."""
    raise ToolError("The scales are broken.")


@tool_method(approval=True)
def ship(
    crates: int,
    origin: str = Depends(dock),
    who: int = IgnoreDepends(clerk),
    tables: DataTables = IgnoreDepends(data_tables),
) -> str:
    """Ship crates."""
    tables.publish("shipments", [{"crates": crates, "note": origin}])
    return f"clerk {who} made shipment {tables.count('shipments')}: {crates} from {origin}"


sign = Tool.from_schema({"name": "sign", "description": "Ask the driver to sign."})


def depot(url, model):
    tools, scopes = [move, plan, settings, weigh, ship, sign], {note_store: sql_notes(url)}
    return SkillsAgent(model=model, tools=tools, skills=[Memory], scopes=scopes, store=url, log=True)


def repeat_result(request):
    return request.messages[-1]["content"]


def fields(value, names):
    return {name: getattr(value, name) for name in names.split()}


async def begin(url):
    """Leave a turn paused with one call approved, one undecided, and one that waits for its result."""
    model = ScriptedModel(
        call("move", to="west", closing="2027-05-01"),
        call("plan", stops=["Oslo"]),
        call("save_note", text="Ærø needs a ferry 🚚."),
        call("weigh"),
        ModelReply(text=ODD_TEXT, usage=Usage(requests=1, input_tokens=11, output_tokens=3)),
        [call("ship", crates=2), call("ship", crates=3), call("sign")],
    )
    async with depot(url, model) as agent:
        Manifest.of(agent.toolbox).write(MANIFEST)
        session = agent.session(SESSION, scopes=OWNER)
        await session.attach("shipments", [{"crates": 1, "note": ODD_TEXT}])
        await session.configure(temperature=0.25, max_tokens=64)
        await session.answer(ODD_TEXT)
        with suppress(ApprovalRequired):
            await session.answer("Ship them.")
        await session.approve((await session.pending())[0].id)
    model.assert_done()


async def finish(url):
    """Go on from `begin`."""
    model = ScriptedModel(call("settings"), repeat_result)
    async with depot(url, model) as agent:
        session = agent.session(SESSION, scopes=OWNER)
        shipment, signature = await session.pending()
        await session.approve(shipment.id)
        await session.supply(signature.id, "signed")
        answer = await session.resume()
    sent = model.requests[0]
    return {
        "results": [message["content"] for message in sent.messages[-3:]],
        "first message": sent.messages[0]["content"],
        "config": dict(sent.config),
        "settings": json.loads(answer),
    }


async def replan(url):
    """Set an implicit to a value that is stored, and in the next turn to one that cannot be."""
    steps = call("plan", stops=["Oslo"]), "Planned.", call("plan", stops=["Oslo", "Bergen"]), call("settings")
    async with depot(url, ScriptedModel(*steps, repeat_result)) as agent:
        session = agent.session(SESSION, scopes=OWNER)
        await session.answer("Go to Oslo.")
        return json.loads(await session.answer("And on to Bergen."))


async def ask(url):
    """Take one more turn, which shows the settings."""
    async with depot(url, ScriptedModel(call("settings"), repeat_result)) as agent:
        return json.loads(await agent.session(SESSION, scopes=OWNER).answer("Where are we?"))


async def read(url):
    """Everything that the public API shows of what is stored."""
    async with depot(url, ScriptedModel()) as agent:
        session, store = agent.session(SESSION, scopes=OWNER), agent.store
        subjects = "messages", "tool_calls", "tools", "config", "shipments"
        found = {subject: await session.read(subject) for subject in subjects}
        found["pending"] = [
            fields(pending, "id tool arguments version writes reason needs_result")
            for pending in await session.pending()
        ]
        found["usage"] = fields(session.usage, "requests input_tokens output_tokens")
        found["sessions"] = [
            fields(info, "id owner created updated rows") for info in await agent.sessions(scopes=OWNER)
        ]
        found["logs"] = [
            fields(entry, "time tool version call_id session_id arguments sources output error duration")
            for entry in store.logs(session_id=SESSION)
        ]
        found["versions"] = [fields(version, "tool version definition") for version in store.versions()]
        found["manifest changes"] = list(map(str, Manifest.read(MANIFEST).compare(Manifest.of(agent.toolbox))))
        found["refused to a stranger"] = False
        try:
            await agent.session(SESSION, scopes=STRANGER).read("messages")
        except ScopeMismatch:
            found["refused to a stranger"] = True

    # Listing notes is a tool call, which the agent above would add to the logs that are being compared.
    async with Toolbox(skills=[Memory], scopes={note_store: sql_notes(url)}) as toolbox:
        for key, scopes in {"notes": OWNER, "a stranger's notes": STRANGER}.items():
            notes = (await toolbox.scoped(scopes).call("list_notes")).value["notes"]
            found[key] = [fields(note, "id text saved_at") for note in notes]
    return found


async def main(url, *names):
    steps = {step.__name__: step for step in (begin, finish, replan, ask, read)}
    print(json.dumps([await steps[name](url) for name in names], default=str))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
