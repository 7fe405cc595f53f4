"""Find columns that add up the columns beside them."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate

from skillsets._tables.names import cut
from skillsets._tables.rows import Row
from skillsets._tables.totals import TOTAL_WORD, amount

_ROWS = 30
_REACH = 53  # The weeks of a year.
_SELDOM_BY_CHANCE = 3


def total_columns_note(rows: Sequence[Row], names: Sequence[str]) -> str | None:
    """Say which columns are sums of others, judging by the first rows."""
    found: dict[int, list[int]] = {}
    for mark in ".,":
        read = {index: [amount(row.cell(index), mark) for row in rows[:_ROWS]] for index in range(len(names))}
        columns = {index: [value or 0 for value in values] for index, values in read.items() if any(values)}
        for order in list(columns), list(columns)[::-1]:  # Totals stand after their columns, or before them.
            earlier: list[int] = []
            for index in order:
                labelled = re.search(TOTAL_WORD, names[index]) is not None
                if index not in found and (parts := _parts(columns[index], earlier, columns, labelled)):
                    found[index] = sorted(parts)
                if index not in found:
                    earlier.append(index)
    if not found:
        return None
    sums = [
        f"{cut(names[index])!r} adds up {cut(names[parts[0]])!r} to {cut(names[parts[-1]])!r}"
        for index, parts in sorted(found.items())
    ]
    return (
        f"Column {cut(', '.join(sums), 400)}. When you add across columns or unpivot them, leave such totals out, "
        "or the same amounts count twice."
    )


def _parts(total: list[float], earlier: list[int], columns: dict[int, list[float]], labelled: bool) -> list[int]:
    """The nearest of the `earlier` columns that add up to `total` in every row, if two or more do."""
    if not labelled and len(set(total) - {0}) < _SELDOM_BY_CHANCE:
        return []
    # A report rounds its columns and their totals separately.
    slack = 0.011 if labelled else 1e-9
    # One row rules out nearly every run of columns.
    probe = total.index(max(total, key=abs))
    for count, so_far in enumerate(accumulate(columns[index][probe] for index in earlier[: -_REACH - 1 : -1]), 1):
        if count == 1 or not math.isclose(so_far, total[probe], abs_tol=slack):
            continue
        parts = earlier[-count:]
        sums = (sum(columns[index][row] for index in parts) for row in range(len(total)))
        if all(math.isclose(one, other, abs_tol=slack) for one, other in zip(sums, total, strict=True)):
            return parts
    return []
