"""Any value as JSON."""

import base64
import json
import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from skills_di.library_values import simplified


def to_json_text(value: Any, *, libraries: bool = True) -> str:
    """Valid JSON. Raises `ValueError` for a value with no JSON form: its repr could show anything, so none is used.

    With `libraries`, the values that `library_values` knows have one.
    """
    try:
        return to_json(value, inf_nan_mode="strings").decode()
    except PydanticSerializationError:
        try:
            plain = _plain(value, simplified if libraries else lambda same: same)
            return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
        except RecursionError:
            raise ValueError("the value contains itself") from None


def to_json_value(value: Any) -> Any:
    """A copy that holds only what JSON can."""
    return value if value is None or type(value) in (str, int, bool) else json.loads(to_json_text(value))


def _plain(value: Any, simplify: Callable[[Any], Any]) -> Any:
    """The slow way, for what pydantic refuses: lone surrogates, bytes that are no text, and other libraries' values."""
    if value is None or isinstance(value, str) or type(value) in (int, bool):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, bytes):
        return bytes_as_text(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, simplify) for item in value]
    if isinstance(value, Iterator):
        raise ValueError("an iterator cannot be read twice")
    if isinstance(value, Enum):
        return _plain(value.value, simplify)
    if type(value) is not dict and (simpler := simplify(value)) is not value:
        return _plain(simpler, simplify)
    if isinstance(value, Mapping) or (hasattr(value, "keys") and hasattr(value, "__getitem__")):
        return {str(_plain(key, simplify)): _plain(value[key], simplify) for key in value.keys()}  # noqa: SIM118
    if hasattr(type(value), "__pydantic_serializer__"):
        return _dumped(value, simplify)
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(by_alias=True), simplify)
    if hasattr(value, "__dataclass_fields__"):
        return {name: _plain(getattr(value, name), simplify) for name in value.__dataclass_fields__}
    return to_jsonable_python(value)


def _dumped(model: Any, simplify: Callable[[Any], Any]) -> Any:
    """A pydantic model or dataclass, by its own rules: they may leave a field out, or mask it only in JSON."""
    try:
        return json.loads(to_json(model, inf_nan_mode="strings", fallback=lambda part: _plain(part, simplify)))
    except PydanticSerializationError:
        return _plain(model.__pydantic_serializer__.to_python(model, by_alias=True), simplify)


def bytes_as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + base64.b64encode(data).decode()


def spelling(value: Any) -> str:
    """Text by which to compare JSON values, where Python would take True for 1.

    Stores keep owners and versions in this spelling, so a change to it is a change of their format.
    """
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
