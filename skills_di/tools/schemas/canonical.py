"""One spelling for JSON that means the same, and its hash."""

import hashlib
from typing import Any

from skills_di.json_values import spelling

# `typing` caches equal types, so the order of a Literal or a union depends on what the process imported first.
_UNORDERED = ("anyOf", "enum", "required")
_DATA = ("const", "default", "examples")


def canonical(value: Any) -> Any:
    """A copy of JSON that holds schemas, with the lists whose order means nothing sorted."""
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy: dict[str, Any] = {}
    for key, item in value.items():
        if key in ("properties", "$defs") and isinstance(item, dict):
            copy[key] = {name: canonical(schema) for name, schema in item.items()}
        elif key in _UNORDERED and isinstance(item, list):
            copy[key] = sorted(item if key == "enum" else canonical(item), key=spelling)
        else:
            copy[key] = item if key in _DATA else canonical(item)
    return copy


def digest(value: Any) -> str:
    """The same in every process and on every version of Python."""
    return hashlib.sha256(spelling(canonical(value)).encode()).hexdigest()[:16]
