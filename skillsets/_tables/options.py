"""What a model may say about a file, for its own session."""

from dataclasses import dataclass, fields
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from skills_di.errors import DeclarationError, ToolError
from skillsets._tables.table_file import TableFile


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
        settled = {one.name: value for one in fields(file) if (value := getattr(file, one.name)) != one.default}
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
