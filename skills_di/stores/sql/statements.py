"""The statements on sessions, rows and files. Where the databases differ, a function builds the steps."""

from collections.abc import Mapping
from typing import Any

from skills_di.stores.sql.batches import Step

HELD = "id = :session AND lease_token = :token"
"""The fence. It ignores expiry: a late writer does no harm until another has taken its place."""
_LEASED = "(s.lease_token IS NOT NULL AND s.lease_expires > {now})"
_ITS_OWN = "s.id = :session AND s.owner = :owner"

FIND = f"SELECT id, owner, epoch, row_count, {_LEASED} FROM {{sessions}} AS s WHERE id = :session"
FENCE = f"SELECT id FROM {{sessions}} WHERE {HELD} {{lock}}"

# Leases

TAKE = f"""
INSERT INTO {{sessions}} AS s (id, owner, owner_hash, epoch, row_count, created, updated, lease_token, lease_expires)
VALUES (:session, :owner, :owner_hash, :new_epoch, 0, {{now}}, {{now}}, :token, {{later}})
ON CONFLICT (id) DO UPDATE SET lease_token = :token, lease_expires = {{later}}
WHERE s.owner = :owner AND (NOT {_LEASED} OR s.lease_token {{among_keys}})
RETURNING lease_token"""
"""Makes the session or, if it is this owner's and free, leases it. It returns no row otherwise.

A lease under one of the tokens in `keys` counts as free.
"""

RENEW = f"UPDATE {{sessions}} SET lease_expires = {{later}} WHERE {HELD} RETURNING id, lease_token"
RENEW_UNLOCKED = """
UPDATE {sessions} SET lease_expires = {later} WHERE id = ANY(ARRAY(
    SELECT held.id FROM unnest(:keys, :texts) AS lease(id, token), LATERAL (
        SELECT id FROM {sessions} WHERE id = lease.id AND lease_token = lease.token FOR NO KEY UPDATE SKIP LOCKED
    ) AS held))
RETURNING id, lease_token"""
"""For PostgreSQL. It waits for no row, so one session that is locked does not cost the others their leases."""
RELEASE = f"UPDATE {{sessions}} SET lease_token = NULL, lease_expires = NULL WHERE {HELD}"
ASK_TO_STOP = f"UPDATE {{sessions}} AS s SET stop_token = lease_token WHERE {_ITS_OWN} AND {_LEASED} RETURNING id"
ASKED_TO_STOP = "SELECT id, lease_token FROM {sessions} WHERE id {among_keys} AND stop_token = lease_token"

# Reading

_WITH_CHECKPOINT = """{sessions} AS s LEFT JOIN {checkpoints} AS c
    ON c.session_id = :session AND s.owner = :owner AND s.epoch <> :epoch AND :cached = 1"""
_READABLE = f"{_ITS_OWN} AND (:token = '' OR s.lease_token = :token)"
"""No row is sent to a stranger, or to a caller that asked for the lease and did not get it."""
_ROWS = "SELECT session_id, position, subject, data FROM {rows} WHERE session_id = :session"

HEAD = f"""
SELECT s.id, s.owner, s.epoch, s.row_count, s.lease_token, c.position, c.state
FROM {_WITH_CHECKPOINT} WHERE s.id = :session"""
TAIL = f"""
{_ROWS} AND position >= (
    SELECT CASE WHEN s.epoch = :epoch THEN :start ELSE coalesce(c.position, 0) END
    FROM {_WITH_CHECKPOINT} WHERE {_READABLE})
ORDER BY position"""
RECENT_MESSAGES = f"""
{_ROWS} AND subject = 'messages' AND position + 0 < (SELECT c.position + 0 FROM {_WITH_CHECKPOINT} WHERE {_READABLE})
ORDER BY position + 0 DESC LIMIT :limit"""
"""The bound has `+ 0` too. SQLite does not seek to a bare column's value, but walks the messages."""

_SEARCH = f"""
{_ROWS} AND subject = :subject AND position + 0 >= :start
AND position + 0 < (SELECT :end FROM {{sessions}} AS s WHERE {_ITS_OWN} AND s.epoch = :epoch)"""
_NEAREST = " ORDER BY position + 0 DESC LIMIT :limit"
SEARCH = _SEARCH + _NEAREST
SEARCH_TABLE = f"""{_SEARCH}
AND (substr(data, 1, length(:named)) = :named OR substr(data, 1, length(:any_name)) <> :any_name){_NEAREST}"""
"""A table's rows begin with its name, so no JSON is parsed. A row that begins otherwise is left to the caller."""

_SESSIONS = "SELECT owner, id, created, updated, row_count FROM {sessions}"
_LATEST_FIRST = "ORDER BY updated DESC, id LIMIT :limit"
ALL_SESSIONS = f"{_SESSIONS} {_LATEST_FIRST}"
FIRST_PAGE = f"{_SESSIONS} WHERE owner_hash = :owner_hash {_LATEST_FIRST}"
NEXT_PAGE = f"""
{_SESSIONS} WHERE owner_hash = :owner_hash AND updated <= :time AND (updated < :time OR id > :session)
{_LATEST_FIRST}"""

GET_FILES = f"""
SELECT session_id, id, data FROM {{files}} AS f
WHERE session_id = :session AND id {{among_keys}} AND EXISTS (SELECT 1 FROM {{sessions}} AS s WHERE {_ITS_OWN})"""

# Deleting

_IS_DOOMED = f"session_id = (SELECT id FROM {{sessions}} WHERE {HELD})"
DELETE = [
    FIND + " {lock}",
    # It takes the lease, so that whether the session may go is settled once.
    f"UPDATE {{sessions}} AS s SET lease_token = :token WHERE {_ITS_OWN} AND NOT {_LEASED}",
    f"DELETE FROM {{rows}} WHERE {_IS_DOOMED}",
    f"DELETE FROM {{logs}} WHERE {_IS_DOOMED}",
    f"DELETE FROM {{sessions}} WHERE {HELD} RETURNING id",
]
"""The database itself deletes the checkpoint, the files and the reviews with their session."""

# Writing

_CLAIM = f"""
UPDATE {{sessions}} SET
    row_count = row_count + :count,
    updated = CASE WHEN :count > 0 THEN {{now}} ELSE updated END,
    lease_token = CASE WHEN :release = 0 THEN lease_token END,
    lease_expires = CASE WHEN :release = 0 THEN lease_expires END
WHERE {HELD} RETURNING id, epoch, row_count"""
_KEEP = """
INSERT INTO {{checkpoints}} AS c (session_id, position, state) SELECT id, :position, :state FROM {source}
ON CONFLICT (session_id) DO UPDATE SET position = excluded.position, state = excluded.state
WHERE excluded.position >= c.position"""
_SQLITE_KEEP = _KEEP.format(source=f"{{sessions}} WHERE {HELD} AND :position <= row_count + :count")
_SQLITE_ADD_ROW = f"""
INSERT INTO {{rows}} (session_id, position, subject, data)
SELECT id, row_count + :position, :subject, :data FROM {{sessions}} WHERE {HELD}"""
# One statement, so that the server has all the data before it locks the session's row.
_POSTGRES_ADD = f"""
WITH claimed AS ({_CLAIM}), added AS (
    INSERT INTO {{rows}} (session_id, position, subject, data, receipt)
    SELECT id, row_count - :count + n - 1, subject, data, CASE WHEN n = :count THEN :receipt END
    FROM claimed, unnest(:keys, :texts) WITH ORDINALITY AS given(subject, data, n))"""
_POSTGRES_APPEND = f"{_POSTGRES_ADD} SELECT * FROM claimed"
_POSTGRES_APPEND_AND_KEEP = (
    f"{_POSTGRES_ADD}, kept AS ({_KEEP.format(source='claimed WHERE :position <= row_count')}) SELECT * FROM claimed"
)
ADDED = """
SELECT session_id, (SELECT epoch FROM {sessions} WHERE id = :session), position + 1
FROM {rows} WHERE receipt = :receipt"""
"""The cursor after the write that left this receipt on its last row."""
END = "SELECT id, epoch, row_count FROM {sessions} WHERE id = :session"

_ADD_FILES = """
INSERT INTO {{files}} (session_id, id, data) SELECT {source} ON CONFLICT (session_id, id) DO NOTHING"""
_SQLITE_ADD_FILE = _ADD_FILES.format(source=f"id, :file, :data FROM {{sessions}} WHERE {HELD}")
_POSTGRES_ADD_FILES = _ADD_FILES.format(
    source=f"held.id, f.id, f.data FROM ({FENCE}) AS held, unnest(:keys, :blobs) AS f(id, data)"
)


def appending(dialect: str, values: Mapping[str, Any]) -> list[Step]:
    """The last step gives the session's id, epoch and number of rows, or nothing if the lease is lost."""
    if dialect == "postgresql":
        return [(_POSTGRES_APPEND_AND_KEEP if "state" in values else _POSTGRES_APPEND, values)]
    steps: list[Step] = [
        (_SQLITE_ADD_ROW, {**values, "position": offset, "subject": subject, "data": data})
        for offset, (subject, data) in enumerate(zip(values["keys"], values["texts"], strict=True))
    ]
    if "state" in values:
        steps.append((_SQLITE_KEEP, values))
    return [*steps, (_CLAIM, values)]


def adding_files(dialect: str, fence: Mapping[str, Any], files: Mapping[str, bytes]) -> list[Step]:
    """The last step gives nothing if the lease is lost."""
    if dialect == "postgresql":
        return [(_POSTGRES_ADD_FILES, {**fence, "keys": list(files), "blobs": list(files.values())}), (FENCE, fence)]
    return [*((_SQLITE_ADD_FILE, {**fence, "file": key, "data": data}) for key, data in files.items()), (FENCE, fence)]
