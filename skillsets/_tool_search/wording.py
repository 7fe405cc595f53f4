"""The words by which a tool is found."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from skills_di import Tool

_LONGEST = 4000
"""Of a tool's text, in characters. A schema may be as long as a book."""
_DEEPEST = 4
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_BETWEEN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~]+")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ations?|at(?:e|ed|es|ing)|ions?|ing|ied|ies|ed|es|[ey]|(?<![su])s)$")
_FILLERS = frozenset(
    "a an and any are as at be by can could do does for from had has have how i if in is it its me of on or our please "  # noqa: SIM905
    "s should so that the their there these this to us was we were what when which who will with would you your".split()
)


def text_of(tool: Tool) -> str:
    """Its name and description, and then its parameters' names, descriptions and choices."""
    text = f"{spaced(tool.name)}. {tool.description}"
    for part in _parts_of(tool.parameters, _DEEPEST):
        if len(text := f"{text} {part}") > _LONGEST:
            break
    return text[:_LONGEST]


def _parts_of(schema: Any, depth: int) -> Iterator[str]:
    if isinstance(schema, list):
        for each in schema:
            yield from _parts_of(each, depth)
    elif isinstance(schema, dict) and depth:
        if isinstance(description := schema.get("description"), str):
            yield description
        if isinstance(choices := schema.get("enum"), list):
            yield from (choice for choice in choices[:20] if isinstance(choice, str))
        for keyword in ("properties", "$defs"):
            for name, inner in named.items() if isinstance(named := schema.get(keyword), dict) else ():
                yield spaced(name)
                yield from _parts_of(inner, depth - 1)
        yield from _parts_of([schema.get(keyword) for keyword in ("items", "anyOf", "oneOf", "allOf")], depth - 1)


def spaced(text: str) -> str:
    """`listRepos` and `list_repos` are both two words."""
    return _BETWEEN_WORDS.sub(" ", _CAMEL.sub(" ", text)).strip()


def keywords_of(text: str) -> str:
    """Its words, without English fillers and endings. Tools are mostly described in English, and others lose little."""
    words = spaced(text).lower().split()
    return " ".join(map(_stem, [word for word in words if word not in _FILLERS] or words))


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    return _ENDING.sub("", word, count=1)
