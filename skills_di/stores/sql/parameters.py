"""Turning a statement's `:names` into PostgreSQL's typed parameters. A value never becomes part of a statement."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from skills_di.stores.sql.columns import dump_time, escape
from skills_di.stores.sql.pipeline import Command, Statement

_NAME = re.compile(r":([a-z_]+)")
_numbers = count()
_length = struct.Struct("!i").pack
_array_header = struct.Struct("!iiiii").pack


class _Type(NamedTuple):
    oid: int
    encode: Callable[[Any], bytes]
    binary: bool = False


def _text(value: str) -> bytes:
    return escape(value).encode()


def _array(oid: int, items: Sequence[bytes]) -> bytes:
    """One dimension, no nulls, counted from 1."""
    parts = [_array_header(1, 0, oid, len(items), 1)]
    for item in items:
        parts += _length(len(item)), item
    return b"".join(parts)


_TEXT = _Type(25, _text)
_TYPES = {
    **dict.fromkeys(["count", "start", "end", "limit", "position", "release", "cached"], _Type(20, b"%d".__mod__)),
    **dict.fromkeys(["seconds", "duration"], _Type(701, lambda number: repr(float(number)).encode())),
    "time": _Type(1184, lambda moment: dump_time(moment).encode()),
    **dict.fromkeys(["keys", "texts"], _Type(1009, lambda texts: _array(25, list(map(_text, texts))), binary=True)),
    "blobs": _Type(1001, lambda blobs: _array(17, blobs), binary=True),
}
"""By the parameter's name. Any other is text."""


class Template:
    """A statement as one database spells it."""

    def __init__(self, template: str, phrases: Mapping[str, str], literals: Mapping[str, str]) -> None:
        """`phrases` may hold parameters. `literals` come from the user, and are not searched for any."""
        text = template.format_map({**phrases, **{name: f"{{{name}}}" for name in literals}})
        names = list(dict.fromkeys(_NAME.findall(text)))
        text = _NAME.sub(lambda match: f"${names.index(match[1]) + 1}", text).format_map(literals)
        types = [_TYPES.get(name, _TEXT) for name in names]
        self._encoders = [(name, kind.encode) for name, kind in zip(names, types, strict=True)]
        self._statement = Statement(
            b"skills_di_%d" % next(_numbers),
            text.encode(),
            [kind.oid for kind in types],
            [int(kind.binary) for kind in types],
        )

    def command(self, values: Mapping[str, Any], wanted: bool = True) -> Command:
        encoded = [None if (value := values[name]) is None else encode(value) for name, encode in self._encoders]
        return self._statement, encoded, wanted
