"""Find the table in rows of text cells, and load those cells into DuckDB as the table `cells`."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from skillsets._tables.names import cut, literal
from skillsets._tables.notations import MISSING
from skillsets._tables.table_file import TableFile, Unreadable

HEAD_ROWS = 100
MAX_COLUMNS = 2000

_FIGURE = re.compile(r"[-+]?\d[\d.,:/ -]*")
_YEAR = re.compile(r"(19|20)\d\d")
_FOOTNOTE = re.compile(r"(?i)```|\*|(sources?|notes?):")
_TOTAL = re.compile(r"(?i)((grand |sub)?total(s|e|es)?|sum|summe|gesamt(summe)?|totaal|summa|итого|合计|合計):?")


class Row(NamedTuple):
    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def figures(self) -> list[str]:
        return [cell for cell in self.filled if _FIGURE.fullmatch(cell)]

    def __str__(self) -> str:
        return f"row {self.number} ({cut(', '.join(self.filled))!r})"


@dataclass
class Grid:
    """What is known about the table `cells`, whose text columns are c0, c1 and so on.

    Attributes:
        labels: The header's cell for each column.
        first_row: The row of the file where data starts.
        notes: What was assumed or left out.
        comma_separated: Whether commas separate the fields, which speaks for a decimal point.
        point_columns: Columns whose decimal mark is known to be a point.
    """

    labels: list[str]
    first_row: int
    notes: list[str]
    comma_separated: bool = False
    point_columns: set[int] = field(default_factory=set)


def find_table(head: Sequence[Row], file: TableFile) -> Grid:
    """Place the header and the data, given the first rows of a file."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise Unreadable("it is empty")
    notes = []
    if file.header_row == 0:
        header = Row(0, [""] * max(len(row.cells) for row in rows))
    elif file.header_row:
        header = next((row for row in rows if row.number == file.header_row), Row(0, []))
        if not header.cells:
            raise Unreadable(f"row {file.header_row} is empty, so it is not the header. Correct header_row")
    else:
        header = _find_header(rows)
        if header is not rows[0]:
            notes.append(f"The header is row {header.number}. What stands above it was left out, from {rows[0]} on.")
    if len(header.cells) > MAX_COLUMNS:
        raise Unreadable(f"it has {len(header.cells):,} columns, and the limit is {MAX_COLUMNS:,}")
    first_row = file.first_data_row or header.number + 1
    if first_row <= header.number:
        raise Unreadable(f"first_data_row is not below the header, {header}. Correct it, or set header_row")
    if file.first_data_row is None:
        _check_for_units([row for row in rows if row.number >= first_row][:10])
    return Grid(list(header.cells), first_row, notes)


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

    if not all(_YEAR.fullmatch(cell) for cell in header.figures):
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
    if not words or any(map(_FIGURE.search, words.values())):
        return
    if all(index < len(row.cells) and _FIGURE.fullmatch(row.cells[index].strip()) for row in others for index in words):
        raise Unreadable(
            f"{first} looks like units, not data. Set TableFile(first_data_row={first.number + 1}) to leave it out, "
            f"or first_data_row={first.number} if it is data"
        )


def load_rows(db: DuckDBPyConnection, grid: Grid, rows: Iterable[Row], scratch: Path) -> None:
    """Load rows one by one. A short row is padded; one with values beyond the header's last column is refused."""
    width = len(grid.labels)
    short = None
    with scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for row in rows:
            if row.number < grid.first_row:
                continue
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
            is_total = _TOTAL.fullmatch(label) and any(map(_FIGURE.search, others))
            if is_total or (_FOOTNOTE.match(label) and not others and len(row) > 1):
                raise Unreadable(
                    f"a row at its end starts with {cut(label)!r}, like a total or a footnote. "
                    f"Set TableFile(skip_footer={count}) to leave it out, or skip_footer=0 if it is data"
                )
