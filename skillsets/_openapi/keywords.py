"""The keywords of a schema that hold no other schema, as valid JSON Schema. What is doubtful is dropped."""

import math
import re
import warnings
from datetime import date
from functools import lru_cache
from typing import Any

from skillsets._openapi.document import Node, flag, sequence
from skillsets._openapi.merging import types_of

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (),
    "object": (),
}
_COUNTS = frozenset(("minLength", "maxLength", "minItems", "maxItems"))
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_BOUNDS = frozenset((*_EXCLUSIVE, *_EXCLUSIVE.values()))
_LONGEST_TEXT = 300


def is_nullable(schema: Node) -> bool:
    return flag(schema.get("nullable")) or flag(schema.get("x-nullable"))


def plain_keywords(schema: Node, most_choices: int) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    types = ["string" if name == "file" else name for name in types_of(schema)]
    if types and all(name in _TYPES for name in types):
        types = list(dict.fromkeys([*types, "null"] if is_nullable(schema) else types))
        shown["type"] = types[0] if len(types) == 1 else types
    else:
        types = []
    for key, value in schema.items():
        if key in _COUNTS:
            if type(value) is int and value >= 0:
                shown[key] = value
        elif key in _BOUNDS:
            if type(value) in (int, float) and _is_scalar(value):
                # Before OpenAPI 3.1, the exclusive ones are flags on the others.
                shown[_EXCLUSIVE[key] if flag(schema.get(_EXCLUSIVE.get(key))) else key] = value
        elif key in ("enum", "const"):
            choices = sequence(value) if key == "enum" else [value]
            if 0 < len(choices) <= most_choices and (fitted := _choices(choices, types)):
                shown["enum"] = [*fitted, None] if is_nullable(schema) and None not in fitted else fitted
        elif key == "default":
            if fitted := _choices([value], types):
                shown[key] = fitted[0]
        elif key in ("format", "pattern"):
            if isinstance(value, str) and len(value) <= _LONGEST_TEXT and (key == "format" or _is_portable(value)):
                shown[key] = value
        elif key in ("uniqueItems", "deprecated") and flag(value):
            shown[key] = True
    return shown


def _choices(values: Any, types: list[str]) -> list[Any]:
    """Empty if one cannot be of its type: the author meant something else, and every value would be refused."""
    allowed = [kind for name in types for kind in _TYPES[name]]
    fitted = []
    for value in values:
        if isinstance(value, date) or (type(value) is int and str in allowed and int not in allowed):
            value = value.isoformat() if isinstance(value, date) else str(value)
        if not _is_scalar(value) or (allowed and value is not None and type(value) not in allowed):
            return []
        fitted.append(value)
    # On an array, an enum is meant for its items.
    return [] if types == ["array"] or (types and "null" not in types and fitted == [None]) else fitted


def _is_scalar(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_TEXT
    return math.isfinite(value) if isinstance(value, float) else value is None or isinstance(value, int)


@lru_cache(maxsize=1024)
def _is_portable(pattern: str) -> bool:
    """False for what Python would refuse or read otherwise, such as `\\p{L}`, `[[:alpha:]]` and `/^a$/i`."""
    if re.fullmatch(r"/.*/[a-z]*", pattern) or "[[" in pattern:
        return False
    with warnings.catch_warnings(action="error"):
        try:
            re.compile(pattern)
        except (re.error, Warning, OverflowError, RecursionError):
            return False
    return True
