"""Notes that outlive a conversation."""

from skillsets._memory.loaders import note_store, sql_notes
from skillsets._memory.notes import Note, NoteStore
from skillsets._memory.skill import Memory

__all__ = ["Memory", "Note", "NoteStore", "note_store", "sql_notes"]
