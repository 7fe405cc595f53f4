"""Notes in SQLite or PostgreSQL."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from typing import Any

import sqlalchemy as sa

from skills_di.authoring import query_slot
from skills_di.errors import StoreError
from skillsets._memory.notes import Note
from skillsets._sql.engines import Options, options_of
from skillsets._sql.hiding import describe, raise_alone
from skillsets._sql.transactions import Overdue, Transaction, transaction

FORMAT = 1
_SECONDS = 30
_slot = contextmanager(query_slot)

_tables = sa.MetaData()
_format = sa.Table("skills_di_notes_format", _tables, sa.Column("version", sa.Integer, nullable=False))
_notes = sa.Table(
    "skills_di_notes",
    _tables,
    sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    # UTF-8 bytes, since a text column holds neither NUL nor a lone surrogate.
    sa.Column("text", sa.LargeBinary, nullable=False),
    sa.Column("saved_at", sa.DateTime, nullable=False),
    sa.UniqueConstraint("owner", "id"),
)


class SQLNotes:
    """A `NoteStore` that any number of processes may share."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._seconds = (options_of(engine) or Options()).timeout or _SECONDS
        with self._transaction(write=False) as current:
            version = _version(current)
        if version is None:
            with self._transaction(write=True) as current:
                version = _create_tables(current)
        if version != FORMAT:
            raise StoreError(
                f"the notes are in format {version}, and this skills-di reads format {FORMAT}. "
                "Upgrade skills-di. Nothing was changed."
            )

    def add(self, owner: str, note: Note, limit: int) -> bool:
        with self._transaction(write=True) as current:
            _exclude_other_writers(current, owner)
            ids = [row.id for row in _rows_of(current, owner, _notes.c.id)]
            if note.id in ids or len(ids) >= limit:
                return note.id in ids
            text, saved_at = note.text.encode(errors="surrogatepass"), note.saved_at.astimezone(UTC)
            row = {"owner": owner, "id": note.id, "text": text, "saved_at": saved_at.replace(tzinfo=None)}
            current.execute(sa.insert(_notes), row)
            return True

    def notes(self, owner: str) -> list[Note]:
        with self._transaction(write=False) as current:
            rows = _rows_of(current, owner, _notes.c.id, _notes.c.text, _notes.c.saved_at)
            return [Note(r.id, r.text.decode(errors="surrogatepass"), r.saved_at.replace(tzinfo=UTC)) for r in rows]

    def remove(self, owner: str, note_id: str) -> bool:
        with self._transaction(write=True) as current:
            return (
                current.execute(sa.delete(_notes).where(_notes.c.owner == owner, _notes.c.id == note_id)).rowcount > 0
            )

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        try:
            with (
                _slot() as on_stop,
                transaction(self._engine, write=write, seconds=self._seconds, on_stop=on_stop) as current,
            ):
                yield current
        except (sa.exc.SQLAlchemyError, Overdue) as error:
            reason = "it took too long" if isinstance(error, Overdue | sa.exc.TimeoutError) else describe(error)
            problem = f"the notes' database cannot be {'written' if write else 'read'}: {reason}."
            advice = "Check the URL given to sql_notes, and that the database is there and not locked."
            raise_alone(StoreError(f"{problem} {advice}"))


def _rows_of(current: Transaction, owner: str, *columns: sa.Column[Any]) -> Sequence[Any]:
    """The owner's notes, newest first. Each is checked, since a shared connection can deliver another's."""
    query = sa.select(_notes.c.owner, *columns).where(_notes.c.owner == owner).order_by(_notes.c.position.desc())
    rows = current.execute(query).all()
    if any(row.owner != owner for row in rows):
        raise StoreError(
            "the notes' database answered with rows that were not asked for, and they were discarded. "
            "Check that no proxy or other process shares its connections."
        )
    return rows


def _version(current: Transaction) -> int | None:
    if not sa.inspect(current.connection).has_table(_format.name):
        return None
    return current.execute(sa.select(_format.c.version)).scalar()


def _create_tables(current: Transaction) -> int:
    _exclude_other_writers(current, _format.name)
    if (version := _version(current)) is not None:
        return version
    # Asked first, since even IF NOT EXISTS needs the right to create schemas.
    if current.schema and not sa.inspect(current.connection).has_schema(current.schema):
        current.execute(sa.schema.CreateSchema(sa.quoted_name(current.schema, True), if_not_exists=True))
    _tables.create_all(current.connection)
    current.execute(sa.insert(_format), {"version": FORMAT})
    return FORMAT


def _exclude_other_writers(current: Transaction, subject: str) -> None:
    if not current.on_sqlite:  # SQLite has one writer at a time.
        key = sa.literal(zlib.crc32(subject.encode()), sa.BigInteger)
        current.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
