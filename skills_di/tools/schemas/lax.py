"""Models often quote a value. pydantic reads "2" for an `int`, and this does as much for the other types."""

import json
from typing import Any

from pydantic import ValidationError

from skills_di.errors import ToolError
from skills_di.limits import Limits
from skills_di.tools.schemas.arguments import decode, read_arguments

_CONTAINERS = ("list", "tuple", "set", "frozen_set", "deque", "dict", "mapping", "model", "dataclass", "named_tuple")
_WANTS_NO_TEXT = {
    *(f"{kind}_type" for kind in (*_CONTAINERS, "model_attributes", "arguments", "iterable")),
    *("literal_error", "enum", "time_delta_parsing", "none_required"),
}


def unquoted(given: dict[str, Any], error: ValidationError, limits: Limits) -> dict[str, Any] | None:
    """A copy in which each refused text is replaced by the JSON value that it spells. None if there is no such text."""
    try:
        copy: dict[str, Any] = json.loads(json.dumps(given))
    except (TypeError, ValueError):  # A Python caller's own objects.
        return None
    changed = False
    for problem in error.errors(include_url=False, include_context=False):
        text = problem["input"]
        if not isinstance(text, str) or problem["type"].startswith("string_"):
            continue
        if problem["type"] in _WANTS_NO_TEXT or text == "null":
            changed |= _unquote(copy, problem["loc"], text, limits)
    return read_arguments(copy, limits) if changed else None


def _unquote(holder: Any, steps: tuple[int | str, ...], text: str, limits: Limits) -> bool:
    for step in steps:
        # A step that is not in the data names a member of a union.
        if step not in (holder if isinstance(holder, dict) else range(len(holder) if isinstance(step, int) else 0)):
            continue
        if isinstance(holder[step], dict | list):
            holder = holder[step]
        elif holder[step] == text:
            try:
                value = decode(text, limits)
            except ToolError:
                return False
            if not isinstance(value, str):
                holder[step] = value
                return True
    return False
