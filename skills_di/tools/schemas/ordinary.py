"""Recognising the ordinary schemas that are certainly valid.

Checking a schema against the metaschema takes milliseconds, and an API has a thousand. This takes microseconds, and
leaves every doubt, and so every error message, to that check.
"""

from collections.abc import Callable
from typing import Any

_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


def is_ordinary(schema: Any) -> bool:
    """True only for valid JSON Schema 2020-12 that has no references. False says nothing."""
    if isinstance(schema, dict):
        return all(keyword in _RULES and _RULES[keyword](value) for keyword, value in schema.items())
    return isinstance(schema, bool)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value)) and len(set(value)) == len(value)


def _is_type(value: Any) -> bool:
    return value in _TYPES or (_are_names(value) and bool(value) and all(name in _TYPES for name in value))


def _is_pattern(value: Any) -> bool:
    from skills_di.tools.schemas.patterns import compiled

    try:
        return isinstance(value, str) and bool(compiled(value))
    except ValueError:
        return False


_RULES: dict[str, Callable[[Any], bool]] = {
    keyword: rule
    for keywords, rule in (
        ("type", _is_type),
        ("pattern", _is_pattern),
        ("required", _are_names),
        ("title description format", _is_text),
        ("const default", lambda value: True),
        ("enum examples", lambda value: isinstance(value, list)),
        ("uniqueItems deprecated", lambda value: isinstance(value, bool)),
        ("minimum maximum exclusiveMinimum exclusiveMaximum", lambda value: type(value) in (int, float)),
        ("minLength maxLength minItems maxItems", lambda value: type(value) is int and value >= 0),
        ("items additionalProperties", is_ordinary),
        ("properties", lambda value: isinstance(value, dict) and all(map(is_ordinary, value.values()))),
        ("allOf anyOf oneOf", lambda value: isinstance(value, list) and bool(value) and all(map(is_ordinary, value))),
    )
    for keyword in keywords.split()
}
