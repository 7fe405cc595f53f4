"""The statements that make the tables. A released list never changes: an addition is a new revision.

A name in braces is a table, or a type that each database spells in its own way.
"""

VERSION = 1
"""Raised only by a change that earlier releases cannot run beside. They refuse a database with a higher one."""

FIRST_TABLES = [
    "CREATE TABLE {format} (version INTEGER NOT NULL)",
    "INSERT INTO {format} VALUES (1)",
    """CREATE TABLE {sessions} (
    id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, owner_hash TEXT NOT NULL, epoch TEXT NOT NULL,
    row_count INTEGER NOT NULL, created {time} NOT NULL, updated {time} NOT NULL,
    lease_token TEXT, lease_expires {time})""",
    "CREATE INDEX skills_di_sessions_by_owner ON {sessions} (owner_hash)",
    """CREATE TABLE {rows} (
    session_id TEXT NOT NULL, position INTEGER NOT NULL, subject TEXT NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (session_id, position))""",
    """CREATE TABLE {versions} (
    id {serial} NOT NULL PRIMARY KEY, tool TEXT NOT NULL, version TEXT NOT NULL, definition TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX skills_di_versions_by_tool ON {versions} (tool, version)",
    """CREATE TABLE {logs} (
    id {serial} NOT NULL PRIMARY KEY, time {time} NOT NULL, tool TEXT NOT NULL, version TEXT NOT NULL,
    call_id TEXT NOT NULL, session_id TEXT, arguments TEXT NOT NULL, sources TEXT NOT NULL, output TEXT, error TEXT,
    duration DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX skills_di_logs_by_time ON {logs} (time)",
    "CREATE INDEX skills_di_logs_by_tool ON {logs} (tool, time)",
    "CREATE INDEX skills_di_logs_by_session ON {logs} (session_id)",
]

_ITS_SESSION = "session_id TEXT NOT NULL REFERENCES {sessions} (id) ON DELETE CASCADE"

REVISIONS: list[list[str | dict[str, str]]] = [
    [
        "CREATE TABLE {revisions} (number INTEGER NOT NULL PRIMARY KEY)",
        # Sessions before rows, the order in which every writer locks them.
        "ALTER TABLE {sessions} ADD COLUMN stop_token TEXT",
        "ALTER TABLE {rows} ADD COLUMN receipt TEXT",
        "CREATE UNIQUE INDEX skills_di_rows_by_receipt ON {rows} (receipt) WHERE receipt IS NOT NULL",
        # A query that says `position + 0` cannot use the primary key, and so never walks other subjects' rows.
        "CREATE INDEX IF NOT EXISTS skills_di_rows_by_subject ON {rows} (session_id, subject, (position + 0))",
        "CREATE INDEX IF NOT EXISTS skills_di_sessions_by_change ON {sessions} (owner_hash, updated DESC, id)",
        f"""CREATE TABLE {{checkpoints}} (
    {_ITS_SESSION} PRIMARY KEY,
    position INTEGER NOT NULL, state TEXT NOT NULL)""",
        f"""CREATE TABLE {{files}} (
    {_ITS_SESSION},
    id TEXT NOT NULL, data {{bytes}} NOT NULL, PRIMARY KEY (session_id, id))""",
        f"""CREATE TABLE {{reviews}} (
    number {{serial}} NOT NULL PRIMARY KEY, id TEXT NOT NULL,
    {_ITS_SESSION},
    owner TEXT NOT NULL, owner_hash TEXT NOT NULL, group_hash TEXT NOT NULL,
    tool TEXT NOT NULL, version TEXT NOT NULL, arguments TEXT NOT NULL, why TEXT NOT NULL,
    asked_at {{time}} NOT NULL, expires {{time}}, status TEXT NOT NULL,
    decided_by TEXT, decided_at {{time}}, reason TEXT NOT NULL, receipt TEXT)""",
        "CREATE UNIQUE INDEX skills_di_reviews_by_id ON {reviews} (id)",
        "CREATE INDEX skills_di_reviews_by_session ON {reviews} (session_id)",
        "CREATE INDEX skills_di_reviews_waiting ON {reviews} (group_hash, asked_at, number) WHERE status = 'waiting'",
        # SQLite cascades only on a connection that asks for it, and the first release's do not.
        {
            "sqlite": """CREATE TRIGGER skills_di_sessions_deleted AFTER DELETE ON {sessions} BEGIN
    DELETE FROM {checkpoints} WHERE session_id = old.id;
    DELETE FROM {files} WHERE session_id = old.id;
    DELETE FROM {reviews} WHERE session_id = old.id;
END"""
        },
    ],
]
"""Additions that earlier releases can run beside. The first is revision 1. A dict is for some databases only."""

NAMES = ("format", "revisions", "sessions", "rows", "versions", "logs", "checkpoints", "files", "reviews")


def _empty(columns: str, **others: str) -> str:
    types = dict.fromkeys(columns.split(), "TEXT") | others
    return f"(SELECT {', '.join(f'CAST(NULL AS {kind}) AS {name}' for name, kind in types.items())} WHERE 1 = 0)"


STAND_INS = {
    "checkpoints": _empty("session_id state", position="INTEGER"),
    "files": _empty("session_id id data"),
    "reviews": _empty(
        "id session_id owner owner_hash group_hash tool version arguments why status decided_by reason",
        number="INTEGER",
        **dict.fromkeys(["asked_at", "expires", "decided_at"], "{time}"),
    ),
}
"""What is read in place of revision 1's tables, in a database that cannot be given them."""
