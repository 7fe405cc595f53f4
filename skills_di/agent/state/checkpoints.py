"""A journal as JSON, without its messages and its tables' rows, so that a reader can start there.

A checkpoint is only a cache of what the rows say. Raise `VERSION` when the journal learns anything new from them: a
reader ignores a checkpoint of another version, and reads the rows instead.
"""

from collections.abc import Callable

from skills_di.agent.state.journal import UNSET, Journal, OpenReview, Summary
from skills_di.stores.backend import Checkpoint
from skills_di.tools.results import Table

VERSION = 1
_AS_THEY_ARE = (
    "config",
    "listing",
    "turns",
    "turn_start",
    "tokens_before_turn",
    "steps",
    "typed",
    "has_written",
    "failure",
)
"""The journal replaces these, and never changes them in place."""


def checkpoint_of(journal: Journal) -> Checkpoint:
    """For a journal with no open calls."""
    transcript = journal.transcript
    state = {name: getattr(journal, name) for name in _AS_THEY_ARE} | {
        "version": VERSION,
        "messages": len(transcript),
        "chars": transcript.chars,
        "files": list(transcript.files),
        "dropped": list(transcript.dropped),
        "tables": {name: len(table) for name, table in journal.tables.items()},
        "set": {name: value for name, value in journal.implicits.items() if value is not UNSET},
        "unset": [name for name, value in journal.implicits.items() if value is UNSET],
        "requests": dict(journal.requests),
        "reviews": list(map(list, journal.reviews.values())),
        "handoffs": list(journal.handoffs),
        "summary": journal.summary and list(journal.summary),
        "usage": dict(journal.spent),
    }
    return Checkpoint(journal.position, state)


def restore(checkpoint: Checkpoint, journal: Journal, stored_table: Callable[[str, int], Table]) -> None:
    """Bring a new journal to the checkpoint. `stored_table` is given each table's name and number of rows."""
    state, transcript = checkpoint.state, journal.transcript
    if state["version"] != VERSION:
        raise ValueError("the checkpoint is of another version")
    for name in _AS_THEY_ARE:
        setattr(journal, name, state[name])
    journal.position = checkpoint.position
    transcript.begin_after(state["messages"], state["chars"], checkpoint.position)
    transcript.files = [(index, reference) for index, reference in state["files"]]
    transcript.dropped = [(start, end) for start, end in state["dropped"]]
    journal.tables.update((name, stored_table(name, count)) for name, count in state["tables"].items())
    journal.implicits = state["set"] | dict.fromkeys(state["unset"], UNSET)
    journal.requests = dict(state["requests"])
    journal.reviews = {fields[0]: OpenReview(*fields) for fields in state["reviews"]}
    journal.handoffs = [(index, tuple(route)) for index, route in state["handoffs"]]
    journal.summary = state["summary"] and Summary(*state["summary"])
    journal.add_usage(state["usage"])
