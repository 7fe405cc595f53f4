"""Running statements, and the bounded results that the model gets."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import CursorResult, text

from skills_di.errors import ToolError
from skillsets._database.statement import Statement
from skillsets._sql.transactions import Transaction


def run_read(current: Transaction, arguments: Mapping[str, Any], statement: Statement, max_rows: int) -> dict[str, Any]:
    """Fetches no more than it shows, and one row to tell whether there are more."""
    clause, values = statement.bound(arguments, on_sqlite=current.on_sqlite)
    with current.execute(clause.execution_options(yield_per=max_rows + 1), values) as result:
        return _table(result, result.fetchmany(max_rows + 1), max_rows)


def run_write(
    current: Transaction,
    arguments: Mapping[str, Any],
    statements: Sequence[Statement],
    max_rows: int,
    must_match: bool,
) -> dict[str, Any]:
    """How many rows each statement matched, and the rows of the last one that returns any."""
    counts, table = [], {}
    for statement in statements:
        with current.execute(*statement.bound(arguments, on_sqlite=current.on_sqlite)) as result:
            if result.returns_rows:
                rows = list(islice(result, max_rows + 1))
                table = _table(result, rows, max_rows)
                count = len(rows) + sum(1 for _ in result)
            elif result.rowcount < 0 and current.on_sqlite:  # sqlite3 does not count for a statement that starts WITH.
                count = current.execute(text("SELECT changes()")).scalar_one()
            else:
                count = max(result.rowcount, 0)
        if must_match and not count:
            raise ToolError("No row matched, so nothing was changed.")
        counts.append(count)
    return {"matched": counts, **table}


def _table(result: CursorResult[Any], rows: Sequence[Any], max_rows: int) -> dict[str, Any]:
    table: dict[str, Any] = {"columns": list(result.keys()), "rows": [list(row) for row in rows[:max_rows]]}
    if len(rows) > max_rows:
        table["note"] = f"There are more rows than these {max_rows:,}."
    return table
