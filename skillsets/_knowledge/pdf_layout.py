"""Telling headings and tables from how a PDF's lines look, since it marks neither."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

_HEADING_SCALE = 1.15
_FEWEST_ROWS = 3
_MARGIN_LINES = 4
"""How many lines of footer and header may interrupt a table that goes on to the next page."""
_BULLET = re.compile(r"[^\w#№%]|\(?\w{1,2}\)|\d{1,2}\.")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


@dataclass(frozen=True, slots=True)
class Line:
    page: int
    text: str
    size: float
    """Of its smallest type, or 0 if that is not known."""
    cells: list[str]
    """Its parts between wide gaps."""


def as_markdown(lines: list[Line]) -> str:
    """Lines in larger type than most of the text become headings, and runs of lines with gaps become tables."""
    chars: Counter[float] = Counter()
    for line in lines:
        chars[line.size] += len(line.text)
    usual = max(chars, key=lambda size: chars[size] if size else 0)
    larger = sorted((size for size in chars if size >= usual * _HEADING_SCALE and size), reverse=True)
    levels = {size: min(level, 6) for level, size in enumerate(larger, 1)}
    return "\n\n".join(_blocks(lines, levels)).translate(_LIGATURES)


def _blocks(lines: list[Line], levels: dict[float, int]) -> Iterator[str]:
    header: list[str] = []
    last_page = 0

    def look(line: Line) -> tuple[int, bool, int]:
        return levels.get(line.size, 0), len(line.cells) > 1 and not _BULLET.fullmatch(line.cells[0]), line.page

    for (level, gaps, page), group in groupby(lines, look):
        run = list(group)
        widths = [len(line.cells) for line in run]
        [(width, count)] = Counter(widths).most_common(1)
        # One line in two parts is more likely the page's own header.
        goes_on = page == last_page + 1 and width == len(header) and (count > 1 or width > 2)
        if level:
            header = []
            yield f"{'#' * level} {' '.join(line.text for line in run)}"
        elif gaps and (goes_on or count >= _FEWEST_ROWS):
            start = widths.index(width)
            if start:
                yield _prose(run[:start])
            header, last_page = header if goes_on else run[start].cells, page
            yield _table(header, run[start:])
        else:
            header = header if len(run) <= _MARGIN_LINES else []
            yield _prose(run)


def _prose(lines: list[Line]) -> str:
    # What would pass for Markdown's heading or code fence is only text here.
    return "\n".join(f"\\{line.text}" if line.text.startswith(("#", "```", "~~~")) else line.text for line in lines)


def _table(header: list[str], lines: list[Line]) -> str:
    # With a cell missing, nothing says which columns the others are in, so the row is left in one piece.
    rows = [line.cells if len(line.cells) == len(header) else [line.text] for line in lines]
    return "\n".join(map(_row, [header, ["---"] * len(header), *(row for row in rows if row != header)]))


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
