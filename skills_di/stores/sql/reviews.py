"""Reviews in a SQL database: their statements, and their columns."""

from collections.abc import Sequence
from typing import Any

from skills_di.records import Review
from skills_di.stores.sql.columns import dump_object, load_object, load_text, load_time
from skills_di.stores.sql.statements import HELD

_WAITING = "status = 'waiting' AND (expires IS NULL OR expires > {now})"
_COLUMNS = """session_id, group_hash, id, tool, arguments, version, owner, asked_at, why, decided_by, decided_at,
    reason, CASE WHEN status = 'waiting' AND expires <= {now} THEN 'expired' ELSE status END"""
_OPEN_TO_REVIEWER = f"group_hash = :group_hash AND owner_hash <> :reviewer_hash AND {_WAITING}"

ADD = f"""
INSERT INTO {{reviews}} (
    id, session_id, owner, owner_hash, group_hash, tool, version, arguments, why, asked_at, expires, status, reason)
SELECT :review, id, :owner, owner_hash, :group_hash, :tool, :version, :arguments, :why, :time, {{later}}, 'waiting', ''
FROM (SELECT id, owner_hash FROM {{sessions}} WHERE {HELD} {{lock}}) AS held WHERE true
ON CONFLICT (id) DO NOTHING"""
INBOX = f"SELECT {_COLUMNS} FROM {{reviews}} AS r WHERE {_OPEN_TO_REVIEWER} ORDER BY asked_at, number LIMIT :limit"
IN_INBOX = f"SELECT {_COLUMNS} FROM {{reviews}} AS r WHERE id = :review AND {_OPEN_TO_REVIEWER} LIMIT :limit"
DECIDE = f"""
UPDATE {{reviews}} SET
    status = :status, decided_by = :reviewer, decided_at = coalesce(decided_at, {{now}}), reason = :reason,
    receipt = :receipt
WHERE id = :review AND ({_OPEN_TO_REVIEWER} OR receipt = :receipt)
RETURNING {_COLUMNS}"""
"""The receipt lets a decision whose reply was lost be sent again."""
_OF_SESSION = f"""
SELECT {_COLUMNS} FROM {{reviews}} AS r
WHERE session_id = :session AND EXISTS (SELECT 1 FROM {{sessions}} AS s WHERE s.id = :session AND s.owner = :owner)"""
OF_SESSION = _OF_SESSION + " ORDER BY asked_at, number"
OF_SESSION_BY_ID = _OF_SESSION + " AND id {among_keys} ORDER BY asked_at, number"
WITHDRAW = f"""
UPDATE {{reviews}} SET status = 'withdrawn'
WHERE session_id = :session AND id {{among_keys}} AND {_WAITING} AND EXISTS (SELECT 1 FROM {{sessions}} WHERE {HELD})"""


def dump(review: Review) -> dict[str, Any]:
    return {
        "review": review.id,
        "owner": dump_object(dict(review.owner), "the owner of a review"),
        "tool": review.tool,
        "version": review.version,
        "arguments": dump_object(dict(review.arguments), f"the arguments of {review.tool!r}"),
        "why": review.policy_reason,
        "time": review.asked_at,
    }


def load(record: Sequence[Any]) -> Review:
    session_id, _, review_id, tool, arguments, version, owner, asked_at, why, by, at, reason, status = record
    return Review(
        id=load_text(review_id),
        tool=load_text(tool),
        arguments=load_object(arguments, "`arguments` of review {!r}", review_id),
        version=load_text(version),
        session_id=load_text(session_id),
        owner=load_object(owner, "`owner` of review {!r}", review_id),
        asked_at=load_time(asked_at),
        policy_reason=load_text(why),
        status=status,
        decided_by=None if by is None else load_object(by, "`decided_by` of review {!r}", review_id),
        decided_at=None if at is None else load_time(at),
        reason=load_text(reason),
    )
