"""Finding a text's headings and tables, as Markdown writes them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n)(?:.*\n){0,100}?---\n")


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True, slots=True)
class Table:
    header: str
    """The line of names, and the rule under it."""
    rows: list[str]


def outline(text: str) -> Iterator[Heading | Table | str]:
    """The whole text in order: its headings, its tables, and what lies between them."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # To Markdown, its closing line would make a heading of it.
    if front_matter := _FRONT_MATTER.match(text):
        yield front_matter[0]
        text = text[front_matter.end() :]
    lines, done = text.split("\n"), 0
    for token in _blocks(text):
        is_heading = token.type == "heading_open" and token.level == 0
        if token.map and (is_heading or token.type == "table_open"):
            start, end = token.map
            yield "\n".join(lines[done:start])
            if is_heading:
                yield Heading(int(token.tag[1]), "\n".join(lines[start:end]).strip())
            else:
                yield Table("\n".join(lines[start : start + 2]), lines[start + 2 : end])
            done = end
    yield "\n".join(lines[done:])


def cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))]


def _blocks(text: str) -> list[Token]:
    # With HTML on, a tag such as <a name="x"> would hide the heading on the next line.
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline").parse(text)
