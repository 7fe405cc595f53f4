"""The keywords for which `jsonschema`'s own checks would refuse good arguments, pass bad ones, or take minutes."""

import re
from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import ValidationError

_END_ANCHOR = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<anchor>\$)", re.DOTALL)


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """By the numbers as they were written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"is not a multiple of {step}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Python's `$` would also match before a last newline, which JSON Schema's does not."""
    if isinstance(value, str):
        exact = _END_ANCHOR.sub(lambda token: r"\Z" if token["anchor"] else token[0], pattern)
        if not re.search(exact, value):
            yield ValidationError(f"does not match {pattern!r}")


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """By hashing: the library compares every pair of objects, on the event loop."""
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("has non-unique elements")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # As text, since a model could choose numbers whose hashes all collide. 1.0 is 1, and neither is true.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


KEYWORDS = {"multipleOf": _multiple_of, "pattern": _pattern, "uniqueItems": _unique_items}
