"""The `Memory` skill."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from skills_di import IgnoreDepends, SkillSet, tool_method, view_action
from skills_di.authoring import query_slot
from skills_di.errors import DeclarationError, ToolError
from skillsets._keywords import KeywordIndex
from skillsets._memory.loaders import note_store
from skillsets._memory.notes import Note, NoteStore
from skillsets._owners import current_owner
from skillsets._plain_arguments import require_values

_NOTE_CHARS = 2000
_ID_CHARS = 12
_Limit = Annotated[int, Field(ge=1, le=40)]


def _notes_in_turn(store: NoteStore = IgnoreDepends(note_store), _: object = IgnoreDepends(query_slot)) -> NoteStore:
    return store


class Memory(SkillSet):
    """Keep notes that outlast this conversation. Save what will be worth knowing later, one fact to a note.

    Search your notes before you ask for something that you may have been told. Forget a note once it is wrong.
    """

    def __init__(self, *, max_notes: int = 1000) -> None:
        """Make the skill. The loader `note_store` says where the notes are kept.

        Args:
            max_notes: How many notes each identity may keep. A further save is refused: no note is dropped to make
                room.
        """
        require_values(max_notes=max_notes)
        if not isinstance(max_notes, int) or max_notes < 1:
            raise DeclarationError("Memory: max_notes must be a whole number, 1 or more.")
        self._max_notes = max_notes

    @tool_method(idempotent=True)
    def save_note(
        self, text: str, owner: str = IgnoreDepends(current_owner), store: NoteStore = IgnoreDepends(_notes_in_turn)
    ) -> dict[str, str]:
        """Save a note for later conversations.

        Args:
            text: Up to 2,000 characters that make sense on their own.
        """
        _check_length("A note", text)
        # The id follows from the text, so a retry saves nothing twice, and it tells nothing of other owners' notes.
        note_id = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_ID_CHARS]
        if not store.add(owner, Note(note_id, text, datetime.now(UTC).replace(microsecond=0)), self._max_notes):
            raise ToolError(f"The memory is full, at {self._max_notes:,} notes. Forget one, then save this again.")
        return {"id": note_id}

    @view_action
    def search_notes(
        self,
        query: str,
        limit: _Limit = 5,
        owner: str = IgnoreDepends(current_owner),
        store: NoteStore = IgnoreDepends(_notes_in_turn),
    ) -> list[Note]:
        """Find notes by their words, the best match first.

        Args:
            query: A few keywords. Spelling counts; case and accents do not.
        """
        _check_length("A query", query)
        notes = store.notes(owner)
        return [notes[position] for position, _ in KeywordIndex(note.text for note in notes).rank(query)[:limit]]

    @view_action
    def list_notes(
        self,
        limit: _Limit = 20,
        offset: Annotated[int, Field(ge=0)] = 0,
        owner: str = IgnoreDepends(current_owner),
        store: NoteStore = IgnoreDepends(_notes_in_turn),
    ) -> dict[str, Any]:
        """List notes, newest first, and count them all."""
        notes = store.notes(owner)
        return {"total": len(notes), "notes": notes[offset : offset + limit]}

    @tool_method
    def forget_note(
        self,
        id: Annotated[str, Field(pattern=f"^[0-9a-f]{{{_ID_CHARS}}}$")],
        owner: str = IgnoreDepends(current_owner),
        store: NoteStore = IgnoreDepends(_notes_in_turn),
    ) -> str:
        """Delete a note for good."""
        if not store.remove(owner, id):
            raise ToolError("There is no note with that id. Search or list the notes to find it.")
        return "Forgotten."


def _check_length(what: str, text: str) -> None:
    # Not a Field constraint, under which pydantic refuses text that has a lone surrogate.
    if not text.strip():
        raise ToolError(f"{what} cannot be blank.")
    if len(text) > _NOTE_CHARS:
        raise ToolError(f"{what} can have {_NOTE_CHARS:,} characters, and this has {len(text):,}. Shorten it.")
