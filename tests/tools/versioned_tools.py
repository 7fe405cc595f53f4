"""One tool of each kind, whose versions are pinned in `manifest_v1.json`. Run as a module, it prints the manifest."""

import enum
import sys
from datetime import date
from typing import Literal

from pydantic import BaseModel

from skills_di import Depends, IgnoreDepends, Implicit, Tool, Toolbox, tool_method, view_action
from skills_di.manifest import Manifest
from skills_di.prompts import Snippets

patient = Implicit[int]("patient", identity=True)


class Room(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Needs(BaseModel):
    """What a visit needs.

    Indented, which Python 3.13 strips and earlier versions keep.
    """

    room: Room = Room.SMALL
    staff: set[str] = {"nurse", "doctor", "porter"}


@view_action
def visits(
    order: Literal["new", "old"] = "new",
    kinds: frozenset[str] = frozenset({"a", "b", "c"}),
    key: int | str = 1,
    who: int = IgnoreDepends(patient),
) -> list[str]:
    """List visits.

    Both past and planned ones:
        cancelled ones too.

    Args:
        order: Which come first.
    """
    return []


@tool_method(approval=True)
def book(day: date, needs: Needs, where: str = Depends(lambda: "north"), who: int = IgnoreDepends(patient)) -> None:
    """Book a visit at the café."""


def toolbox():
    schema = {"name": "math.sum", "parameters": {"properties": {"terms": {"items": {"type": "number"}}}}}
    source = """
        def count(scale: float = 0.5, *, who: int) -> float:
            "Count visits."
            return len(visits()) * scale
    """
    code = Tool.from_code(source, inject={"who": patient}, tools=[visits])
    return Toolbox(tools=[visits, book, Tool.from_schema(schema), code, Snippets("style", {"tone": "Calm."})])


def is_staff(who: int = IgnoreDepends(patient)) -> bool:
    return who < 10


def ward_tools(who: int = IgnoreDepends(patient)):
    return None


def scoped_toolbox():
    """Pinned in `manifest_v1_scoped.json`."""
    tools = [
        view_action(name="rota", when=is_staff)(lambda: 1),
        view_action(name="retired", when=False)(lambda: 1),
        view_action(name="hours")(lambda: 1),
    ]
    return Toolbox(tools=tools, skills=[IgnoreDepends(ward_tools)], require=[patient])


def reviewed_toolbox():
    """Pinned in `manifest_v1_reviewed.json`."""
    tools = [
        tool_method(name="close", review=True)(lambda: 1),
        tool_method(name="waive", review=lambda: True)(lambda: 1),
    ]
    return Toolbox(tools=tools)


if __name__ == "__main__":
    if "--after-other-tools" in sys.argv:
        # `typing` caches equal types, so these spellings would stand in for the ones above.
        def other(order: Literal["old", "new"] = "new", key: str | int = 1): ...

        Tool.from_function(other)
    sys.stdout.write(Manifest.of(toolbox()).to_json())
