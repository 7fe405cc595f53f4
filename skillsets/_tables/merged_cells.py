"""Give the rows that merged cells cover their value, unless that would count an amount twice."""

import re
from collections.abc import Sequence

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_names, cut
from skillsets._tables.rows import YEAR, Merge, Row
from skillsets._tables.table_file import TableFile
from skillsets._tables.totals import is_amount

# "Year" holds labels, and "Cost per year" amounts.
_KEY_NAME = re.compile(
    r"(?i)(^|[ _])(id|no\.?|nr\.?|number|code)$|#$"
    r"|^(order|invoice|((fiscal|calendar)[ _])?(year|month|week|quarter)|jahr)$"
)


def spread_merges(rows: list[Row], merges: Sequence[Merge], grid: Grid, file: TableFile) -> None:
    """Repeat labels down their merged rows. An amount stays in its first cell, and a note says so."""
    names = column_names(grid.labels)
    repeated, once, across = {}, {}, {}
    reached: dict[int, int] = {}
    filled = {row.number for row in rows if row.filled} if merges else set()
    edited: dict[int, list[str]] = {}
    for merge in sorted(merges):
        if not grid.first_row <= merge.top <= len(rows) or merge.left >= len(names):
            continue
        if merge.top <= reached.get(merge.left, 0):
            continue  # Only a damaged file has merges that overlap.
        reached[merge.left] = merge.bottom
        first, name = rows[merge.top - 1], names[merge.left]
        text = first.cell(merge.left)
        is_number = is_amount(text) and not re.match(r"0\d", text)
        if is_number and merge.right > merge.left:
            across[name] = first
        if not text or merge.bottom == merge.top:
            continue
        is_key = _KEY_NAME.search(name) or (merge.left == 0 and YEAR.fullmatch(text))
        if is_number and not is_key and name not in (*file.fill_down, *file.text_columns):
            once[name] = first
            continue
        repeated[name] = first
        for row in rows[merge.top : merge.bottom]:
            # A row that is merged in every column is one record, however tall it is.
            if row.number in filled:
                if row.number not in edited:
                    edited[row.number] = list(row.cells)
                edited[row.number][merge.left] = text
    for number, cells in edited.items():
        rows[number - 1] = Row(number, cells)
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
