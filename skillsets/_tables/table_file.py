"""What a user says about a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Literal, TypeAlias

from skills_di.errors import DeclarationError
from skillsets._plain_arguments import require_values
from skillsets._tables.names import folded

_LAST_ROW = 1_000_000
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
        first_data_row: The row where data starts, to leave out a row of units.
        skip_footer: How many rows to leave out at the end, such as totals. Empty rows do not count.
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
    first_data_row: int | None = None
    skip_footer: int | None = None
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
        if problem := self._problem():
            raise DeclarationError(f"TableFile({path.name!r}): {problem}.")
        object.__setattr__(self, "text_columns", tuple(self.text_columns))

    def _problem(self) -> str | None:
        if self.format not in _FORMATS.values():
            return 'the format is not known. Pass format="csv", "tsv", "parquet" or "xlsx"'
        for option in "sheet", "encoding", "delimiter":
            if not isinstance(getattr(self, option), str | None):
                return f"{option} must be text"
        if not (isinstance(self.quoted, bool) and isinstance(self.day_first, bool | None)):
            return "quoted and day_first must be True or False"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            return "delimiter must be one character, other than a quotation mark or a line end"
        if self.decimal not in (None, ".", ","):
            return 'decimal must be "." or ","'
        if isinstance(self.text_columns, str) or not isinstance(self.text_columns, Iterable):
            return "text_columns must be a list of names"
        for option, least in ("header_row", 0), ("first_data_row", 1), ("skip_footer", 0):
            value = getattr(self, option)
            if value is not None and not (isinstance(value, int) and least <= value <= _LAST_ROW):
                return f"{option} must be a whole number from {least} to {_LAST_ROW:,}"
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            return f"Python has no encoding named {self.encoding!r}"
        return None


Files: TypeAlias = Mapping[str, str | os.PathLike[str] | TableFile]


def named_files(files: Files) -> dict[str, TableFile]:
    """Check a user's files, and give each plain path the default options."""
    if not isinstance(files, Mapping) or not all(isinstance(name, str) and name.strip() for name in files):
        raise DeclarationError('Tables takes a mapping of table names to files, as in {"sales": "sales.csv"}.')
    if len({folded(name) for name in files}) < len(files):
        raise DeclarationError(f"SQL ignores case, so two of the table names {list(files)} are the same. Rename one.")
    return {name: file if isinstance(file, TableFile) else TableFile(file) for name, file in files.items()}
