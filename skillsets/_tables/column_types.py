"""Give each column of `cells` the type that all its values fit. A sample only ever rules a type out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_names, cut, identifier, literal
from skillsets._tables.notations import DURATION, MISSING, NOTATIONS, NUMBERS, UNIT, Notation
from skillsets._tables.table_file import TableFile, Unreadable

_SAMPLE_ROWS = 50
_BATCH = 16
_MISSING_SQL = ", ".join(map(literal, MISSING))
_QUANTITY = re.compile(r"[-+(\u2212]?([$€£¥₹] ?|[A-Z]{3} )?-?\d[\d.,:/ -]*(\)|%| ?[$€£¥₹]| ?[^\d\s]{1,4})?")
_LENGTH_OF_TIME = re.compile(r"(?i)(\d[\d.,]* ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?),? ?)+")
_UNIT = re.compile(UNIT)
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date|day|datum)(?![a-z])")
_SERIAL_DATE = re.compile(r"[2-5][0-9]{4}")
_GROUPED_CODE = re.compile(r"\d{3}( \d{3}){2}|\d{1,3}(\.[012]\d\d){3}")
"""A telephone number or an IP address that is also a number with its thousands marked."""
_CODE = re.compile(r"[A-Za-z]+[-\d]")
"""Such as USD1, which is not an amount."""
_ID = re.compile(r"\+?\d+")


@dataclass(eq=False)
class _Column:
    index: int
    name: str
    sample: list[str] = field(default_factory=list)
    untried: list[Notation] = field(default_factory=list)
    fitting: list[Notation] = field(default_factory=list)
    misfit: str | None = None
    unit: str = ""

    @property
    def written(self) -> str:
        return f"c{self.index}"

    @property
    def source(self) -> str:
        """SQL for the text without its unit."""
        if not self.unit:
            return self.written
        bare = f"regexp_replace({self.written}, {literal(self.unit_pattern)}, '')"
        # Among percentages, a plain 5 could be 5% or 500%, so it must fit no notation.
        plain = f"{self.written} NOT LIKE '%\\%%' ESCAPE '\\' AND {self.written} NOT IN ({_MISSING_SQL})"
        return f"CASE WHEN {plain} THEN '?' ELSE {bare} END" if self.unit == "%" else bare

    @property
    def unit_pattern(self) -> str:
        gap = "[ \u00a0\u202f]{0,40}"  # Without a bound, a long run of spaces takes quadratic time.
        return f"{gap}{re.escape(self.unit)}{gap}"

    @property
    def present(self) -> str:
        return f"{self.source} NOT IN ({_MISSING_SQL})"

    def value(self, has_markers: bool) -> str:
        value = self.fitting[0].value(self.source) if self.fitting else self.written
        if self.fitting and self.unit == "%":
            value = f"round({value} / 100, 14)"
        return f"CASE WHEN {self.present} THEN {value} END" if has_markers else value


def typed_select(db: DuckDBPyConnection, grid: Grid, file: TableFile) -> str:
    """Return the query that reads `cells` with names and types. What a reader should know is added to the notes."""
    names = column_names(grid.labels)
    if unknown := [name for name in file.text_columns if name not in names]:
        raise Unreadable(f"text_columns names {unknown[0]!r}, but its columns are {cut(str(names), 500)}")
    columns = [_Column(index, name) for index, name in enumerate(names)]
    unnamed = {column: "true" for column in columns if not grid.labels[column.index].strip()}
    empty = unnamed.keys() - _find(db, unnamed).keys()
    columns = [column for column in columns if column not in empty]
    if not columns:
        raise Unreadable("it is empty")

    typed = [column for column in columns if column.name not in file.text_columns]
    _shortlist(db, typed, grid, file)
    _fit(db, typed)
    _settle(db, typed, grid)
    markers = _find(db, {column: f"NOT ({column.present})" for column in typed if column.fitting})
    grid.notes += [note for column in typed if (note := _note(column, markers.get(column)))]
    grid.unit_columns = [one.name for one in typed if one.fitting and (one.unit or DURATION in one.fitting)]

    selected = [f"{column.value(column in markers)} AS {identifier(column.name)}" for column in columns]
    return f"SELECT {', '.join(selected)} FROM cells"


def _find(db: DuckDBPyConnection, conditions: Mapping[_Column, str]) -> dict[_Column, str]:
    """Each column's first value that meets its condition, if there is one."""
    firsts = [f"arg_min(CASE WHEN {test} THEN {column.written} END, rowid)" for column, test in conditions.items()]
    found: list[str | None] = []
    # A query for each column is slow on a wide table, and one for them all is slower still.
    for start in range(0, len(firsts), _BATCH):
        found += db.execute(f"SELECT {', '.join(firsts[start : start + _BATCH])} FROM cells").fetchall()[0]
    return {column: text for column, text in zip(conditions, found, strict=True) if text is not None}


def _shortlist(db: DuckDBPyConnection, columns: list[_Column], grid: Grid, file: TableFile) -> None:
    """Rule out the notations that a column's first values, or the options, contradict."""
    head = db.execute(f"FROM cells LIMIT {_SAMPLE_ROWS}").fetchall()
    for column in columns:
        column.sample = [text for row in head if (text := row[column.index]) is not None and text not in MISSING]
    for column, text in _find(db, {column: column.present for column in columns if not column.sample}).items():
        column.sample = [text]
    for column in columns:
        given = {"decimal": "." if column.index in grid.point_columns else file.decimal, "day_first": file.day_first}
        allowed = [one for one in NOTATIONS if not one.option or given[one.option[0]] in (None, one.option[1])]
        sample = column.sample
        # Amounts in two currencies stay text, since they cannot be added.
        units = {unit for text in sample for unit in _UNIT.findall(text)}
        if len(units) == 1 and not any(map(_CODE.match, sample)):
            column.unit = units.pop()
            sample = [bare for text in sample if (bare := re.sub(column.unit_pattern, "", text)) not in MISSING]
            allowed = [one for one in allowed if one in NUMBERS]
        column.untried = [one for one in allowed if sample and all(map(one.matches, sample))]


def _fit(db: DuckDBPyConnection, columns: list[_Column]) -> None:
    """Find the first notation that all of a column is in, and its rival if that fits too."""
    while trials := {column: column.untried.pop(0) for column in columns if column.untried}:
        tests = {column: f"{column.present} AND {one.misfit(column.source)}" for column, one in trials.items()}
        misfits = _find(db, tests)
        for column, notation in trials.items():
            if column in misfits:
                column.misfit = misfits[column]
            else:
                column.fitting.append(notation)
                column.untried = [other for other in column.untried if _are_rivals(column.fitting[0], other)]
                if len(column.fitting) == 2:
                    column.untried = []


def _settle(db: DuckDBPyConnection, columns: list[_Column], grid: Grid) -> None:
    """Choose between rivals that read a column differently, by what other columns prove about the file's habits."""
    # A workbook's own numbers prove nothing about how its text was typed.
    witnesses = [column for column in columns if len(column.fitting) == 1 and column.index not in grid.point_columns]
    proven = {column.fitting[0].option for column in witnesses if not column.unit}
    disputed = [column for column in columns if len(column.fitting) == 2]
    differ = {column: " <> ".join(one.value(column.source) for one in column.fitting) for column in disputed}
    for column, text in _find(db, differ).items():
        convention = [("decimal", ".")] if grid.comma_separated and "." in text else []
        chosen = [one for one in column.fitting if one.option in proven or one.option in convention]
        if column.unit in ("$", "£", "¥", "₹") and "," in text and not chosen:
            chosen = [one for one in column.fitting if one.option == ("decimal", ".")]
        if column.unit and len(chosen) != 1:
            column.fitting, column.sample = [], []
            grid.notes.append(
                f"Column {cut(column.name)!r} is text, which sorts wrongly, since {text!r} can be read in two ways. "
                'Set decimal="." or ",".'
            )
            continue
        if len(chosen) != 1:
            raise Unreadable(
                f"{text!r} in column {cut(column.name)!r} can be read in two ways, and nothing in the file says which. "
                f"Set TableFile({column.fitting[0].setting}) or {column.fitting[1].setting}, "
                "or list the column in text_columns"
            )
        column.fitting = chosen
        if not convention and chosen[0].option in proven:
            grid.notes.append(f"Column {cut(column.name)!r} was read with {chosen[0].setting}, like the others.")


def _note(column: _Column, marker: str | None) -> str | None:
    name = repr(cut(column.name))
    if not column.sample:
        return None
    if _DATE_NAME.search(column.name) and all(map(_SERIAL_DATE.fullmatch, column.sample)):
        return f"Column {name} may be a spreadsheet's dates: days since 1899-12-30."
    if column.fitting and all(map(_GROUPED_CODE.fullmatch, column.sample)):
        return f"In column {name}, values such as {column.sample[0]!r} were read as numbers. Codes need text_columns=."
    if column.fitting and column.unit:
        meaning = "fractions: 9% is 0.09" if column.unit == "%" else f"amounts in {column.unit}"
        return f"Column {name} was read as {meaning}." + (f" Markers such as {marker!r} are NULL." if marker else "")
    if DURATION in column.fitting and not marker:
        return f"Column {name} was read as durations. For the seconds in all, use sum(epoch(...))."
    if marker:
        return f"In column {name}, markers such as {marker!r} were read as NULL."
    if not column.fitting and (example := _stumbling_block(column.sample, column.misfit)):
        return (
            f"Column {name} looks like numbers or dates, but is text because of values such as {cut(example)!r}. "
            "Convert it before sorting or adding."
        )
    return None


def _is_quantity(text: str) -> bool:
    return bool(_QUANTITY.fullmatch(_UNIT.sub("", text).strip()) or _LENGTH_OF_TIME.fullmatch(text))


def _are_rivals(one: Notation, other: Notation) -> bool:
    return bool(one.option and other.option and one.option[0] == other.option[0] and one.option != other.option)


def _stumbling_block(sample: list[str], misfit: str | None) -> str | None:
    """A value that kept a column of quantities from getting a type; None for a column of words or ids."""
    strange = [text for text in sample if not any(notation.matches(text) for notation in NOTATIONS)]
    quantities = len(sample) - sum(not _is_quantity(text) for text in strange)
    example = misfit or (strange or sample)[0]
    is_id = example.isascii() and all(map(_ID.fullmatch, [example, *sample]))
    return example if quantities * 2 >= len(sample) and not is_id else None
