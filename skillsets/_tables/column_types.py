"""Give each column of `cells` the type that all its values fit. Nothing is judged from a sample."""

import re
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_names, cut, identifier, literal
from skillsets._tables.notations import MISSING, NOTATIONS, Notation
from skillsets._tables.table_file import TableFile, Unreadable

_MISSING_SQL = ", ".join(map(literal, MISSING))
_QUANTITY = re.compile(r"[-+(\u2212]?([$€£¥₹] ?|[A-Z]{3} )?-?\d[\d.,:/ -]*(\)|%| ?[$€£¥₹]| ?[^\d\s]{1,4})?")
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date|day|datum)(?![a-z])")
_ID = re.compile(r"\+?\d+")


@dataclass
class _Column:
    source: str
    name: str
    fitting: list[Notation] = field(default_factory=list)


def typed_select(db: DuckDBPyConnection, grid: Grid, file: TableFile) -> str:
    """Return the query that reads `cells` with names and types. What a reader should know is added to the notes."""
    names = column_names(grid.labels)
    if unknown := [name for name in file.text_columns if name not in names]:
        raise Unreadable(f"text_columns names {unknown[0]!r}, but its columns are {cut(str(names), 500)}")

    columns = []
    for index, name in enumerate(names):
        column = _Column(f"c{index}", name)
        if not grid.labels[index].strip() and _first(db, column, "true") is None:
            continue
        columns.append(column)
        if name not in file.text_columns:
            settled = {"decimal": "." if index in grid.point_columns else file.decimal, "day_first": file.day_first}
            _fit(db, column, settled, grid.notes)
    if not columns:
        raise Unreadable("it is empty")

    # What one column proves about the file's habits settles the others. A workbook's own numbers prove nothing.
    witnesses = [column for column in columns if int(column.source[1:]) not in grid.point_columns]
    proven = {column.fitting[0].option for column in witnesses if len(column.fitting) == 1}
    values = [f"{_value(db, column, proven, grid)} AS {identifier(column.name)}" for column in columns]
    return f"SELECT {', '.join(values)} FROM cells"


def _first(db: DuckDBPyConnection, column: _Column, condition: str) -> str | None:
    query = f"SELECT {column.source} FROM cells WHERE {column.source} IS NOT NULL AND {condition} LIMIT 1"
    rows = db.execute(query).fetchall()
    return rows[0][0] if rows else None


def _fit(db: DuckDBPyConnection, column: _Column, settled: dict[str, object], notes: list[str]) -> None:
    """Find the first notation that all of the column is in, and its rival if that fits too."""
    present = f"{column.source} NOT IN ({_MISSING_SQL})"
    sample = [row[0] for row in db.execute(f"SELECT {column.source} FROM cells WHERE {present} LIMIT 50").fetchall()]
    if not sample:
        return
    misfit = None
    for notation in NOTATIONS:
        if notation.option and settled[notation.option[0]] not in (None, notation.option[1]):
            continue
        if column.fitting and not _are_rivals(column.fitting[0], notation):
            continue
        if all(map(notation.matches, sample)):
            misfit = _first(db, column, f"{present} AND {notation.misfit(column.source)}")
            if misfit is None:
                column.fitting.append(notation)
                if len(column.fitting) == 2:
                    break

    if column.fitting:
        if marker := _first(db, column, f"NOT ({present})"):
            notes.append(f"In column {cut(column.name)!r}, markers such as {marker!r} were read as NULL.")
        if _DATE_NAME.search(column.name) and all(re.fullmatch(r"[2-5][0-9]{4}", text) for text in sample):
            notes.append(f"Column {cut(column.name)!r} may be a spreadsheet's dates: days since 1899-12-30.")
    elif example := _stumbling_block(sample, misfit):
        notes.append(
            f"Column {cut(column.name)!r} looks like numbers or dates, but is text because of values such as "
            f"{cut(example)!r}. Convert it before sorting or adding."
        )


def _are_rivals(one: Notation, other: Notation) -> bool:
    return bool(one.option and other.option and one.option[0] == other.option[0] and one.option != other.option)


def _stumbling_block(sample: list[str], misfit: str | None) -> str | None:
    """A value that kept a column of quantities from getting a type; None for a column of words or ids."""
    strange = [text for text in sample if not any(notation.matches(text) for notation in NOTATIONS)]
    quantities = len(sample) - sum(not _QUANTITY.fullmatch(text) for text in strange)
    example = misfit or (strange or sample)[0]
    is_id = example.isascii() and all(map(_ID.fullmatch, [example, *sample]))
    return example if quantities * 2 >= len(sample) and not is_id else None


def _value(db: DuckDBPyConnection, column: _Column, proven: set[tuple[str, object] | None], grid: Grid) -> str:
    """SQL for the column, once any choice between rival notations is settled."""
    source, fitting = column.source, column.fitting
    if not fitting:
        return source
    present = f"{source} NOT IN ({_MISSING_SQL})"
    if len(fitting) == 2 and (text := _first(db, column, f"{fitting[0].value(source)} <> {fitting[1].value(source)}")):
        if by_convention := grid.comma_separated and "." in text:
            proven = proven | {("decimal", ".")}
        chosen = [notation for notation in fitting if notation.option in proven]
        if len(chosen) != 1:
            options = [f"{option[0]}={option[1]!r}" for notation in fitting if (option := notation.option)]
            raise Unreadable(
                f"{text!r} in column {cut(column.name)!r} can be read in two ways, and nothing in the file says which. "
                f"Set TableFile({options[0]}) or {options[1]}, or list the column in text_columns"
            )
        fitting = chosen
        if (option := chosen[0].option) and not by_convention:
            grid.notes.append(f"Column {cut(column.name)!r} was read with {option[0]}={option[1]!r}, like the others.")
    return f"CASE WHEN {present} THEN {fitting[0].value(source)} END"
