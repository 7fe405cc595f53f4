"""The tables of the current format. A change here needs a step in migrations.py."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text

from skills_di.stores.sql.columns import AnyText, Moment

metadata = MetaData()

# SQLite numbers rows by itself only if the key's type is spelled INTEGER.
_Serial = BigInteger().with_variant(Integer(), "sqlite")

FORMAT = Table("skills_di_format", metadata, Column("version", Integer, nullable=False))

SESSIONS = Table(
    "skills_di_sessions",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("owner", AnyText, nullable=False),
    Column("owner_hash", Text, nullable=False),  # An owner can be too long for a PostgreSQL index.
    Column("epoch", Text, nullable=False),
    Column("row_count", Integer, nullable=False),
    Column("created", Moment, nullable=False),
    Column("updated", Moment, nullable=False),
    Column("lease_token", Text),
    Column("lease_expires", Moment),
    Index("skills_di_sessions_by_owner", "owner_hash"),
)

ROWS = Table(
    "skills_di_rows",
    metadata,
    Column("session_id", AnyText, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("subject", AnyText, nullable=False),
    Column("data", AnyText, nullable=False),
)

VERSIONS = Table(
    "skills_di_versions",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("tool", AnyText, nullable=False),
    Column("version", AnyText, nullable=False),
    Column("definition", AnyText, nullable=False),
    Index("skills_di_versions_by_tool", "tool", "version", unique=True),
)

LOGS = Table(
    "skills_di_logs",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Moment, nullable=False),
    Column("tool", AnyText, nullable=False),
    Column("version", AnyText, nullable=False),
    Column("call_id", AnyText, nullable=False),
    Column("session_id", AnyText),
    Column("arguments", AnyText, nullable=False),
    Column("sources", AnyText, nullable=False),
    Column("output", AnyText),
    Column("error", AnyText),
    Column("duration", Double, nullable=False),
    Index("skills_di_logs_by_time", "time"),
    Index("skills_di_logs_by_tool", "tool", "time"),
    Index("skills_di_logs_by_session", "session_id"),
)
