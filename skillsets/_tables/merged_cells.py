"""Give the rows that merged cells cover their value, unless that would count an amount twice."""

import re
from collections.abc import Sequence

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_names, cut
from skillsets._tables.rows import YEAR, Merge, Row
from skillsets._tables.table_file import TableFile
from skillsets._tables.totals import amount

_KEY_NAME = re.compile(r"(?i)(^|[ _])(id|no\.?|nr\.?|number|code|year|month|week|quarter|jahr)$|#|^(order|invoice)$")


def spread_merges(rows: list[Row], merges: Sequence[Merge], grid: Grid, file: TableFile) -> None:
    """Repeat labels down their merged rows. An amount stays in its first cell, and a note says so."""
    names = column_names(grid.labels)
    repeated, once, across = {}, {}, {}
    for merge in merges:
        if not grid.first_row <= merge.top <= len(rows) or merge.left >= len(names):
            continue
        first, name = rows[merge.top - 1], names[merge.left]
        text = first.cell(merge.left)
        is_amount = any(amount(text, mark) is not None for mark in ".,") and not re.match(r"0\d", text)
        if is_amount and merge.right > merge.left:
            across[name] = first
        if not text or merge.bottom == merge.top:
            continue
        is_key = _KEY_NAME.search(name) or (merge.left == 0 and YEAR.fullmatch(text))
        if is_amount and not is_key and name not in (*file.fill_down, *file.text_columns):
            once[name] = first
            continue
        repeated[name] = first
        for row in rows[merge.top : merge.bottom]:
            # A row that is merged in every column is one record, however tall it is.
            if row.filled:
                rows[row.number - 1] = Row(row.number, [*row.cells[: merge.left], text, *row.cells[merge.left + 1 :]])
    grid.merged_columns = {names.index(name) for name in repeated}
    if repeated:
        grid.notes.append(f"Merged cells in {cut(str(list(repeated)), 200)} were repeated for each of their rows.")
    if once:
        columns = cut(str(list(once)), 200)
        grid.notes.append(
            f"A number merged over several rows is only in the first, so that sums count it once. If it is a label, "
            f"or holds for each row, sums are too low: set fill_down={columns}."
        )
    if across:
        grid.notes.append(
            f"A number merged over several columns is only in the first, so sums of the others miss it: "
            f"see {next(iter(across.values()))}."
        )
