"""Reading a session's rows from a SQL database: what to ask, and checking what came back."""

from collections.abc import Sequence
from typing import Any

from skills_di.records import Cursor, Row
from skills_di.stores.backend import Checkpoint, Placed, Tail
from skills_di.stores.refusals import not_yours
from skills_di.stores.sql import statements
from skills_di.stores.sql.batches import Step
from skills_di.stores.sql.columns import Records, escape, load_object, load_text, verified
from skills_di.stores.sql.failures import Damaged

NO_LIMIT = 2**31 - 1


class DamagedCheckpoint(Exception):
    """It is only a cache, so the session can be read without it."""


def at_most(limit: int | None) -> int:
    return NO_LIMIT if limit is None else max(0, min(limit, NO_LIMIT))


def asking(
    session_id: str, owner: str, after: Cursor | None, messages: int | None, cached: bool, token: str = ""
) -> list[Step]:
    """With a token, rows come only if that is the session's lease. Unless `cached`, no checkpoint is used."""
    epoch, start = after or ("", 0)
    values = {
        "session": session_id,
        "owner": owner,
        "epoch": epoch,
        "start": start,
        "limit": at_most(messages),
        "cached": int(cached),
        "token": token,
    }
    steps: list[Step] = [(statements.HEAD, values), (statements.TAIL, values)]
    return [*steps, (statements.RECENT_MESSAGES, values)] if cached and messages != 0 else steps


def owned(records: Records, session_id: str, owner: str) -> Sequence[Any] | None:
    """The session's record, which begins with its id and owner. Raises `ScopeMismatch` if it is someone else's."""
    if not verified(records, session_id):
        return None
    if records[0][1] != escape(owner):
        raise not_yours(session_id)
    return records[0]


def load(head: Sequence[Any], results: Sequence[Records], session_id: str, after: Cursor | None) -> Tail:
    """`results` are those of `asking`, without the first, which gave `head`."""
    _, _, epoch, count, _, position, state = head
    found, *recent = results
    start = after.position if after is not None and after.epoch == epoch else position or 0
    checkpoint = None
    if position is not None:
        try:
            checkpoint = Checkpoint(position, load_object(state, "a checkpoint"))
        except Damaged:
            raise DamagedCheckpoint from None
    rows = [row for _, row in placed(found, session_id)]
    if start + len(rows) != count:
        raise Damaged(f"session {session_id!r} does not have the rows that were committed to it")
    messages = placed(recent[0][::-1], session_id) if recent and checkpoint else ()
    return Tail(rows, Cursor(epoch, count), checkpoint, messages)


def placed(records: Records, session_id: str) -> list[Placed]:
    return [
        (position, Row(load_text(subject), load_object(data, "row {} of session {!r}", position, session_id)))
        for _, position, subject, data in verified(records, session_id)
    ]
