"""Find the table in rows of text cells, and load those cells into DuckDB as the table `cells`."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from duckdb import DuckDBPyConnection

from skillsets._tables.headers import joined_labels, stacked_header
from skillsets._tables.names import column_names, cut, literal
from skillsets._tables.notations import MISSING
from skillsets._tables.rows import FIGURE, YEAR, Merge, Row
from skillsets._tables.table_file import TableFile, Unreadable
from skillsets._tables.totals import TOTAL_WORD

HEAD_ROWS = 100
MAX_COLUMNS = 2000

_FOOTNOTE = re.compile(r"(?i)```|\*|(sources?|notes?):")
_TOTAL = re.compile(r"(?i)((grand |sub)?total(s|e|es)?|sum|summe|gesamt(summe)?|totaal|summa|итого|合计|合計):?")


@dataclass
class Grid:
    """What is known about the table `cells`, whose text columns are c0, c1 and so on.

    Attributes:
        labels: The header's cell for each column.
        first_row: The row of the file where data starts.
        notes: What was assumed or left out.
        comma_separated: Whether commas separate the fields, which speaks for a decimal point.
        point_columns: Columns whose decimal mark is known to be a point.
        merged_columns: Columns whose merged cells were repeated.
        left_out: The numbers of rows below the header that are not data.
        total_labels: The words in those of them that are totals.
        unit_columns: The names of columns whose text was converted by reading a unit, such as $ or %.
        long: Whether it has too many rows to look over one by one.
    """

    labels: list[str]
    first_row: int
    notes: list[str]
    comma_separated: bool = False
    point_columns: set[int] = field(default_factory=set)
    merged_columns: set[int] = field(default_factory=set)
    left_out: set[int] = field(default_factory=set)
    total_labels: set[str] = field(default_factory=set)
    unit_columns: list[str] = field(default_factory=list)
    long: bool = False


def find_table(head: Sequence[Row], file: TableFile, merges: Sequence[Merge] = ()) -> Grid:
    """Place the header and the data, given the first rows of a file."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise Unreadable("it is empty")
    stack = _header_rows(rows, file, merges)
    header = stack[-1]
    if (width := max(len(row.cells) for row in stack)) > MAX_COLUMNS:
        raise Unreadable(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    labels = joined_labels(stack, merges) if len(stack) > 1 else list(header.cells)
    notes = []
    if file.header_row is None:
        above = [row for row in rows if row.number < stack[0].number]
        if len(stack) > 1 and not file.header_rows:
            notes.append(f"The header is rows {stack[0].number} to {header.number}. If not, set header_rows.")
        elif above:
            notes.append(f"The header is row {header.number}. What stands above it was left out, from {rows[0]} on.")
            notes += _name_from_above(labels, above, header, merges)
        if sum(bool(row.figures) and len(row.filled) > 1 for row in above) > 1:
            notes.append(f"That may be another table. To read it, set last_data_row={above[-1].number}.")
    first_row = file.first_data_row or header.number + 1
    if first_row <= header.number:
        raise Unreadable(f"first_data_row is not below the header, {header}. Correct it, or set header_row")
    if file.first_data_row is None:
        _check_for_units([row for row in rows if row.number >= first_row][:10])
    return Grid(labels, first_row, notes)


def _header_rows(rows: Sequence[Row], file: TableFile, merges: Sequence[Merge]) -> list[Row]:
    if file.header_row == 0:
        return [Row(0, [""] * max(len(row.cells) for row in rows))]
    by_number = {row.number: row for row in rows}
    if file.header_row:
        if file.header_row not in by_number:
            raise Unreadable(f"row {file.header_row} is empty, so it is not the header. Correct header_row")
        top = file.header_row
    elif file.header_rows:
        top = next((row for row in rows if len(row.filled) > 1), rows[0]).number
    else:
        return _find_header_rows(rows, merges)
    return [by_number.get(number, Row(number, [])) for number in range(top, top + (file.header_rows or 1))]


def _find_header_rows(rows: Sequence[Row], merges: Sequence[Merge]) -> list[Row]:
    start = next((position for position, row in enumerate(rows) if len(row.filled) > 1), 0)
    stack = stacked_header(rows[start:], merges)
    try:
        header = _find_header(rows)
    except Unreadable:
        if len(stack) == 1:
            raise
        return stack
    # Where the lowest row is the header by itself, its short names serve.
    if len(stack) > 1 and header is not stack[-1]:
        return stack
    return stacked_header(rows[rows.index(header) :], merges)


def _name_from_above(labels: list[str], above: Sequence[Row], header: Row, merges: Sequence[Merge]) -> list[str]:
    """Name unnamed columns from the rows of groups just above the header, and say which columns each group has."""
    stack = [header]
    for row in reversed(above[-3:]):
        if row.number + 1 != stack[0].number or (len(row.filled) < 2 and row.cell(0)):
            break
        stack.insert(0, row)
    if len(stack) == 1:
        return []
    for row in reversed(stack[:-1]):
        labels[:] = [label if label.strip() else row.cell(index) for index, label in enumerate(labels)]
    pairs = zip(column_names(labels), joined_labels(stack, merges), strict=False)
    meanings = ", ".join(f"{name} is {full!r}" for name, full in pairs if full and full != name)
    return [
        f"If it names groups of columns, then {cut(meanings, 400)}. "
        f"For those names, set header_row={stack[0].number} and header_rows={len(stack)}."
    ]


def _find_header(rows: Sequence[Row]) -> Row:
    width = max(len(row.filled) for row in rows)
    # A title fills few cells. The header of an exported data frame leaves just its first cell blank.
    header, *below = [
        row
        for row in rows
        if len(row.filled) * 2 > width or (len(row.cells) == width and all(map(str.strip, row.cells[1:])) and width > 1)
    ]

    if header is not rows[0] and len(below) * 4 < len(rows):
        raise _two_headers(rows[0], header)  # So few rows are wide that they may be the ones at fault.

    # Export details and group names can be as wide as a header. The real one is then a full row of words below them.
    has_gaps = len(header.filled) < width
    numbers = {row.number for row in rows}
    for row, following in pairwise(below[:12]):
        if len(row.filled) < width or row.figures:
            continue
        set_apart = row.number - 1 not in numbers
        signs = has_gaps + set_apart + bool(following.figures)
        if signs == 3:
            return row
        if signs == 2:
            raise _two_headers(header, row)

    if not all(YEAR.fullmatch(cell) for cell in header.figures):
        raise Unreadable(
            f"{header} should be the header, but it holds numbers or dates. Set TableFile(header_row={header.number}) "
            "if it is, header_row=0 if there is none, or delimiter=... if the row is split in the wrong places"
        )
    return header


def _two_headers(one: Row, other: Row) -> Unreadable:
    return Unreadable(
        f"either {one} or {other} could be the header. Say which with TableFile(header_row=...), "
        "or set delimiter=... if rows are split in the wrong places"
    )


def _check_for_units(rows: Sequence[Row]) -> None:
    """Refuse a first row of data that has nothing but words, all of them above numbers."""
    if len(rows) < 3:
        return
    first, *others = rows
    words = {index: text for index, cell in enumerate(first.cells) if (text := cell.strip()) and text not in MISSING}
    if not words or any(map(FIGURE.search, words.values())):
        return
    if all(index < len(row.cells) and FIGURE.fullmatch(row.cells[index].strip()) for row in others for index in words):
        raise Unreadable(
            f"{first} looks like units, not data. Set TableFile(first_data_row={first.number + 1}) to leave it out, "
            f"or first_data_row={first.number} if it is data"
        )


def data_rows(rows: Iterable[Row], grid: Grid, file: TableFile) -> Iterator[Row]:
    """The rows that are data, with the empty cells of the `fill_down` columns filled."""
    names = column_names(grid.labels)
    if unknown := [name for name in file.fill_down if name not in names]:
        raise Unreadable(f"fill_down names {cut(unknown[0])!r}, but its columns are {cut(str(names), 500)}")
    latest = dict.fromkeys(map(names.index, file.fill_down), "")
    for row in rows:
        if row.number < grid.first_row:
            continue
        if row.number in grid.left_out:
            # A total above its group may be the row that has the group's label.
            for index in latest:
                if (text := row.cell(index)) and text != grid.labels[index] and not re.search(TOTAL_WORD, text):
                    latest[index] = text
            continue
        if latest and row.filled:
            cells = [*row.cells, *[""] * (len(names) - len(row.cells))]
            for index, text in latest.items():
                cells[index] = latest[index] = row.cell(index) or text
            yield Row(row.number, cells)
        else:
            yield row


def load_rows(db: DuckDBPyConnection, grid: Grid, rows: Iterable[Row], scratch: Path) -> None:
    """Load rows one by one. A short row is padded; one with values beyond the header's last column is refused."""
    width = len(grid.labels)
    short = None
    with scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for row in rows:
            if len(row.cells) == width:
                writer.writerow(row.cells)
            elif any(map(str.strip, row.cells[width:])):
                raise Unreadable(
                    f"{row} has {len(row.cells)} fields, but the header has {width}. Put quotation marks around "
                    "values that hold the delimiter, or set TableFile(delimiter=...) or header_row=..."
                )
            elif row.filled:
                if short is None and any(grid.labels[len(row.cells) :]):
                    short = row
                writer.writerow([*row.cells, *[""] * width][:width])
    if short:
        grid.notes.append(f"Some rows have too few fields and were padded with NULL. The first is {short}.")
    load_csv(db, grid, scratch)


def load_csv(db: DuckDBPyConnection, grid: Grid, path: Path, delimiter: str = ",", quote: str = '"') -> None:
    """Load regular UTF-8 text that has no header. Cells are trimmed, blank ones are NULL, and empty rows are gone."""
    names = [f"c{index}" for index in range(len(grid.labels))]
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    db.execute(f"""
        CREATE OR REPLACE TABLE cells AS
        FROM (
            SELECT nullif(trim(nfc_normalize(COLUMNS(*))), '') AS '\\0'
            FROM read_csv({literal(path)}, auto_detect=false, header=false, strict_mode=true, columns={{{columns}}},
                          new_line='\\n', delim={literal(delimiter)}, quote={literal(quote)}, escape={literal(quote)})
        )
        WHERE coalesce({", ".join(names)}) IS NOT NULL
    """)


def drop_footer(db: DuckDBPyConnection, file: TableFile) -> None:
    """Remove the rows that `skip_footer` names. Without it, refuse what looks like totals or a footnote."""
    if file.skip_footer:
        db.execute("DELETE FROM cells WHERE rowid > (SELECT max(rowid) FROM cells) - ?", [file.skip_footer])
    elif file.skip_footer is None:
        tail = db.execute("FROM cells WHERE rowid > (SELECT max(rowid) FROM cells) - 3 ORDER BY rowid DESC").fetchall()
        for count, row in reversed(list(enumerate(tail, 1))):
            label, *others = filter(None, row)
            is_total = file.totals != "keep" and _TOTAL.fullmatch(label) and any(map(FIGURE.search, others))
            if is_total or (_FOOTNOTE.match(label) and not others and len(row) > 1):
                raise Unreadable(
                    f"a row at its end starts with {cut(label)!r}, like a total or a footnote. "
                    f"Set TableFile(skip_footer={count}) to leave it out, or skip_footer=0 if it is data"
                )
