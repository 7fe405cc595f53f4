"""Decide, from DuckDB's own parse of it, whether a model's SQL may run.

Other sessions and the file system are out of reach whatever passes here: see `Workspace`. This keeps a query from
changing the session's tables, and from reading settings and the catalog, which hold paths.
"""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from skills_di.errors import ToolError
from skillsets._tables.names import cut, folded

MAX_SQL_LENGTH = 50_000

# A statement of type SELECT can still hold a DELETE, INSERT or UPDATE in its WITH clause.
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_SYSTEM_FUNCTIONS = {"current_setting", "getvariable", "get_block_size", "json_serialize_plan", "sleep_ms", "write_log"}
_SYSTEM_PREFIXES = ("duckdb_", "pg_", "pragma_", "sqlite_")


def tables_read(db: duckdb.DuckDBPyConnection, sql: str) -> tuple[set[str], set[str]]:
    """Return the names that a query reads from, and those that it defines with WITH, folded.

    Raises:
        ToolError: It is not one query, or reaches for something other than tables.
    """
    if len(sql) > MAX_SQL_LENGTH:
        raise ToolError(f"The query is longer than {MAX_SQL_LENGTH:,} characters. Split it up with keep_as.")
    if "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise ToolError("The query holds a NUL or a broken Unicode character. Remove it.")
    only_select = "Send exactly one SELECT statement. To store its result, use keep_as. A PIVOT needs its IN list."
    if [statement.type for statement in db.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise ToolError(only_select)
    try:
        tree = json.loads(db.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    except RecursionError:
        raise ToolError("The query is nested too deeply. Split it up with keep_as.") from None
    if tree["error"]:
        raise ToolError(only_select)

    read: set[str] = set()
    defined: set[str] = set()
    for node in _nodes(tree):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _READING_NODES:
            raise ToolError(only_select)
        if node.get("class") == "PARAMETER":
            raise ToolError("A query takes no parameters. Write the values in the SQL.")
        if kind == "SHOW_REF" and not node.get("query"):
            raise _unavailable("SHOW")
        if kind == "TABLE_FUNCTION" and (name := node["function"].get("function_name", "")) not in _TABLE_FUNCTIONS:
            raise _unavailable(name)
        name = node.get("function_name", "").lower()
        if name in _SYSTEM_FUNCTIONS or name.startswith(_SYSTEM_PREFIXES):
            raise _unavailable(name)
        if kind == "BASE_TABLE":
            if len(path := node["qualified_name"]["path"]) > 1:
                raise _unavailable(".".join(path))
            read.add(folded(node["table_name"]))
        defined.update(folded(entry["key"]) for entry in node.get("cte_map", {}).get("map", []))
    # Outside the part of the query that defines it, such a name would be the catalog's view.
    return read, {name for name in defined if not name.startswith(_SYSTEM_PREFIXES)}


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def _unavailable(name: str) -> ToolError:
    return ToolError(f"`{cut(name)}` is not available. A query reads only the listed tables, by their plain names.")
