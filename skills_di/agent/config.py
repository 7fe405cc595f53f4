"""The settings that a session may change between turns."""

from collections.abc import Callable, Mapping
from typing import Any

from skills_di.agent.state import rows
from skills_di.errors import UsageError
from skills_di.plain_arguments import require_values
from skills_di.records import Row

_SETTINGS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "model": ("a model's name", lambda value: isinstance(value, str) and bool(value)),
    "temperature": ("a number from 0 to 2", lambda value: type(value) in (int, float) and 0 <= value <= 2),
    "max_tokens": ("a positive whole number", lambda value: type(value) is int and value > 0),
}


def config_row(settings: Mapping[str, Any]) -> Row:
    for name, value in settings.items():
        if name not in _SETTINGS:
            raise UsageError(f"`{name}` is not a setting. A session has: {', '.join(_SETTINGS)}.")
        wanted, fits = _SETTINGS[name]
        if value is not None and not fits(value):
            require_values(**{name: value})
            raise UsageError(f"`{name}` must be {wanted} or None, not {value!r}.")
    return rows.config(settings)
