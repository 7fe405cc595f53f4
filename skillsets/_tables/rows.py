"""Rows of text cells, as a file has them, and what a workbook says about them besides."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from skillsets._tables.names import column_index, cut
from skillsets._tables.table_file import TableFile

FIGURE = re.compile(r"[-+]?\d[\d.,:/ -]*")
YEAR = re.compile(r"(19|20)\d\d")


class Row(NamedTuple):
    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def figures(self) -> list[str]:
        return [cell for cell in self.filled if FIGURE.fullmatch(cell)]

    def cell(self, index: int) -> str:
        return self.cells[index].strip() if index < len(self.cells) else ""

    def __str__(self) -> str:
        return f"row {self.number} ({cut(', '.join(self.filled))!r})"


class Merge(NamedTuple):
    """Merged cells: the first and last row's number, and the first and last column's index."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class Formulas:
    """The numbers of the rows whose figures are all formulas, one of which works on other rows of its column."""

    sums: set[int] = field(default_factory=set)
    others: set[int] = field(default_factory=set)


def column_span(file: TableFile) -> slice:
    """The columns that the options select."""
    if file.columns is None:
        return slice(0, None)
    first, last = map(column_index, file.columns.split(":"))
    return slice(first, last + 1)


def selected(rows: Iterable[Row], file: TableFile) -> Iterator[Row]:
    """Cut rows to the part of the file that the options select."""
    if last := file.last_data_row:
        rows = takewhile(lambda row: row.number <= last, rows)
    if file.columns:
        span = column_span(file)
        rows = (Row(row.number, row.cells[span]) for row in rows)
    return iter(rows)


def listed(rows: Sequence[Row]) -> str:
    """A few rows for a note, which include the last."""
    if len(rows) <= 6:
        return ", ".join(map(str, rows))
    return f"{', '.join(map(str, rows[:5]))}, {len(rows) - 6:,} more and {rows[-1]}"
