"""The `Tables` skill."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any

from pydantic import Field

from skills_di import (
    Call,
    DataTables,
    File,
    IgnoreDepends,
    SkillSet,
    current_call,
    data_tables,
    session_files,
    view_action,
)
from skills_di.authoring import query_slot
from skills_di.errors import DeclarationError, ToolError
from skillsets._owners import owner_key
from skillsets._plain_arguments import require_values
from skillsets._stopping import OnStop
from skillsets._tables.backend import Backend
from skillsets._tables.loaders import session_holdings, table_files
from skillsets._tables.names import cut, identifier
from skillsets._tables.options import ReadOptions
from skillsets._tables.storage import Holdings
from skillsets._tables.table_file import Files, TableFile, named_files
from skillsets._tables.uploads import named_uploads
from skillsets._tables.workspace import Workspace

_MAX_PREVIEW_ROWS = 1000
_EXAMPLE_ROWS = 5
_DESCRIBED_COLUMNS = 200


class _Sources:
    """What is in scope for one call, apart from the skill's own files."""

    def __init__(
        self,
        session: tuple[Backend, Holdings] = IgnoreDepends(session_holdings, cast=False),
        files: Files = IgnoreDepends(table_files, cast=False),
        data: DataTables = IgnoreDepends(data_tables),
        uploads: Sequence[File] = IgnoreDepends(session_files, cast=False),
        call: Call = IgnoreDepends(current_call),
        on_stop: OnStop = IgnoreDepends(query_slot, cast=False),
    ) -> None:
        self._backend, self._holdings = session
        if self._holdings.tenant is None:
            self._holdings.tenant = owner_key(call.identity) if call.identity else object()
        self._files = named_files(files)
        self._data, self._uploads, self._on_stop = data, uploads, on_stop

    def beside(self, files: dict[str, TableFile]) -> AbstractContextManager[Workspace]:
        given = files | self._files
        uploads = named_uploads(self._uploads, [*given, *self._data])
        return Workspace(self._backend, self._holdings, given, uploads, self._data, self._on_stop).serving()


class Tables(SkillSet):
    """Answer questions about tables of data. List them, describe one before you query it, and read the notes.

    A result shows only its first rows, so count, add and filter in SQL. To build on a whole result, give it a name
    with keep_as, and use that as a table in a later call.
    """

    def __init__(self, files: Files | None = None, *, preview_rows: int = 20) -> None:
        """The tables are these files, the session's uploads and its data tables. Each is read when first needed.

        Args:
            files: A path or a `TableFile` for each table's name.
            preview_rows: How many rows of a result the model is shown, from 1 to 1,000.
        """
        require_values(files=files, preview_rows=preview_rows)
        if not (isinstance(preview_rows, int) and 1 <= preview_rows <= _MAX_PREVIEW_ROWS):
            raise DeclarationError(f"Tables: preview_rows must be a whole number from 1 to {_MAX_PREVIEW_ROWS}.")
        self._files = named_files({} if files is None else files)
        self._preview_rows = preview_rows

    @view_action
    def list_tables(self, sources: _Sources = IgnoreDepends(_Sources)) -> list[dict[str, Any]]:
        """List the tables, with their numbers of rows and their column names."""
        with sources.beside(self._files) as workspace:
            return [_summary(workspace, name) for name in workspace.names()]

    @view_action(parallel=False)
    def describe_table(
        self, table: str, sources: _Sources = IgnoreDepends(_Sources), *, options: ReadOptions | None = None
    ) -> dict[str, Any]:
        """Show a table's columns and their types, its first rows, and notes on how it was read.

        Args:
            table: The table's name.
            options: How to read its file from now on, if a note or an error asks. They replace your earlier ones.
        """
        with sources.beside(self._files) as workspace:
            if options is not None:
                workspace.settle(table, options)
            result = workspace.run(f"FROM {identifier(table)}", min(_EXAMPLE_ROWS, self._preview_rows))
            columns = workspace.columns(table)
        if len(columns) > _DESCRIBED_COLUMNS:
            result["notes"].append(f"Only {_DESCRIBED_COLUMNS} types are shown. Query DESCRIBE for the others.")
        return {"types": {cut(name, 200): cut(kind, 200) for name, kind in columns[:_DESCRIBED_COLUMNS]}, **result}

    @view_action(parallel=False)
    def sort_table(
        self,
        table: str,
        by: Annotated[list[str], Field(min_length=1)],
        descending: bool = False,
        keep_as: str | None = None,
        sources: _Sources = IgnoreDepends(_Sources),
    ) -> dict[str, Any]:
        """Sort a table's rows, with empty values last. The table itself is not changed.

        Args:
            table: The table's name.
            by: Column names, the most significant first.
            descending: Put the largest first.
            keep_as: A name under which to keep the whole result as a table.
        """
        order = ", ".join(f"source.{identifier(column)} {'DESC' if descending else 'ASC'} NULLS LAST" for column in by)
        with sources.beside(self._files) as workspace:
            return workspace.run(f"FROM {identifier(table)} AS source ORDER BY {order}", self._preview_rows, keep_as)

    @view_action(parallel=False)
    def query(
        self, sql: str, keep_as: str | None = None, sources: _Sources = IgnoreDepends(_Sources)
    ) -> dict[str, Any]:
        """Run SQL over the tables, and show the number of rows in the result and the first of them.

        Args:
            sql: One SELECT statement in DuckDB's dialect.
            keep_as: A name under which to keep the whole result as a table.
        """
        with sources.beside(self._files) as workspace:
            return workspace.run(sql, self._preview_rows, keep_as)


def _summary(workspace: Workspace, table: str) -> dict[str, Any]:
    names = {"table": table} | ({"file": name} if (name := workspace.uploaded_as(table)) else {})
    try:
        workspace.open(table)
    except ToolError as error:  # One bad file must not hide the others.
        return {**names, "error": str(error)}
    columns = cut(", ".join(name for name, _ in workspace.columns(table)), 500)
    return {**names, "row_count": workspace.count(table), "columns": columns}
