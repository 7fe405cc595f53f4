"""Cutting a document into pieces that an embedding model can read whole, and that make sense alone."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, zip_longest

from skillsets._knowledge.outline import Heading, Table, cells, outline

PASSAGE_CHARS = 800
"""About 200 tokens of English. all-MiniLM-L6-v2 is meant for up to 256."""
_HEADINGS_CHARS = 300
_LABEL_CHARS = 100
_BREAKS = ("\n\n", ". ", "。", "\n", " ")

_Section = tuple[list[Heading], list[Table | str]]


def passages(text: str) -> list[str]:
    """Each starts with the headings that it is under, and has the header of any table whose rows it holds."""
    found = []
    for (headings, blocks), (following, _) in pairwise([*_sections(text), ([], [])]):
        lead = "".join(f"{heading.text}\n" for heading in headings)
        room = PASSAGE_CHARS - len(lead)
        pieces = (piece for block in blocks for piece in _pieces(block, room))
        if bodies := list(_packed(pieces, "\n\n", room)):
            found += [lead + body for body in bodies]
        elif headings and headings[-1] not in following:
            found.append(lead.strip())
    return [text.strip()] if len(found) == 1 and len(text) <= PASSAGE_CHARS else found


def _sections(text: str) -> Iterator[_Section]:
    """What follows each heading, with that heading and as many of those above it as fit."""
    above: list[Heading] = []
    blocks: list[Table | str] = []
    for block in outline(text):
        if not isinstance(block, Heading):
            blocks.append(block)
        elif len(block.text) >= _HEADINGS_CHARS:
            blocks.append(block.text)
        else:
            yield _nearest(above), blocks
            above, blocks = [*(heading for heading in above if heading.level < block.level), block], []
    yield _nearest(above), blocks


def _nearest(headings: list[Heading]) -> list[Heading]:
    while sum(len(heading.text) + 1 for heading in headings) > _HEADINGS_CHARS:
        headings = headings[1:]
    return headings


def _pieces(block: Table | str, room: int) -> Iterator[str]:
    if isinstance(block, str):
        yield from _cut(block, room)
        return
    room_for_rows = room - len(block.header) - 1
    if not any(len(row) <= room_for_rows for row in block.rows):
        yield from _cut(block.header, room)
    for fit, rows in groupby(block.rows, lambda row: len(row) <= room_for_rows):
        if fit:
            yield from (f"{block.header}\n{some}" for some in _packed(rows, "\n", room_for_rows))
        else:
            yield from (piece for row in rows for piece in _labelled(block, row, room))


def _labelled(table: Table, row: str, room: int) -> Iterator[str]:
    """A row that does not fit under its header, as lines of `name: value`. Each piece starts with its first cell."""
    names = cells(table.header.partition("\n")[0])
    lines = [
        f"{name[:_LABEL_CHARS]}: {piece}"
        for name, value in zip_longest(names, cells(row), fillvalue="")
        for piece in _cut(value, room - 2 * _LABEL_CHARS - 3)
    ]
    key = f"{lines.pop(0)}\n" if len(lines) > 1 and len(lines[0]) <= _LABEL_CHARS else ""
    return (key + some for some in _packed(lines, "\n", room - len(key)))


def _packed(pieces: Iterable[str], separator: str, room: int) -> Iterator[str]:
    """The pieces, with neighbours joined while they fit."""
    joined = ""
    for piece in pieces:
        if joined and len(joined) + len(separator) + len(piece) > room:
            yield joined
            joined = ""
        joined += separator + piece if joined else piece
    if joined:
        yield joined


def _cut(text: str, room: int) -> Iterator[str]:
    """Each ends at the strongest break that leaves it a quarter full. Only white space between them is lost."""
    start = 0
    while start < len(text):
        end = start + room
        if end < len(text):
            found = ((text.rfind(mark, start + room // 4, end), mark) for mark in _BREAKS)
            end = next((at + len(mark) for at, mark in found if at >= 0), end)
        if piece := text[start:end].strip():
            yield piece
        start = end
