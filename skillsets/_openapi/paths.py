"""Filling a path's placeholders, so that no value can lead to another path."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from skills_di import ToolError
from skillsets._openapi.document import TEMPLATE

_SLASHES = re.compile(r"[/\\]")
_MOST_DECODINGS = 5


class Paths:
    """All the paths of a document, whether or not their operations are tools."""

    def __init__(self, templates: Iterable[str]) -> None:
        paths = dict.fromkeys(re.split("[?#]", template)[0].strip("/") for template in templates)
        self._segments = [path.split("/") for path in paths]

    def fill(self, template: str, values: Mapping[str, str]) -> str:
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
        if len(steps := _SLASHES.split(_decoded(path))) > len(segments) and self._has(steps):
            raise ToolError("A slash in an argument would make this the address of another operation. Leave it out.")
        return path

    def _has(self, steps: list[str]) -> bool:
        steps = [step.partition(";")[0].casefold() for step in steps if step]
        return any(len(steps) == len(each) and all(map(_matches, each, steps)) for each in self._segments)


def _matches(segment: str, step: str) -> bool:
    literals = TEMPLATE.split(segment.casefold())[::2]
    return step == literals[0] if len(literals) == 1 else step.startswith(literals[0]) and step.endswith(literals[-1])


def _decoded(path: str) -> str:
    """As it would be read behind a chain of proxies that each decode it."""
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    return path


def _is_special(step: str) -> bool:
    """Java's servers read `..;x` as `..`, and others drop spaces or stop at a null."""
    return step.partition("\0")[0].strip() in ("", ".", "..") or step.partition(";")[0].strip() in (".", "..")
