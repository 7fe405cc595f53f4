"""The bounded part of a result that the model sees."""

import math
from decimal import Decimal
from typing import Any

from duckdb import DuckDBPyConnection

from skillsets._tables.names import cut

MAX_COLUMNS = 40
MAX_CELL = 200
MAX_CHARACTERS = 20_000


def columns_of(db: DuckDBPyConnection, sql: str) -> list[tuple[str, str]]:
    """The name and type of each column of a query, which is not run."""
    return [row[:2] for row in db.execute("DESCRIBE FROM query(?)", [sql]).fetchall()]


def preview(db: DuckDBPyConnection, sql: str, max_rows: int) -> dict[str, Any]:
    """Return a query's `row_count`, its first `columns` and `rows` as JSON values, and `notes` on what is left out."""
    columns = columns_of(db, sql)
    shown = columns[:MAX_COLUMNS]
    # Cells are cut in SQL, so a huge one never reaches Python.
    cells = ", ".join(f"left(#{position}::VARCHAR, {MAX_CELL + 1})" for position in range(1, len(shown) + 1))
    fetched = db.execute(f"SELECT {cells} FROM (FROM query(?) LIMIT {max_rows + 1})", [sql]).fetchall()
    count = len(fetched)
    if count > max_rows:
        count = db.execute("SELECT count(*) FROM query(?)", [sql]).fetchall()[0][0]

    rows, size = [], 0
    for row in fetched[:max_rows]:
        size += sum(len(text or "") + 4 for text in row)
        if size > MAX_CHARACTERS:
            break
        rows.append([_json_value(text, kind) for text, (_, kind) in zip(row, shown, strict=True)])

    notes = []
    if len(rows) < count:
        notes.append(f"Only the first {len(rows)} of {count} rows are shown.")
    if len(shown) < len(columns):
        notes.append(f"Only the first {len(shown)} of {len(columns)} columns are shown. Select others by name.")
    if any(len(text or "") > MAX_CELL for row in fetched[: len(rows)] for text in row):
        notes.append(f"Values that end in … were cut at {MAX_CELL} characters.")
    return {"row_count": count, "columns": [cut(name, MAX_CELL) for name, _ in shown], "rows": rows, "notes": notes}


def _json_value(text: str | None, kind: str) -> object:
    """A number or truth value where JSON holds it exactly, and otherwise text."""
    if text is None:
        return None
    if kind == "BOOLEAN":
        return text == "true"
    if kind.endswith(("INT", "INTEGER")):
        return int(text)
    if kind in ("DOUBLE", "FLOAT") or (kind.startswith("DECIMAL") and kind.endswith(")")):
        number = float(text)
        if math.isfinite(number) and Decimal(repr(number)) == Decimal(text):
            return number
    return cut(text, MAX_CELL)
