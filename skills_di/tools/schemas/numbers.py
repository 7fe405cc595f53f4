"""Finding the numbers that JSON cannot hold. NaN would pass any check of the form `amount > limit`."""

import cmath
import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from types import ModuleType, NoneType
from typing import Any, NamedTuple

from pydantic import BaseModel

KEY = "[key]"
"""The step to a mapping's key, as pydantic spells it."""
_PLAIN = frozenset({str, int, bool, bytes, NoneType})


class Step(NamedTuple):
    holder: Any
    key: Any


Trail = tuple[Step, ...]


def non_finite(value: Any) -> Iterator[tuple[Trail, Any]]:
    """Each NaN or infinity in a value, with the way to it. This uses up any `Iterable` that pydantic validated."""
    waiting: deque[tuple[Trail, Any]] = deque([((), value)])
    seen: dict[int, Any] = {}
    while waiting:
        trail, value = waiting.popleft()
        if isinstance(value, Enum | type | ModuleType):  # These are the author's own.
            continue
        if isinstance(value, float | complex | Decimal):
            if not (value.is_finite() if isinstance(value, Decimal) else cmath.isfinite(value)):
                yield trail, value
        elif id(value) not in seen:
            seen[id(value)] = value
            for key, item in _contents(value):
                if type(item) not in _PLAIN and not (type(item) is float and cmath.isfinite(item)):
                    waiting.append((trail if key is ... else (*trail, Step(value, key)), item))


def _contents(value: Any) -> Iterable[tuple[Any, Any]]:
    """What a value holds, by key. The key is `...` where the value only wraps what was sent, as a secret does."""
    if isinstance(value, Mapping):
        return [*((KEY, key) for key in value), *value.items()]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict()).items()
    if isinstance(value, list | tuple | set | frozenset | deque) or type(value).__name__ == "ValidatorIterator":
        return enumerate(value)
    if isinstance(value, BaseModel):
        fields = vars(value) | (value.model_extra or {})
        # A field that was not set has the author's default.
        return [(name, item) for name, item in fields.items() if name in value.model_fields_set]
    if dataclasses.is_dataclass(value):
        declared = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return (declared | getattr(value, "__dict__", {})).items()
    for unwrap in ("get_secret_value", "tolist"):
        if hasattr(type(value), unwrap):
            return [(..., getattr(value, unwrap)())]
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    return [(..., getattr(value, name, None)) for name in names if not name.startswith("_")]


def location(trail: Trail) -> list[str]:
    """The steps in the model's words, which for a field are its alias."""
    names = []
    for holder, key in trail:
        alias = getattr(getattr(holder, "__pydantic_fields__", {}).get(key), "validation_alias", None)
        names.append(alias if isinstance(alias, str) else str(key)[:64].encode(errors="replace").decode())
    return names
