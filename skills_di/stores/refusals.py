"""What every store refuses, in the same words."""

from skills_di.errors import ScopeMismatch, SessionConflict, UsageError

MAX_ID_LENGTH = 256
"""At seven bytes for an escaped character, this still fits an entry of a PostgreSQL index."""


def check_id(session_id: object) -> None:
    if not isinstance(session_id, str):
        raise UsageError(f"a session id is text, not {type(session_id).__name__}. Pass str(id).")
    if not 0 < len(session_id) <= MAX_ID_LENGTH:
        raise UsageError(f"a session id has 1 to {MAX_ID_LENGTH} characters, and this one has {len(session_id):,}.")


def check_limit(limit: int) -> None:
    if limit < 0:
        raise UsageError(f"`limit` is the most log entries to return, so it cannot be {limit}.")


def not_yours(session_id: str) -> ScopeMismatch:
    return ScopeMismatch(
        f"session {session_id!r} belongs to another identity. Use it under the identity of its first turn, "
        "or use another session id."
    )


def in_use(session_id: str) -> SessionConflict:
    return SessionConflict(
        f"another turn holds session {session_id!r}. Try again when it ends; if its process has died, "
        "the session is free once the lease expires."
    )


def lease_lost(session_id: str) -> SessionConflict:
    return SessionConflict(
        f"this turn no longer holds session {session_id!r}: its lease was released, or expired and was taken. "
        "Nothing more was written. Read the session again before going on."
    )
