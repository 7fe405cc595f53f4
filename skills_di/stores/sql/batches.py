"""A batch: all the statements of one operation, which a database runs with no decision in between."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Step = tuple[str, Mapping[str, Any]]
"""A statement, and the values of its `:names`. A `{name}` is a table, or a phrase of the database's own."""


@dataclass(slots=True)
class Batch:
    writes: Sequence[Step] = ()
    """One transaction, which is committed before the reads begin."""
    reads: Sequence[Step] = ()
    """These see one snapshot."""
    repeatable: bool = True
    """It may be sent again when nobody knows whether it was committed."""
    patience: float = 0
    """For how many seconds to go on trying a server that drops or refuses connections."""
    urgent: bool = False
    """It goes to the front of the queue."""
    indexed: bool = True
    """An index gives each statement its rows in order, so the planner is told not to scan or sort."""
    checked: bool = True
    """It fails, and writes nothing, unless the database is in this release's format."""
    extra_seconds: float = 0
    """How much longer than `timeout` it may take."""
    undo: Callable[[], object] | None = None
    """Called on a thread, once the batch has ended, if its caller was cancelled while it ran."""
    repeated: bool = False
    """Set when it is sent again."""
