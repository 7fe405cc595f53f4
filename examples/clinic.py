"""One agent serves several patients at once from a SQLite database, and none can reach another's rows.

It uses the model that OPENAI_API_KEY or OPENAI_BASE_URL configures, and otherwise a scripted one.
"""

import asyncio
import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path

from skills_di import Depends, IgnoreDepends, Implicit, SkillsAgent, SkillSet, lifetime, tool_method, view_action
from skills_di.testing import ScriptedModel, call

patient = Implicit[int]("patient", identity=True)
clinic = Implicit[str]("clinic", default="north")

PATIENTS = {1: "Ada", 2: "Ben", 3: "Cleo"}
VISITS = [
    (1, "2026-03-02", "north", "flu shot"),
    (2, "2026-05-19", "south", "knee"),
    (3, "2026-08-07", "north", "eyes"),
]


@lifetime("agent")
def database() -> Iterator[Path]:
    """Made-up records, which last as long as the agent."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clinic.db")
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("create table visits(patient, day, clinic, reason)")
            db.executemany("insert into visits values (?, ?, ?, ?)", VISITS)
        yield path


def connect(path: Path = IgnoreDepends(database)) -> Iterator[sqlite3.Connection]:
    """One transaction for each call: committed if the tool succeeds, and rolled back if not."""
    with closing(sqlite3.connect(path)) as db, db:
        db.row_factory = sqlite3.Row
        yield db


class Records(SkillSet):
    """Read and book visits for the current patient."""

    @view_action
    def visits(
        self, limit: int = 5, who: int = IgnoreDepends(patient), db: sqlite3.Connection = IgnoreDepends(connect)
    ) -> list[dict[str, str]]:
        """List recent visits."""
        query = "select day, clinic, reason from visits where patient = ? order by day desc limit ?"
        return [dict(row) for row in db.execute(query, (who, limit))]

    @tool_method
    def book(
        self,
        day: date,
        where: str = Depends(clinic),
        who: int = IgnoreDepends(patient),
        db: sqlite3.Connection = IgnoreDepends(connect),
    ) -> str:
        """Book a visit."""
        db.execute("insert into visits values (?, ?, ?, 'check-up')", (who, day.isoformat(), where))
        return f"Booked for {day} at the {where} clinic."


def scripted(request):
    """Stands in for a model: it makes one call, then repeats the result."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    return call("book", day="2027-01-15") if "Book" in last["content"] else call("visits", limit=1)


configured = os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")
model = None if configured else ScriptedModel(*[scripted] * 100)
agent = SkillsAgent(model=model, skills=[Records], personality="Be brief.")


async def main() -> None:
    print(
        "Model:",
        "the configured one" if configured else "scripted (set OPENAI_API_KEY or OPENAI_BASE_URL for a real one)",
    )

    print("\n1. What the model sees. There is no patient in it, and no database.")
    for name, tool in agent.toolbox.tools.items():
        print(f"   {name}: {json.dumps(tool.parameters)}")

    async with agent:
        print("\n2. Three patients ask one agent at once: When was my last visit?")
        sessions = [agent.session(scopes=[patient.bind(number)]) for number in PATIENTS]
        answers = await asyncio.gather(*(session.answer("When was my last visit?") for session in sessions))
        for name, answer in zip(PATIENTS.values(), answers, strict=True):
            print(f"   {name}: {answer}")

        print("\n3. A call in Ada's scope that names Ben: visits(who=2)")
        print("  ", (await agent.toolbox.scoped([patient.bind(1)]).call("visits", {"who": 2})).content)

        print("\n4. The same skill in a second agent, which overrides `clinic`: Book me in for 2027-01-15.")
        async with SkillsAgent(model=model, skills=[Records], scopes=[clinic.bind("south")]) as southern:
            for label, each in (("first", agent), ("second", southern)):
                answer = await each.session(scopes=[patient.bind(1)]).answer("Book me in for 2027-01-15.")
                print(f"   {label} agent: {answer}")


if __name__ == "__main__":
    asyncio.run(main())
