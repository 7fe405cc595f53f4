"""Read a sheet of an xlsx workbook."""

from pathlib import Path

from duckdb import DuckDBPyConnection
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from skillsets._tables.grid import HEAD_ROWS, Grid, Row, find_table, load_rows
from skillsets._tables.table_file import TableFile, Unreadable


def read_workbook(db: DuckDBPyConnection, file: TableFile, scratch: Path) -> Grid:
    """Load a sheet's cells as text, since people type numbers and dates into text cells too."""
    try:
        with open(file.path, "rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet, notes = _choose_sheet(book, file.sheet)
            values = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise Unreadable("it is empty, damaged, protected by a password or not a workbook. Save it again") from error

    rows = [Row(number, [_text(value) for value in row]) for number, row in enumerate(values, 1)]
    top = sheet.start[0] if sheet.start else 0
    grid = find_table(rows[: max(top, file.header_row or 0) + HEAD_ROWS], file)
    load_rows(db, grid, rows, scratch / "sheet")
    grid.notes += notes
    grid.point_columns = {
        index
        for row in values[grid.first_row - 1 :]
        for index, value in enumerate(row)
        if isinstance(value, float) and not value.is_integer()
    }
    return grid


def _choose_sheet(book: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    if name is not None:
        if name not in book.sheet_names:
            raise Unreadable(f"it has no sheet {name!r}. Set TableFile(sheet=...) to one of {book.sheet_names}")
        return book.get_sheet_by_name(name), []
    visible = [
        book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    used = [sheet for sheet in visible if sheet.height]
    tables = [sheet for sheet in used if sheet.height > 1 and sheet.width > 1] or used
    if not tables:
        raise Unreadable("it is empty")
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise Unreadable(f"several sheets hold a table. Set TableFile(sheet=...) to one of {names}")
    return tables[0], [f"Only the sheet {tables[0].name!r} was read."] if len(used) > 1 else []


def _text(value: object) -> str:
    # A workbook stores every number as a float.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    return str(value)
