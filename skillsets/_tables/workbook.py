"""Read a sheet of an xlsx workbook."""

from datetime import timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from skillsets._tables.grid import HEAD_ROWS, Grid, data_rows, find_table, load_rows
from skillsets._tables.layout import survey
from skillsets._tables.merged_cells import spread_merges
from skillsets._tables.options import SessionFile
from skillsets._tables.rows import Merge, Row, column_span, selected
from skillsets._tables.sheet_markup import read_markup
from skillsets._tables.table_file import TableFile, Unreadable


def read_workbook(db: DuckDBPyConnection, file: TableFile, scratch: Path) -> Grid:
    """Load a sheet's cells as text, since people type numbers and dates into text cells too."""
    try:
        with open(file.path, "rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet, notes = _choose_sheet(book, file)
            values = sheet.to_python(skip_empty_area=False)
            markup = read_markup(stream, sheet.name)
    except CalamineError as error:
        raise Unreadable("it is empty, damaged, protected by a password or not a workbook. Save it again") from error

    rows = list(selected((Row(number, list(map(_text, row))) for number, row in enumerate(values, 1)), file))
    span = column_span(file)
    merges = [
        Merge(top + 1, bottom + 1, left - span.start, right - span.start)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or []
        if left >= span.start
    ]
    start = sheet.start[0] if sheet.start else 0
    grid = find_table(rows[: max(start, file.header_row or 0) + HEAD_ROWS], file, merges)
    spread_merges(rows, merges, grid, file)
    survey(rows, grid, file, markup.total_rows(values, file))
    load_rows(db, grid, data_rows(rows, grid, file), scratch / "sheet")
    grid.notes += markup.notes(grid, file) + notes
    grid.point_columns = {
        index
        for row in values[grid.first_row - 1 : file.last_data_row]
        for index, value in enumerate(row[span])
        if isinstance(value, float) and not value.is_integer()
    }
    return grid


def _choose_sheet(book: CalamineWorkbook, file: TableFile) -> tuple[CalamineSheet, list[str]]:
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if file.sheet is not None:
        allowed = shown if isinstance(file, SessionFile) else book.sheet_names
        if file.sheet not in allowed:
            raise Unreadable(f"it has no sheet {file.sheet!r}. Set TableFile(sheet=...) to one of {allowed}")
        return book.get_sheet_by_name(file.sheet, load_merged_cells=True), []
    visible = [book.get_sheet_by_name(name, load_merged_cells=True) for name in shown]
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
    if isinstance(value, timedelta):
        minutes, milliseconds = divmod(round(abs(value).total_seconds() * 1000), 60_000)
        seconds = f"{milliseconds / 1000:06.3f}".removesuffix(".000")
        return f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds}"
    return str(value)
