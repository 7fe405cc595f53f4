"""Any value as JSON."""

import base64
import json
import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from enum import Enum
from functools import partial
from typing import Any

from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from skills_di.library_values import simplified
from skills_di.value_parts import all_parts_of, parts_of, with_parts

_REFUSALS = (PydanticSerializationError, TypeError, ValueError)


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
    _refuse_iterator(value)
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


def _refuse_iterator(value: Any) -> None:
    """The quick way has already read some of it."""
    if isinstance(value, Iterator):
        raise ValueError("an iterator cannot be read twice")


def _dumped(model: Any, simplify: Callable[[Any], Any]) -> Any:
    """A pydantic model or dataclass, by its own rules: they may leave a field out, or mask it only in JSON."""
    for part in all_parts_of(model):
        _refuse_iterator(part)
    try:
        return json.loads(to_json(model, inf_nan_mode="strings", fallback=partial(_plain, simplify=simplify)))
    except PydanticSerializationError:
        writable = _writable(model, simplify)
    try:
        return _plain(_in_json_mode(writable, simplify), simplify)
    except _REFUSALS as error:
        raise ValueError(f"a field or a serializer of `{type(model).__name__}` gives no JSON") from error


def _in_json_mode(model: Any, simplify: Callable[[Any], Any], fields: set[str] | None = None) -> Any:
    """Unlike `to_json`, this takes lone surrogates. Python mode takes more still, but would skip the model's masks."""
    return model.__pydantic_serializer__.to_python(
        model, mode="json", by_alias=True, include=fields, warnings=False, fallback=partial(_plain, simplify=simplify)
    )


def _writable(value: Any, simplify: Callable[[Any], Any]) -> Any:
    """A copy without what JSON mode refuses: bytes that are no text, pandas' `NaT`, and lone surrogates in keys."""
    if isinstance(value, Enum) and isinstance(value.value, bytes):
        value = value.value
    if type(value) is str:
        return whole_characters(value)
    if isinstance(value, bytes | bytearray):
        return bytes_as_text(bytes(value)).encode()
    if isinstance(value, datetime):
        return simplify(value)
    if isinstance(value, Mapping):
        return {_writable(key, simplify): _writable(item, simplify) for key, item in value.items()}
    parts = parts_of(value)
    if hasattr(type(value), "__pydantic_serializer__") and not getattr(value, "__pydantic_root_model__", False):
        # A field that the model can write stays as it is: its own serializer may expect those very bytes.
        parts = {name: part for name, part in parts.items() if not _can_write(value, name, simplify)}
    return with_parts(value, {key: _writable(part, simplify) for key, part in parts.items()})


def _can_write(model: Any, field: str, simplify: Callable[[Any], Any]) -> bool:
    try:
        _in_json_mode(model, simplify, {field})
    except _REFUSALS:
        return False
    return True


def bytes_as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + base64.b64encode(data).decode()


def whole_characters(text: str) -> str:
    """The round trip replaces any half of a surrogate pair, which no encoder would accept."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def spelling(value: Any) -> str:
    """Text by which to compare JSON values, where Python would take True for 1.

    Stores keep owners and versions in this spelling, so a change to it is a change of their format.
    """
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
