"""Tool versions and log entries in a SQL database: their statements, and their columns."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from skills_di.records import LogEntry, ToolVersion
from skills_di.stores.sql.batches import Step
from skills_di.stores.sql.columns import dump_object, load_object, load_optional_text, load_text, load_time

DELETE_LOGS = "DELETE FROM {logs} WHERE session_id = :session"
_ADD_VERSION = """
INSERT INTO {versions} (tool, version, definition) VALUES (:tool, :version, :definition) ON CONFLICT DO NOTHING"""
_ENTRY = "tool, session_id, time, version, call_id, arguments, sources, output, error, duration"
_ADD_ENTRY = f"INSERT INTO {{logs}} ({_ENTRY}) VALUES (:{_ENTRY.replace(', ', ', :')})"


def adding_versions(versions: Sequence[ToolVersion]) -> list[Step]:
    # Two processes that insert the same keys in different orders would deadlock; this has them take turns.
    steps: list[Step] = [("SELECT version FROM {format} {lock}", {})]
    for each in versions:
        definition = dump_object(dict(each.definition), f"the definition of {each.tool!r}")
        steps.append((_ADD_VERSION, {"tool": each.tool, "version": each.version, "definition": definition}))
    return steps


def finding_versions(tool: str | None) -> Step:
    where = "" if tool is None else "WHERE tool = :tool"
    return f"SELECT tool, version, definition FROM {{versions}} {where} ORDER BY id", {"tool": tool}


def load_version(record: Sequence[Any]) -> ToolVersion:
    tool, version, definition = record
    return ToolVersion(
        tool=load_text(tool),
        version=load_text(version),
        definition=load_object(definition, "a definition of {!r}", tool),
    )


def adding_entry(entry: LogEntry) -> Step:
    return _ADD_ENTRY, {name: getattr(entry, name) for name in _ENTRY.split(", ")} | {
        "arguments": dump_object(dict(entry.arguments), f"the arguments of {entry.tool!r}"),
        "sources": dump_object(dict(entry.sources), f"the sources of {entry.tool!r}"),
    }


def finding_entries(
    tool: str | None, session_id: str | None, failed: bool | None, since: datetime | None, limit: int
) -> Step:
    filters = {
        "tool = :tool": tool,
        "session_id = :session": session_id,
        "error IS NOT NULL" if failed else "error IS NULL": failed,
        "time >= :time": since,
    }
    where = " AND ".join(condition for condition, value in filters.items() if value is not None) or "true"
    statement = f"SELECT {_ENTRY}, id FROM {{logs}} WHERE {where} ORDER BY time DESC, id DESC LIMIT :limit"
    return statement, {"tool": tool, "session": session_id, "time": since, "limit": limit}


def load_entry(record: Sequence[Any]) -> LogEntry:
    tool, session_id, time, version, call_id, arguments, sources, output, error, duration, number = record
    return LogEntry(
        time=load_time(time),
        tool=load_text(tool),
        version=load_text(version),
        call_id=load_text(call_id),
        session_id=load_optional_text(session_id),
        arguments=load_object(arguments, "`arguments` of log entry {}", number),
        sources=load_object(sources, "`sources` of log entry {}", number),
        output=load_optional_text(output),
        error=load_optional_text(error),
        duration=duration,
    )
