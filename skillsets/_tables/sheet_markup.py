"""What a sheet's XML says beyond the values that calamine gives: formulas, errors, hidden rows and currencies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from skillsets._tables.formulas import Formula, read_formula
from skillsets._tables.grid import Grid
from skillsets._tables.names import column_index, column_names, cut
from skillsets._tables.notations import UNIT
from skillsets._tables.rows import Formulas, column_span
from skillsets._tables.table_file import TableFile

_LOCALE = re.compile(r"\[\$([^\]-]*+)[^\]]*+\]|_.")
_LONGEST_FORMAT = 255  # Excel's own limit.
_PLACE = re.compile(r"([A-Za-z]{1,3})([0-9]{1,7})")
_FILLED_DOWN = 4


@dataclass
class Markup:
    """Cells by row number and column index."""

    formulas: dict[tuple[int, int], Formula] = field(default_factory=dict)
    uncomputed: list[tuple[int, int]] = field(default_factory=list)
    errors: list[tuple[int, int]] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    units: dict[tuple[int, int], str] = field(default_factory=dict)
    damaged: bool = False

    def total_rows(self, values: Sequence[Sequence[object]], file: TableFile) -> Formulas:
        """Rows that are worked out from other rows. One with a number typed into it may still be data."""
        columns = range(len(values[0]) if values else 0)[column_span(file)]
        series = self._series()
        adds: dict[int, bool] = {}
        for (number, index), formula in self.formulas.items():
            if formula.derived and index in columns and 0 < number <= len(values) and (number, index) not in series:
                adds[number] = formula.adds or adds.get(number, False)
        found = Formulas()
        for number, is_sum in adds.items():
            row = values[number - 1]
            typed = any(type(row[one]) in (int, float) and (number, one) not in self.formulas for one in columns)
            (found.sums if is_sum and not typed else found.others).add(number)
        return found

    def _series(self) -> set[tuple[int, int]]:
        """Cells that each carry on from the one above, as row counters and forecasts do. They are data."""
        cells = sorted((index, number) for (number, index), formula in self.formulas.items() if formula.continues)
        runs = [list(run) for _, run in groupby(enumerate(cells), lambda one: (one[1][0], one[1][1] - one[0]))]
        return {(number, index) for run in runs if len(run) >= _FILLED_DOWN for _, (index, number) in run}

    def notes(self, grid: Grid, file: TableFile) -> list[str]:
        """Say which of the table's cells have no value to be trusted."""
        names = dict(enumerate(column_names(grid.labels), column_span(file).start))

        def is_read(number: int) -> bool:
            return grid.first_row <= number <= (file.last_data_row or number) and number not in grid.left_out

        notes = []
        if self.damaged:
            notes.append(
                "The workbook is irregular, so its formulas, errors, hidden rows and currencies were not checked. "
                "Look for totals and NULL before adding, or have the file saved by a spreadsheet program."
            )
        uncomputed: dict[int, list[int]] = {}
        for number, index in self.uncomputed:
            if index in names and is_read(number):
                uncomputed.setdefault(index, []).append(number)
        for index, numbers in sorted(uncomputed.items())[:5]:
            notes.append(
                f"In column {cut(names[index])!r}, {len(numbers):,} formulas seem to have no stored result, and are "
                f"NULL or 0, so sums miss them. Row {numbers[0]} has ={cut(self.formulas[numbers[0], index].text)}. "
                "Work them out in SQL, or have the file saved by a spreadsheet program."
            )
        if others := [names[index] for index in sorted(uncomputed)[5:]]:
            notes.append(f"So do formulas in {cut(str(others), 200)}.")
        if errors := [(number, names[index]) for number, index in self.errors if index in names and is_read(number)]:
            notes.append(
                f"{len(errors):,} cells hold errors such as #DIV/0!, and are NULL, so sums miss them. "
                f"The first is in row {errors[0][0]} of column {cut(errors[0][1])!r}."
            )
        if hidden := list(filter(is_read, self.hidden_rows)):
            notes.append(
                f"{len(hidden):,} rows are hidden or filtered out in the sheet, from row {hidden[0]} on. They were "
                "read, so sums may be higher than those that its user sees."
            )
        units: dict[int, set[str]] = {}
        for (number, index), unit in self.units.items():
            if index in names and is_read(number):
                units.setdefault(index, set()).add(unit)
        return notes + [
            f"Column {cut(names[index])!r} is formatted in {' and '.join(sorted(found))}, which its numbers do not "
            "show. A sum would mix them."
            for index, found in units.items()
            if len(found) > 1
        ]


def read_markup(stream: IO[bytes], sheet: str) -> Markup:
    """Calamine forgives faults that these parsers do not. A sheet that it has read is not refused for them."""
    try:
        with ZipFile(stream) as archive, archive.open(_part(archive, sheet)) as part:
            return _SheetReader(_units_of_styles(archive)).read(part)
    except (BadZipFile, LookupError, ValueError, ElementTree.ParseError, expat.ExpatError):
        return Markup(damaged=True)


class _SheetReader:
    """Stream through a sheet's XML. Few cells are of use, so text and end tags are followed only after a formula."""

    def __init__(self, units: dict[str, str]) -> None:
        self._units = units if len(set(units.values())) > 1 else {}
        self._markup = Markup()
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.buffer_text = True
        self._row = 0
        # A cell need not say where it is. It then follows the last one that did.
        self._anchor, self._steps = "", -1
        self._cell: dict[str, str] = {}
        self._group: str | None = None
        self._shared: dict[str, Formula] = {}
        self._text: list[str] = []
        self._parts: dict[str, str] = {}
        self._zeros: list[tuple[int, int]] = []

    def read(self, part: IO[bytes]) -> Markup:
        # Expat scans an unfinished tag again for each piece, so the pieces are large.
        while piece := part.read(1 << 24):
            self._parser.Parse(piece)
        self._parser.Parse(b"", True)
        # Libraries that cannot calculate store 0 for every formula.
        if len(self._zeros) == len(self._markup.formulas):
            self._markup.uncomputed = self._zeros
        return self._markup

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell = attributes
            if "r" in attributes:
                self._anchor, self._steps = attributes["r"], 0
            else:
                self._steps += 1
            if attributes.get("t") == "e":
                self._markup.errors.append(self._place())
        elif tag == "v":
            if self._units and (unit := self._units.get(self._cell.get("s", "0"))):
                self._markup.units[self._place()] = unit
        elif tag == "row":
            self._row, self._anchor, self._steps = int(attributes.get("r", self._row + 1)), "", -1
            if attributes.get("hidden") in ("1", "true"):
                self._markup.hidden_rows.append(self._row)
        elif tag == "f":
            # The rules for validation after the last row have formulas too, but no cell ends there to record them.
            self._group = attributes.get("si")
            self._parser.CharacterDataHandler = self._text.append
            self._parser.EndElementHandler = self._end

    def _place(self) -> tuple[int, int]:
        if anchor := _PLACE.fullmatch(self._anchor):
            return int(anchor[2]), column_index(anchor[1]) + self._steps
        return self._row, self._steps

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        self._parts[tag] = "".join(self._text).strip()
        self._text.clear()
        if tag == "c":
            self._parser.CharacterDataHandler = self._parser.EndElementHandler = None
            self._add_formula(self._parts.get("f", ""), self._parts.get("v") or self._parts.get("t"))
            self._parts.clear()

    def _add_formula(self, text: str, result: str | None) -> None:
        place = self._place()
        formula = read_formula(text, *place)
        if self._group is not None:  # Only the first cell of a filled range has the text.
            formula = self._shared.setdefault(self._group, formula)
        self._markup.formulas[place] = formula
        # A formula whose result is text may give "".
        if result is None and self._cell.get("t") != "str":
            self._markup.uncomputed.append(place)
        elif result == "0":
            self._zeros.append(place)


def _part(archive: ZipFile, sheet: str) -> str:
    """The name of the archive's file that holds a sheet."""
    parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book, links = (
        ElementTree.fromstring(archive.read(parts[name])) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    ids = {
        entry.get("name"): value
        for entry in book.iterfind(".//{*}sheet")
        for key, value in entry.items()
        if key.endswith("}id")
    }
    target = {link.get("Id"): link.get("Target", "") for link in links}[ids[sheet]].lower()
    return parts["xl/" + target.lstrip("/").removeprefix("xl/")]


def _units_of_styles(archive: ZipFile) -> dict[str, str]:
    """The currency that each style shows, if it names one, by the style's number."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/{*}numFmt")}
    # These built-in formats show the currency of whoever opens the file.
    codes = dict.fromkeys(("5", "6", "7", "8", "42", "44"), "$") | codes
    units = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = _LOCALE.sub(r"\1", codes.get(style.get("numFmtId"), "")[:_LONGEST_FORMAT])
        if (unit := re.search(UNIT, code)) and unit[0] != "%":
            units[str(number)] = unit[0]
    return units
