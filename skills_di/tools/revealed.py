"""What a conversation has revealed from its shelves."""

from collections.abc import Sequence
from typing import NamedTuple

from skills_di.injection.implicit import Implicit
from skills_di.tools.calling.frame import Active, Frame
from skills_di.tools.results import Effects

MOST_TOOLS = 128
"""How many tools the models' APIs accept in one request."""


class Revealed(NamedTuple):
    shelf: str
    name: str
    time: int
    """Greater for a name that was revealed later, or again."""


# As an implicit, it is committed with a call's result and restored in any process. Its name has its format's version.
_REVEALED = Implicit[list[Revealed]]("skills_di.revealed.1")


def revealed_in(frame: Frame, uncommitted: Sequence[Effects] = ()) -> list[Revealed]:
    """In the order in which each was first revealed.

    It is read from the conversation, since a nested agent's scope has its caller's value.
    """
    for implicits in (*(effects.implicits for effects in reversed(uncommitted)), frame.conversation.implicits):
        if (bound := implicits.get(_REVEALED)) is not None:
            return list(bound.target)
    return []


def reveal(call: Active, shelf: str, names: list[str]) -> None:
    """A name that is known keeps its place, so that prompt caches hold. Each shelf keeps its latest names."""
    entries = {(entry.shelf, entry.name): entry for entry in revealed_in(call.frame, call.effects)}
    names = list(dict.fromkeys(names))
    latest = max((entry.time for entry in entries.values()), default=0) + len(names)
    entries |= {(shelf, name): Revealed(shelf, name, latest - rank) for rank, name in enumerate(names)}
    times = sorted(entry.time for entry in entries.values() if entry.shelf == shelf)[-MOST_TOOLS:]
    if names:
        kept = [entry for entry in entries.values() if entry.shelf != shelf or entry.time >= times[0]]
        call.effects[-1].implicits[_REVEALED] = _REVEALED.bind(kept)
