"""What a user says about a file."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Literal, TypeAlias

from skills_di.errors import DeclarationError
from skillsets._plain_arguments import require_values
from skillsets._tables.names import column_index, folded

_LAST_ROW = 1_000_000
_MOST_HEADER_ROWS = 10
_FORMATS = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".xlsx": "xlsx"}


class Unreadable(Exception):
    """A file cannot be read, or not without a guess. The model sees the message, so it never holds the path."""


@dataclass(frozen=True)
class TableFile:
    """A file, and the options that settle how to read it. What is left out is worked out from the file.

    Attributes:
        path: Where the file is. A relative path starts from the present working folder.
        format: For a file whose extension does not say.
        sheet: The name of a workbook's sheet.
        encoding: A Python codec name, such as "cp1251".
        delimiter: The character between fields.
        quoted: False if quotation marks are ordinary text.
        header_row: The row that names the columns, counted from 1; 0 if there is none.
        header_rows: How many rows the header has, from its first. Their names are joined, as in "2024 Q1".
        first_data_row: The row where data starts, to leave out a row of units.
        last_data_row: The row where data ends, above another table.
        columns: The columns to read, such as "E:G", beside another table.
        skip_footer: How many rows to leave out at the end, such as totals. Empty rows do not count.
        totals: "keep" reads totals as data. "drop" also leaves out the rows that only may be totals.
        fill_down: Columns in which an empty cell means the same as the one above.
        decimal: The decimal mark.
        day_first: Whether 01/02/2024 is in February.
        text_columns: Columns to keep as text, whatever they look like.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    format: Literal["csv", "tsv", "parquet", "xlsx"] | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoted: bool = True
    header_row: int | None = None
    header_rows: int | None = None
    first_data_row: int | None = None
    last_data_row: int | None = None
    columns: str | None = None
    skip_footer: int | None = None
    totals: Literal["keep", "drop"] | None = None
    fill_down: Sequence[str] = ()
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    text_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_values(**{field.name: getattr(self, field.name) for field in fields(self)})
        if not isinstance(self.path, str | os.PathLike):
            raise DeclarationError(f"a table's file must be a path or a TableFile, not {type(self.path).__name__}.")
        path = Path(self.path).expanduser().absolute()
        object.__setattr__(self, "path", path)
        object.__setattr__(self, "format", self.format or _FORMATS.get(path.suffix.lower()))
        if problem := self._problem() or self._layout_problem():
            raise DeclarationError(f"TableFile({path.name!r}): {problem}.") from ValueError(problem)
        object.__setattr__(self, "fill_down", tuple(self.fill_down))
        object.__setattr__(self, "text_columns", tuple(self.text_columns))

    def _problem(self) -> str | None:
        if self.format not in _FORMATS.values():
            return 'the format is not known. Pass format="csv", "tsv", "parquet" or "xlsx"'
        for option in "sheet", "encoding", "delimiter", "columns":
            if not isinstance(getattr(self, option), str | None):
                return f"{option} must be text"
        if not (isinstance(self.quoted, bool) and isinstance(self.day_first, bool | None)):
            return "quoted and day_first must be True or False"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            return "delimiter must be one character, other than a quotation mark or a line end"
        if self.decimal not in (None, ".", ","):
            return 'decimal must be "." or ","'
        for option in "text_columns", "fill_down":
            if isinstance(names := getattr(self, option), str) or not isinstance(names, Iterable):
                return f"{option} must be a list of names"
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            return f"Python has no encoding named {self.encoding!r}"
        return None

    def _layout_problem(self) -> str | None:
        for option, least, most in (
            ("header_row", 0, _LAST_ROW),
            ("header_rows", 1, _MOST_HEADER_ROWS),
            ("first_data_row", 1, _LAST_ROW),
            ("last_data_row", 1, _LAST_ROW),
            ("skip_footer", 0, _LAST_ROW),
        ):
            value = getattr(self, option)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                return f"{option} must be a whole number from {least} to {most:,}"
        if self.last_data_row and self.last_data_row < (self.first_data_row or (self.header_row or 0) + 1):
            return "last_data_row is above the first row of data"
        if self.header_rows and self.header_row == 0:
            return "header_row=0 says that there is no header, so leave header_rows out"
        if self.totals not in (None, "keep", "drop"):
            return 'totals must be "keep" or "drop"'
        if self.columns is not None:
            span = re.fullmatch(r"([A-Za-z]{1,3}):([A-Za-z]{1,3})", self.columns)
            if not span or column_index(span[1]) > column_index(span[2]):
                return 'columns must be the letters of the first and the last, such as "E:G"'
        return None


Files: TypeAlias = Mapping[str, str | os.PathLike[str] | TableFile]


def named_files(files: Files) -> dict[str, TableFile]:
    """Check a user's files, and give each plain path the default options."""
    if not isinstance(files, Mapping) or not all(isinstance(name, str) and name.strip() for name in files):
        raise DeclarationError('Tables takes a mapping of table names to files, as in {"sales": "sales.csv"}.')
    if len({folded(name) for name in files}) < len(files):
        raise DeclarationError(f"SQL ignores case, so two of the table names {list(files)} are the same. Rename one.")
    return {name: file if isinstance(file, TableFile) else TableFile(file) for name, file in files.items()}
