"""Filling a path's placeholders, so that no value can lead to another path."""

import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import quote, unquote

from skills_di import ToolError
from skillsets._openapi.document import TEMPLATE

_SLASHES = re.compile(r"[/\\]")
_MOST_DECODINGS = 5
_Route = list[list[str]]
"""For each segment of a template, the texts around its placeholders."""


class Paths:
    """All the paths of a document, whether or not their operations are tools."""

    def __init__(self, paths: Mapping[str, Collection[str]]) -> None:
        """Each template comes with its methods, in lower case."""
        self._routes = [(_literals_of(template), methods) for template, methods in paths.items()]

    def fill(self, method: str, template: str, values: Mapping[str, str]) -> str:
        """`values` are percent-encoded already."""
        segments = []
        for segment in template.split("/"):
            parts = TEMPLATE.split(segment)
            parts[::2] = [quote(part, safe="%:@!$&'()*+,;=", errors="replace") for part in parts[::2]]
            names, parts[1::2] = parts[1::2], [values[name] for name in parts[1::2]]
            segments.append(filled := "".join(parts))
            if names and any(_is_special(step) for step in _SLASHES.split(_decoded(filled))):
                raise ToolError(f"`{names[0]}` cannot be empty, `.` or `..`, nor have such a part between slashes.")
        path = "/".join(segments)
        # A slash is sent as %2F, for names such as docs/a.md. But some servers decode a path before they route it.
        steps = _SLASHES.split(_decoded(path))
        if len(steps) > len(segments) and any(self._matching(steps)):
            raise ToolError("A slash in an argument would make this the address of another operation. Leave it out.")
        # Servers try /notes/all before /notes/{id}.
        own = _exactness(_literals_of(template))
        if values and any(
            method.lower() in methods and _exactness(route) > own for route, methods in self._matching(steps)
        ):
            raise ToolError("These arguments would make this the address of another operation. Nothing was sent.")
        return path

    def _matching(self, steps: list[str]) -> Iterator[tuple[_Route, Collection[str]]]:
        steps = [step.partition(";")[0].casefold() for step in steps if step]
        return (each for each in self._routes if len(each[0]) == len(steps) and all(map(_matches, each[0], steps)))


def _literals_of(template: str) -> _Route:
    path = re.split("[?#]", template)[0].strip("/").casefold()
    return [TEMPLATE.split(segment)[::2] for segment in path.split("/")]


def _exactness(route: _Route) -> list[tuple[bool, int]]:
    return [(len(literals) == 1, sum(map(len, literals))) for literals in route]


def _matches(literals: list[str], step: str) -> bool:
    if len(literals) == 1:
        return step == literals[0]
    first, *between, last = literals
    rest = step.removeprefix(first).removesuffix(last)
    return len(rest) == len(step) - len(first) - len(last) and all(literal in rest for literal in between)


def _decoded(path: str) -> str:
    """As it would be read behind a chain of proxies that each decode it."""
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    return path


def _is_special(step: str) -> bool:
    """Java's servers read `..;x` as `..`, and others drop spaces or stop at a null."""
    return step.partition("\0")[0].strip() in ("", ".", "..") or step.partition(";")[0].strip() in (".", "..")
