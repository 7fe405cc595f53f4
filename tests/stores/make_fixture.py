"""Keep a dump of the current format on each database: `python -m tests.stores.make_fixture`.

A real agent writes the session, with a scripted model. A released dump is never made again, so this leaves
those that exist. Changing `Clinic` changes its tools' versions, which the dumps hold.
"""

import asyncio
import subprocess
import tempfile
from contextlib import suppress
from datetime import date
from pathlib import Path

from skills_di import (
    ApprovalRequired,
    DataTables,
    Depends,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    SkillSet,
    data_tables,
    tool_method,
    view_action,
)
from skills_di.stores import open_store
from skills_di.stores.adapting import backend_of
from skills_di.stores.backend import Checkpoint
from skills_di.stores.sql.tables import REVISIONS, VERSION
from skills_di.testing import ScriptedModel, call
from tests.stores.kept_desk import fill_rows
from tests.stores.kept_details import fill_details
from tests.stores.kinds import Plain
from tests.stores.samples import ANN, BOB, LONG, connect, review, said
from tests.support.postgres import new_database, programs

FORMATS = Path(__file__).parent / "formats"
NAMES = ["1", *(f"{VERSION}.{number}" for number in range(1, len(REVISIONS) + 1))]
"""Each format that was ever written, as its version and revision."""
GROUP = '{"org":"acme"}'
GREETING = "Grüße 😀, NUL \0, half \ud83d. Use the south clinic."

patient = Implicit[int]("patient", identity=True)
clinic = Implicit[str]("clinic", default="north")


class Clinic(SkillSet):
    """Book visits."""

    @tool_method
    def choose(self, name: str) -> str:
        """Choose a clinic."""
        clinic.set(name)
        return "chosen"

    @view_action
    def chosen(self, where: str = IgnoreDepends(clinic)) -> str:
        """Name the chosen clinic."""
        return where

    @tool_method(approval=True)
    def book(
        self,
        day: date,
        where: str = Depends(clinic),
        who: int = IgnoreDepends(patient),
        tables: DataTables = IgnoreDepends(data_tables),
    ) -> str:
        """Book a visit."""
        tables.publish("visits", [{"day": day, "where": where}])
        return f"visit {len(tables['visits'])} of patient {who}: {day}, {where}"


async def fill(url):
    model = ScriptedModel(call("choose", name="south"), "South it is.", call("book", day="2027-03-01"))
    async with SkillsAgent(model=model, skills=[Clinic], store=url, log=True) as agent:
        session = agent.session("kept", scopes=[patient.bind(42)])
        await session.attach("visits", [{"day": "2026-05-04", "where": "north"}])
        await session.configure(temperature=0.25)
        await session.answer(GREETING)
        with suppress(ApprovalRequired):
            await session.answer("Book 1 March.")
    await add_extras(open_store(url).backend)


async def add_extras(backend):
    """A session with all that revision 1 added."""
    lease, _ = await backend.acquire("extras", ANN, LONG, None, 0)
    await backend.put_files(lease, {"logo": bytes(range(256))})
    for name in ("waiting", "approved"):
        await backend.add_review(lease, review(name, "extras"), GROUP, None)
    await backend.decide("approved", GROUP, BOB, True, "Fine.")
    await backend.append(lease, said("a", "b", "c"), checkpoint=Checkpoint(2, {"seen": 2}), release=True)
    await backend.close()


def fill_companions(url):
    """What a store that has only the twelve methods is given."""
    return add_extras(backend_of(Plain(open_store(url))))


async def fill_companion_endings(url):
    """A review that was withdrawn, one that expires, and a request to stop."""
    backend = backend_of(Plain(open_store(url)))
    lease, _ = await backend.acquire("endings", ANN, LONG, None, 0)
    await backend.append(lease, said("a"))
    await backend.add_review(lease, review("withdrawn", "endings"), GROUP, None)
    await backend.add_review(lease, review("expired", "endings"), GROUP, 0.001)
    await backend.withdraw_reviews(lease, ["withdrawn"])
    await backend.ask_to_stop("endings", ANN)
    await backend.close()


def dump_sqlite(fill=fill):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(fill(url := f"sqlite:///{folder}/store.db"))
        with connect(url) as connection:
            return list(connection.iterdump())


def dump_postgres():
    with new_database() as url:
        asyncio.run(fill(url))
        command = [programs() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.check_output(command, encoding="utf-8")
    # Settings and psql commands would tie the dump to one release of PostgreSQL.
    preamble = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return [line for line in dump.split("\n") if line and not line.startswith(preamble)]


if __name__ == "__main__":
    dumps = {
        f"{NAMES[-1]}.sqlite.sql": dump_sqlite,
        f"{NAMES[-1]}.postgresql.sql": dump_postgres,
        "companions-1.sqlite.sql": lambda: dump_sqlite(fill_companions),
        "rows-1.sqlite.sql": lambda: dump_sqlite(fill_rows),
        "details-1.sqlite.sql": lambda: dump_sqlite(fill_details),
        "companion-endings-1.sqlite.sql": lambda: dump_sqlite(fill_companion_endings),
    }
    for name, dump in dumps.items():
        if not (FORMATS / name).exists():
            lines = ["-- Made by tests/stores/make_fixture.py, with a scripted model.", *dump(), ""]
            (FORMATS / name).write_text("\n".join(lines), encoding="utf-8")
