"""A note, what a store of notes must do, and the store that lives in the process."""

import threading
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Note:
    id: str
    text: str
    saved_at: datetime


class NoteStore(Protocol):
    """The protocol for where `Memory` keeps notes. An `owner` stands for one identity.

    Many threads call the methods at once.
    """

    def add(self, owner: str, note: Note, limit: int) -> bool:
        """Store the note, unless the owner already has a note with its id.

        Return False, and store nothing, if the note is new and the owner already has `limit` notes.
        """

    def notes(self, owner: str) -> list[Note]:
        """Return all the owner's notes, newest first."""

    def remove(self, owner: str, note_id: str) -> bool:
        """Delete a note. Return False if the owner has no such note."""


class ProcessNotes:
    def __init__(self) -> None:
        self._owners: dict[str, dict[str, Note]] = {}
        self._lock = threading.Lock()

    def add(self, owner: str, note: Note, limit: int) -> bool:
        with self._lock:
            notes = self._owners.setdefault(owner, {})
            if len(notes) < limit:
                notes.setdefault(note.id, note)
            return note.id in notes

    def notes(self, owner: str) -> list[Note]:
        with self._lock:
            return list(reversed(self._owners.get(owner, {}).values()))

    def remove(self, owner: str, note_id: str) -> bool:
        with self._lock:
            return self._owners.get(owner, {}).pop(note_id, None) is not None
