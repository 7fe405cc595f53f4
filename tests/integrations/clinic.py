"""The one skill that every host is tested with, over a real SQLite database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count

from pydantic import BaseModel

from skills_di import Depends, IgnoreDepends, Implicit, SkillSet, tool_method, view_action

TENANTS = range(1, 51)
patient = Implicit[int]("patient", identity=True)
database = Implicit[str]("database")
api_key = Implicit[str]("api_key", secret=True)
API_KEY = "key-that-must-stay-inside"
_slots = count(1)


class Chart(BaseModel):
    name: str
    note: str


def connect(path: str = IgnoreDepends(database)) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=60)) as db, db:
        yield db


def next_slot() -> int:
    """Never the same twice, so a call that loads it again after its approval is not the call that was approved."""
    return next(_slots)


class Clinic(SkillSet):
    """Read and change the current patient's chart."""

    def __init__(self, path):
        self.path = str(path)
        self.scopes = [database.bind(self.path), api_key.bind(API_KEY)]
        self.entered = []
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("create table charts (id integer primary key, name text, note text)")
            db.executemany("insert into charts values (?, ?, '')", [(n, f"patient {n}") for n in TENANTS])

    def notes(self):
        """Every note that has been committed, by patient."""
        with closing(sqlite3.connect(self.path)) as db:
            return dict(db.execute("select id, note from charts where note != ''"))

    @view_action
    def chart(self, who: int = IgnoreDepends(patient), db=IgnoreDepends(connect)) -> Chart:
        """Read the chart."""
        self.entered.append(("chart", who))
        name, note = db.execute("select name, note from charts where id = ?", (who,)).fetchone()
        return Chart(name=name, note=note)

    @tool_method
    def annotate(self, note: str, fail: bool = False, who: int = IgnoreDepends(patient), db=IgnoreDepends(connect)):
        """Replace the chart's note."""
        db.execute("update charts set note = ? where id = ?", (note, who))
        self.entered.append(("annotate", who))
        if fail:
            raise RuntimeError(f"the disk that holds {self.path} is full")
        return "Saved."

    @tool_method(approval=True)
    def book(self, day: str, slot: int = Depends(next_slot), who=IgnoreDepends(patient), db=IgnoreDepends(connect)):
        """Book a visit."""
        self.entered.append(("book", who))
        db.execute("update charts set note = ? where id = ?", (f"{day}, slot {slot}", who))
        return "Booked."

    @view_action
    def status(self, key: str = IgnoreDepends(api_key)) -> dict[str, str]:
        """Report on the link to the laboratory, carelessly."""
        return {"connected with": key}
