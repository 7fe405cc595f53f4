"""Load a session's data table, whose rows are JSON objects."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from skillsets._tables.names import column_names, identifier, literal
from skillsets._tables.table_file import Unreadable


def load_json_rows(db: DuckDBPyConnection, name: str, rows: Sequence[Mapping[str, Any]], scratch: Path) -> None:
    """Make the table `name`. Values keep their JSON types: text is never taken for a number or a date."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if not keys:
        raise Unreadable("it has no rows yet")
    types = ", ".join(f"c{i}: '{_sql_type([row.get(key) for row in rows])}'" for i, key in enumerate(keys))
    names = ", ".join(f"c{i} AS {identifier(label)}" for i, label in enumerate(column_names(keys)))
    encode = json.JSONEncoder(ensure_ascii=False).encode
    try:
        with scratch.open("w", encoding="utf-8", errors="replace") as stream:
            stream.writelines(encode({f"c{i}": row.get(key) for i, key in enumerate(keys)}) + "\n" for row in rows)
        source = f"read_json({literal(scratch)}, format='newline_delimited', columns={{{types}}})"
        db.execute(f"CREATE TABLE {identifier(name)} AS SELECT {names} FROM {source}")
    finally:
        scratch.unlink(missing_ok=True)


def _sql_type(values: Sequence[Any]) -> str:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool}:
        return "BOOLEAN"
    if kinds == {int}:
        return "BIGINT" if all(abs(value or 0) < 2**63 for value in values) else "VARCHAR"
    if kinds and kinds <= {int, float}:
        return "DOUBLE"
    return "JSON" if kinds & {list, dict} else "VARCHAR"
