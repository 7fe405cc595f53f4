"""What a sheet's XML says beyond the values that calamine gives: formulas, errors, hidden rows and currencies."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from skillsets._tables.grid import Grid
from skillsets._tables.names import column_index, column_letters, column_names, cut
from skillsets._tables.notations import UNIT
from skillsets._tables.rows import Formulas, column_span
from skillsets._tables.table_file import TableFile

# Parsing every cell a second time would double the time to read a sheet. These patterns stop only at the few of use.
_FORMULA = re.compile(
    r"c ([^<>]*+)>\s*+<(?:\w++:)?f\b([^>]*?)(?:/>|>([^<]*+)</[\w:]++>)\s*+(?:<(?:\w++:)?v\b[^>]*+>([^<]*+))?"
)
_ERROR = re.compile(r"""<(?:\w+:)?c ([^>]*\bt=["']e["'][^>]*)>""")
_HIDDEN_ROW = re.compile(r"""<(?:\w+:)?row ([^>]*\bhidden=["'](?:1|true)["'][^>]*)>""")
_STYLED = re.compile(r"""<(?:\w+:)?c ([^>]*\bs=["'](\d+)["'][^>/]*)>""")
_LOCALE = re.compile(r"\[\$([^\]-]*)[^\]]*\]|_.")
_PLACE = re.compile(r"""\br=["']([A-Z]*)(\d+)""")
_SHARED = re.compile(r"""\bsi=["'](\d+)""")
_REFERENCE = re.compile(r"(?<![\w!:])([A-Z]{1,3})(\d+)(?::([A-Z]{1,3})(\d+))?(?![\w(!])")
_ADDS = re.compile(r"\+?(SUM\(|SUBTOTAL\((9|109),)[^()]*\)|\+?[A-Z]+\d+(\+[A-Z]+\d+)+|SUBTOTAL\(\d+,\w*\[.*\]\)")


@dataclass
class Markup:
    """Cells by row number and column index. A formula comes with its text."""

    formulas: dict[tuple[int, int], str] = field(default_factory=dict)
    sums: set[tuple[int, int]] = field(default_factory=set)
    derived: set[tuple[int, int]] = field(default_factory=set)
    uncomputed: list[tuple[int, int]] = field(default_factory=list)
    errors: list[tuple[int, int]] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    units: dict[tuple[int, int], str] = field(default_factory=dict)

    def total_rows(self, values: Sequence[Sequence[object]], file: TableFile) -> Formulas:
        """Rows that are worked out from other rows. One with a number typed into it may still be data."""
        found = Formulas()
        columns = range(len(values[0]) if values else 0)[column_span(file)]
        for number, index in self.derived:
            if index in columns and number <= len(values):
                row = values[number - 1]
                typed = any(isinstance(row[one], float) and (number, one) not in self.formulas for one in columns)
                (found.sums if (number, index) in self.sums and not typed else found.others).add(number)
        return found

    def notes(self, grid: Grid, file: TableFile) -> list[str]:
        """Say which of the table's cells have no value to be trusted."""
        names = dict(enumerate(column_names(grid.labels), column_span(file).start))

        def is_read(number: int) -> bool:
            return grid.first_row <= number <= (file.last_data_row or number) and number not in grid.left_out

        notes = []
        for index in sorted({index for _, index in self.uncomputed} & names.keys())[:5]:
            if numbers := [number for number, one in self.uncomputed if one == index and is_read(number)]:
                notes.append(
                    f"In column {cut(names[index])!r}, {len(numbers):,} formulas seem to have no stored result, and "
                    f"are NULL or 0, so sums miss them. Row {numbers[0]} has ={cut(self.formulas[numbers[0], index])}. "
                    "Work them out in SQL, or have the file saved by a spreadsheet program."
                )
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
    with ZipFile(stream) as archive:
        text = archive.read(_part(archive, sheet)).decode(errors="replace")
        units = _units_of_styles(archive)
    markup = Markup()
    if len(set(units.values())) > 1:
        styled = [(cell, units[style]) for cell, style in _STYLED.findall(text) if style in units]
        markup.units = {place: unit for cell, unit in styled if (place := _place(cell))}
    if "</f>" in text or ":f>" in text:
        _read_formulas(text, markup)
    if 't="e"' in text or "t='e'" in text:
        markup.errors = [place for cell in _ERROR.findall(text) if (place := _place(cell))]
    if "hidden=" in text:
        markup.hidden_rows = [place[0] for row in _HIDDEN_ROW.findall(text) if (place := _place(row))]
    return markup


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
        code = _LOCALE.sub(r"\1", codes.get(style.get("numFmtId"), ""))
        if (unit := re.search(UNIT, code)) and unit[0] != "%":
            units[str(number)] = unit[0]
    return units


def _place(attributes: str) -> tuple[int, int] | None:
    place = _PLACE.search(attributes)
    return (int(place[2]), column_index(place[1])) if place else None


def _read_formulas(text: str, markup: Markup) -> None:
    shared: dict[str, tuple[str, bool]] = {}
    zeros = []
    for cell, attributes, source, result in _FORMULA.findall(text):
        if not (place := _place(cell)):
            continue
        formula = html.unescape(source)
        # Most formulas work along their own row, and do not name their own column.
        names_column = column_letters(place[1]) in formula.upper() or "[" in formula
        derived = names_column and _works_on_its_column(formula.replace("$", ""), *place)
        if attributes and (group := _SHARED.search(attributes)):  # Only the first cell of a filled range has the text.
            formula, derived = shared.setdefault(group[1], (formula, derived))
        markup.formulas[place] = formula
        if derived:
            markup.derived.add(place)
            if _ADDS.fullmatch(formula.replace("$", "").replace(" ", "").upper()):
                markup.sums.add(place)
        if not result and "str" not in cell:
            markup.uncomputed.append(place)
        elif result == "0":
            zeros.append(place)
    if len(zeros) == len(markup.formulas):  # Libraries that cannot calculate store 0 for every formula.
        markup.uncomputed = zeros


def _works_on_its_column(formula: str, number: int, index: int) -> bool:
    """Whether it uses several rows of its own column and no other column. A running balance uses another."""
    if formula.startswith("SUBTOTAL(") and "[" in formula:  # The totals row of an Excel table.
        return True
    rows = 0
    for left, top, right, bottom in _REFERENCE.findall(formula.upper()):
        if column_index(left) != index or (right and right != left) or int(top) == number:
            return False
        rows += 2 if bottom else 1
    return rows > 1
