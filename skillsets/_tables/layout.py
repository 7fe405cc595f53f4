"""Look over a table's rows for what would make a sum wrong: totals, further tables, and labels written only once."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, islice, pairwise

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_letters, column_names, cut
from skillsets._tables.notations import MISSING
from skillsets._tables.rows import YEAR, Formulas, Row, column_span, listed
from skillsets._tables.table_file import TableFile, Unreadable
from skillsets._tables.total_columns import total_columns_note
from skillsets._tables.totals import AT_STAKE, find_totals, is_amount

_SURVEYED_CELLS = 30_000
_MOST_CELLS = 2_000_000
_START_ROWS = 1000
_DIGIT = re.compile(r"\d")


def survey(rows: Iterable[Row], grid: Grid, file: TableFile, formulas: Formulas) -> None:
    """Add to the grid the rows to leave out, and notes. Of a long table only the start is read, and no row goes."""
    most = (_MOST_CELLS if file.totals == "drop" else _SURVEYED_CELLS) // len(grid.labels)
    body = list(islice((row for row in rows if row.number >= grid.first_row and row.filled), most + 1))
    grid.long = len(body) > most
    if grid.long and file.totals == "drop":
        raise Unreadable(f'totals="drop" takes at most {_MOST_CELLS:,} cells. Filter the totals out in SQL')
    if grid.long:
        body = body[: min(most, _START_ROWS)]
        _note_distant_formulas(body[-1].number, grid, file, formulas)
    elif file.skip_footer:
        body = body[: -file.skip_footer]
    if not body:
        return
    side_by_side = _note_tables_beside(body, grid, file)
    body = _without_headers(body, grid)
    proven, possible = find_totals(body, formulas)
    totals = {row.number for row in (*proven, *possible)}
    _note_labels_written_once([body[0], *(row for row in body[1:] if row.number not in totals)], grid, file)
    if note := total_columns_note([row for row in body if row.number not in totals], column_names(grid.labels)):
        grid.notes.append(note)

    if file.totals == "drop":
        proven, possible = sorted([*proven, *possible]), []
    elif file.totals == "keep" or file.skip_footer == 0:
        if proven:
            grid.notes.append(f"Totals are among the rows, so filter them out before adding: {listed(proven)}.")
        return
    elif grid.long or side_by_side:
        proven, possible = [], sorted([*proven, *possible])
    if proven:
        grid.left_out |= {row.number for row in proven}
        grid.total_labels = _total_labels(proven, body, grid, file)
        grid.notes.append(f'Left out as totals: {listed(proven)}. If any is data, set totals="keep".')
    if possible:
        grid.notes.append(
            f"Read as data, but possibly totals: {listed(possible)}. {AT_STAKE}: filter them out, "
            'or set totals="drop". If they are data, totals="keep" says so.'
        )


def _total_labels(totals: Sequence[Row], body: Sequence[Row], grid: Grid, file: TableFile) -> set[str]:
    """The texts that pick out these rows and no data."""
    own = [index for index, name in enumerate(column_names(grid.labels)) if name not in file.fill_down]
    texts = {text for row in totals for index in own if (text := row.cell(index)) and not is_amount(text)}
    return texts - {text for row in body if row.number not in grid.left_out for text in row.filled}


def _note_tables_beside(body: Sequence[Row], grid: Grid, file: TableFile) -> bool:
    used = [bool(label.strip()) or any(row.cell(index) for row in body) for index, label in enumerate(grid.labels)]
    runs = [list(run) for filled, run in groupby(range(len(used)), used.__getitem__) if filled]
    if file.columns or sum(len(run) > 1 for run in runs) < 2:
        return False
    first = column_span(file).start
    spans = [f'columns="{column_letters(first + run[0])}:{column_letters(first + run[-1])}"' for run in runs[:8]]
    grid.notes.append(
        "Empty columns divide it, so it may be several tables side by side, whose rows do not belong together. "
        f"To read one, set {' or '.join(spans)}."
    )
    return True


def _without_headers(body: Sequence[Row], grid: Grid) -> list[Row]:
    """Leave out a header that is repeated for each page, and note those that start other tables."""
    header = [label.strip() for label in grid.labels if label.strip()]
    numeric = [index for index in range(len(grid.labels)) if any(is_amount(row.cell(index)) for row in body[:3])]
    repeated, others, ends = [], [], []
    set_apart, last_data = False, body[0].number
    for position, (above, row) in enumerate(pairwise(body), 1):
        set_apart = row.number > above.number + 1 or (len(above.filled) == 1 and (set_apart or len(header) > 1))
        if len(above.filled) > 1:
            last_data = above.number
        if row.filled == header and numeric and not set_apart:
            repeated.append(row)
        elif len(row.filled) > 1 and _is_header(row, body[position + 1 : position + 2], numeric, header, set_apart):
            others.append(row)
            ends.append(last_data)
    if others:
        grid.notes.append(
            f"It seems to hold several tables, whose rows a query would mix up. Another starts at {listed(others)}. "
            f"To read the first, set last_data_row={ends[0]}; for the second, header_row={others[0].number}"
            + (f" and last_data_row={ends[1]}." if ends[1:] else ".")
        )
    elif repeated and not grid.long:
        grid.left_out |= {row.number for row in repeated}
        grid.notes.append(
            f"The header is repeated, and was left out at {listed(repeated)}. If that starts another table, sums mix "
            f"the two: set last_data_row={repeated[0].number - 1}, or header_row={repeated[0].number}."
        )
    return [row for row in body if row.number not in grid.left_out]


def _is_header(row: Row, below: Sequence[Row], numeric: Sequence[int], header: Sequence[str], set_apart: bool) -> bool:
    if not set_apart or not below:
        return False
    if row.filled == header:
        return True
    if any(is_amount(text) and not YEAR.fullmatch(text) for text in row.filled):
        return False
    names = [index for index in range(len(row.cells)) if row.cell(index) and row.cell(index) not in MISSING]
    over_amounts = [index for index in names if is_amount(below[0].cell(index))]
    if any(not YEAR.fullmatch(below[0].cell(index)) for index in over_amounts):
        return True
    return any(index in numeric and not _DIGIT.search(row.cell(index)) for index in names)


def _note_labels_written_once(body: Sequence[Row], grid: Grid, file: TableFile) -> None:
    """Note a leading column whose label stands on only the first row of its group, or on a row of its own."""
    named = [(index, name) for index, name in enumerate(column_names(grid.labels)) if grid.labels[index].strip()]
    sparse = []
    for index, name in named[:-1]:
        if body[0].cell(index) and any(not row.cell(index) and any(map(is_amount, row.filled)) for row in body):
            sparse.append(name)
        elif index not in grid.merged_columns and name not in file.fill_down:
            break
    if sparse := [name for name in sparse if name not in file.fill_down]:
        grid.notes.append(
            f"Some rows have no {cut(sparse[0])!r}. If an empty cell means the same as above, sums by group are "
            f"too low: set fill_down={cut(str(sparse), 200)}."
        )
    headings = [row for row, below in pairwise(body) if len(row.filled) == 1 and below.figures and not row.figures]
    if len(headings) > 1 and headings[0] is body[0] and len(named) > 1 and not sparse and not file.fill_down:
        grid.notes.append(
            f"These may be headings of the rows below them, which do not repeat them: {listed(headings)}."
        )


def _note_distant_formulas(after: int, grid: Grid, file: TableFile, formulas: Formulas) -> None:
    numbers = sorted(one for one in formulas.sums | formulas.others if after < one <= (file.last_data_row or one))
    if numbers and file.totals != "keep":
        grid.notes.append(
            f'Rows {cut(str(numbers))} are formulas over other rows, and may be totals. {AT_STAKE}: set totals="drop".'
        )
