"""Making other people's text safe to show on a terminal.

A character that could move the cursor, restyle or reorder what is shown becomes its JSON escape, so JSON stays valid
and keeps its meaning. Each character is judged alone, so a sequence that is split over two chunks is caught too.
"""

import json
import re
import unicodedata
from typing import Any

_NOT_PLAIN = re.compile(r"[^ -~]")
_ACTIVE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_NEEDED_IN_PROSE = "\n\t\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
_BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")
"""Python calls these printable, but they print nothing."""


def prose(text: str) -> str:
    """Text that keeps its line breaks and tabs."""

    def shown(match: re.Match[str]) -> str:
        active = unicodedata.category(match[0]) in _ACTIVE and match[0] not in _NEEDED_IN_PROSE
        return _escape(match[0]) if active else match[0]

    return _NOT_PLAIN.sub(shown, text)


def line(text: str) -> str:
    """Text on one line, with nothing invisible in it."""
    return _NOT_PLAIN.sub(lambda m: m[0] if m[0].isprintable() and not _BLANK.match(m[0]) else _escape(m[0]), text)


def literal(value: Any) -> str:
    """A JSON value on one line."""
    return line(json.dumps(value, ensure_ascii=False))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _escape(character: str) -> str:
    return json.dumps(character)[1:-1]
