"""The loaders behind `Memory`."""

from collections.abc import Callable, Iterator

from skills_di import lifetime
from skillsets._extras import needs_extra
from skillsets._memory.notes import NoteStore, ProcessNotes
from skillsets._plain_arguments import require_values


@lifetime("agent")
def note_store() -> NoteStore:
    """Load the `NoteStore` for `Memory`. The default keeps notes in memory until the agent closes."""
    return ProcessNotes()


def sql_notes(url: str) -> Callable[[], Iterator[NoteStore]]:
    """Return a replacement for `note_store` that keeps notes at `sqlite:///path` or `postgresql://...`.

    The URL and the extra are checked now. The database is opened, and its tables are created, on first use.
    """
    require_values(url=url)
    with needs_extra("Memory in SQL", "postgres" if str(url).startswith("postgres") else "sqlite"):
        from skillsets._memory.sql import SQLNotes
        from skillsets._sql.engines import engine_factory
        from skillsets._sql.forks import dispose
    make_engine = engine_factory(url, create=True)

    @lifetime("agent")
    def notes_in_sql() -> Iterator[NoteStore]:
        engine = make_engine()
        try:
            yield SQLNotes(engine)
        finally:
            dispose(engine)

    return notes_in_sql
