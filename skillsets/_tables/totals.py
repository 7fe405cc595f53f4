"""Tell totals and subtotals from data, by their words, their arithmetic and their formulas."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from skillsets._tables.notations import UNIT
from skillsets._tables.rows import YEAR, Formulas, Row

_SUMS = (
    "(grand |sub[- ]?|sous-)?tota(l|ls|le|les|li|lt|ux|al)|sum|(zwischen|gesamt|end)?summe|(ins)?gesamt|summa|somme"
    "|soma|suma|razem|celkem|toplam|yhteensä|i alt|overall|итого|всего|合计|合計|小计|小計|总计|總計|総計|합계|소계"
)
_MEANS = "average|avg|mean|median|durchschnitt|mittelwert|moyenne|promedio"
_SPACES = " \t\n\u00a0\u202f\u3000"
#: A cell that holds such a word. The pattern suits both Python and RE2.
TOTAL_WORD = rf"(?i)(^|[{_SPACES}(:_/-])({_SUMS}|{_MEANS})($|[{_SPACES}):.,_/-])|合计|合計|小计|小計"
AT_STAKE = "If so, sums count the same amounts twice"
_WORD = re.compile(TOTAL_WORD)
_BARE_WORD = re.compile(rf"(?i)({_SUMS}|{_MEANS}):?")
_MEAN = re.compile(rf"(?i)\b({_MEANS})\b")
_NUMBER = re.compile(r"([-\u2212(+]*)(\d[\d.,]*(?:[eE][-+]\d\d?)?)([-)]?)")
_DURATION = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d))?")
_DECORATION = re.compile(rf"{UNIT}|[\s'\u2019]")
_RECENT_GROUPS = 30
_SELDOM_BY_CHANCE = 20


def amount(text: str, mark: str) -> float | None:
    """The quantity in a cell whose decimal mark is `mark`, whatever its unit."""
    if number := _NUMBER.fullmatch(text) or _NUMBER.fullmatch(_DECORATION.sub("", text)):
        try:
            value = float(number[2].replace("," if mark == "." else ".", "").replace(",", "."))
        except ValueError:
            return None
        return -value if number[1].strip("+") or number[3] else value
    if duration := _DURATION.fullmatch(text):
        return float(duration[1]) * 3600 + int(duration[2]) * 60 + int(duration[3] or 0)
    return None


def is_amount(text: str) -> bool:
    return amount(text, ".") is not None or amount(text, ",") is not None


class Totals(NamedTuple):
    """Rows that the file proves to be totals, and rows that may be."""

    proven: list[Row]
    possible: list[Row]


@dataclass(eq=False)
class _Line:
    row: Row
    amounts: dict[int, float]
    words: dict[int, str]
    label: str
    """The cell that has a word such as "total", if any has."""


def find_totals(rows: Sequence[Row], formulas: Formulas) -> Totals:
    """A formula that adds up its column proves a total, and so do words and arithmetic together. One alone does not."""
    proven, possible, data = set(formulas.sums), set(formulas.others), set[int]()
    marks = ".," if any("," in cell for row in rows for cell in row.cells) else "."
    for mark in marks:
        lines = _lines(rows, mark)
        for order in lines, lines[::-1]:  # Totals stand below their rows, or above them.
            _follow_sums(order, proven, possible, data)
            if _is_rounded_total(order):
                possible.add(order[-1].row.number)
    possible |= {line.row.number for line in _labelled(lines) if line.row.number not in data}
    possible -= proven
    return Totals([row for row in rows if row.number in proven], [row for row in rows if row.number in possible])


def _lines(rows: Sequence[Row], mark: str) -> list[_Line]:
    lines = []
    for row in rows:
        line = _Line(row, {}, {}, "")
        for index, cell in enumerate(row.cells):
            if text := cell.strip():
                if (value := amount(text, mark)) is None:
                    line.words[index] = text
                else:
                    line.amounts[index] = value
        line.label = next(filter(_WORD.search, line.words.values()), "")
        lines.append(line)
    # Row numbers and years are not quantities, although 1 + 2 = 3.
    for index in list(lines[0].amounts) if len(lines) > 2 else []:
        values = [line.amounts[index] for line in lines if index in line.amounts]
        counts_up = len(values) == len(lines) > 3 and all(b - a == 1 for a, b in pairwise(values))
        if counts_up or (len(values) > 2 and all(YEAR.fullmatch(f"{value:g}") for value in values)):
            for line in lines:
                line.amounts.pop(index, None)
    return lines


def _labelled(lines: Sequence[_Line]) -> Iterator[_Line]:
    """Lines whose label may mean what it says."""
    for position, line in enumerate(lines):
        neighbours = [*lines[max(0, position - 1) : position], *lines[position + 1 : position + 2]]
        if line.label and line.amounts and (_BARE_WORD.fullmatch(line.label) or not _has_details(line, neighbours)):
            yield line


def _has_details(line: _Line, neighbours: Sequence[_Line]) -> bool:
    """Whether it is as full as a record and has words of its own beside its label, as a firm with a town has."""
    own = any(
        text != line.label and all(other.words.get(index) != text for other in neighbours)
        for index, text in line.words.items()
    )
    return own and all(len(line.words) >= len(other.words) for other in neighbours)


def _follow_sums(lines: Sequence[_Line], proven: set[int], possible: set[int], data: set[int]) -> None:
    """Keep running sums of the data, and compare each line with those since the start of each recent group."""
    sums: dict[int, float] = {}
    added: list[_Line] = []
    starts: list[tuple[int, dict[int, float]]] = [(0, {})]
    matches: list[tuple[_Line, bool]] = []
    previous = None
    for line in lines:
        number = line.row.number
        if previous and abs(number - previous.row.number) > 1:
            starts.append((len(added), dict(sums)))
        previous = line
        groups = [*starts[: -_RECENT_GROUPS if line.label else -2 : -1], starts[0]]
        count, columns = _best_match(line, sums, [(len(added) - start, before) for start, before in groups])
        is_total = number in proven
        if count and line.label:
            certain = _BARE_WORD.fullmatch(line.label) or not _has_details(line, added[-1:])
            # A group of one row proves little, unless the table has subtotals elsewhere.
            is_total = is_total or bool(certain and (count > 1 or proven or "sub" in line.label.lower()))
            (proven if is_total else possible).add(number)
            if is_total and count > 1:
                data.update(one.row.number for one in added[-count:] if not _BARE_WORD.fullmatch(one.label))
        elif count and not is_total:
            sparse = len(line.words) < len(added[-1].words)
            at_end = line is lines[-1]
            if count > 1 and (sparse or columns * 2 > len(line.amounts) or at_end or count > 3):
                large = max(map(abs, line.amounts.values())) >= _SELDOM_BY_CHANCE
                matches.append((line, sparse or at_end or (large and columns * 2 >= len(line.amounts))))
                is_total = True
            elif matches and columns == len(line.amounts):
                is_total = True  # Perhaps the subtotal of one row, after which the next group starts.
        if not is_total and line.amounts:
            added.append(line)
            for index, value in line.amounts.items():
                sums[index] = sums.get(index, 0) + value
        if is_total or line.label or not line.amounts:
            starts.append((len(added), dict(sums)))
    # Among small numbers, one row often equals those before it by chance.
    if any(telling for _, telling in matches):
        possible.update(line.row.number for line, _ in matches)


def _is_rounded_total(lines: Sequence[_Line]) -> bool:
    """Whether the last line adds up all the others, but for the rounding of each to a whole number."""
    if len(lines) < 4 or not lines[-1].amounts:
        return False
    *others, last = lines
    return all(
        abs(value) >= _SELDOM_BY_CHANCE
        and abs(value - sum(line.amounts.get(index, 0) for line in others)) <= min(len(lines) / 2, abs(value) / 40)
        for index, value in last.amounts.items()
    )


def _best_match(line: _Line, sums: dict[int, float], groups: Sequence[tuple[int, dict[int, float]]]) -> tuple[int, int]:
    """How many rows the line adds up, and in how many columns; zeros if it adds up none."""
    best = (0, 0)
    for count, before in groups:
        if count:
            divisor = count if line.label and _MEAN.search(line.label) else 1
            columns = 0
            for index, value in line.amounts.items():
                total = (sums.get(index, 0) - before.get(index, 0)) / divisor
                # A report rounds its rows and its totals separately.
                slack = 0.011 if line.label and abs(value) >= 1 else 0
                columns += bool(value) and math.isclose(value, total, rel_tol=1e-10, abs_tol=slack)
            if columns:
                best = max(best, (columns, count))
    return best[1], best[0]
