"""What a model may say about a file, for its own session."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from skills_di import DataTables
from skills_di.errors import DeclarationError, ToolError
from skillsets._tables.table_file import TableFile

#: The data table that holds a session's options, so that they are stored with it. Queries do not see it.
OPTIONS_TABLE = "_table_options"
_FORMAT = 1
"""Of a row there. A reader skips rows of another, so raise it when `ReadOptions` gains a field."""


@dataclass(frozen=True)
class SessionFile(TableFile):
    """A file whose sheet a model chose, and which must therefore not be a hidden one."""


class ReadOptions(BaseModel):
    """The TableFile options that notes and errors name. Rows are the file's own, counted from 1."""

    model_config = ConfigDict(extra="forbid")

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    header_row: int | None = Field(None, description="0 if there is no header.")
    header_rows: int | None = Field(None, description="How many rows the header has.")
    first_data_row: int | None = None
    last_data_row: int | None = None
    columns: str | None = Field(None, description='Letters, such as "E:G".')
    skip_footer: int | None = None
    totals: Literal["keep", "drop"] | None = None
    fill_down: list[str] | None = Field(None, description="Columns whose empty cells repeat the value above.")
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    text_columns: list[str] | None = None

    def applied_to(self, file: TableFile) -> TableFile:
        """The same file with these options added. Those that the application set cannot be changed."""
        given = self.model_dump(exclude_none=True)
        if given and file.format == "parquet":
            raise ToolError("A Parquet file has its own columns and types, and takes no options.")
        settled = _settled(file)
        for name in "fill_down", "text_columns":
            given[name] = list(dict.fromkeys([*settled.pop(name, ()), *given.get(name, ())]))
        for name, value in given.items():
            if settled.get(name, value) != value:
                raise ToolError(f"The application set {name}={settled[name]!r} for this table. Leave {name} out.")
        try:
            return (SessionFile if self.sheet is not None and file.sheet is None else TableFile)(**given | settled)
        except DeclarationError as error:
            # The message starts with the file's name, which the model is not shown.
            raise ToolError(f"Bad option: {error.__cause__}.") from error

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.model_dump(exclude_none=True).items())


def store_options(data: DataTables, name: str, file: TableFile, options: ReadOptions) -> None:
    row = {"format": _FORMAT, "file": _key(name, file), "options": options.model_dump(exclude_none=True)}
    data.publish(OPTIONS_TABLE, [row])


def stored_options(data: DataTables, files: Mapping[str, TableFile]) -> dict[str, ReadOptions]:
    """The latest options of each of these files that has any."""
    latest = {row["file"]: row["options"] for row in data.get(OPTIONS_TABLE, []) if row.get("format") == _FORMAT}
    found = {name: latest.get(_key(name, file)) for name, file in files.items()} if latest else {}
    return {name: ReadOptions.model_validate(options) for name, options in found.items() if options}


def _settled(file: TableFile) -> dict[str, Any]:
    """Without defaults, so that a new field changes no stored key."""
    return {one.name: value for one in fields(file) if (value := getattr(file, one.name)) != one.default}


def _key(name: str, file: TableFile) -> str:
    """Options must not pass to another file that a later scope gives the same name. The hash hides the path."""
    return hashlib.sha256(json.dumps([name, _settled(file)], sort_keys=True, default=str).encode()).hexdigest()
