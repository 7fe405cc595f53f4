"""What a call gives back, and its text for the model."""

import base64
import json
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from skills_di.injection.secrets import hide, hide_within


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The outcome of a call. Only `content` is for the model: `value` and `exception` may hold anything."""

    content: str
    is_error: bool = False
    value: Any = field(default=None, repr=False)
    exception: BaseException | None = field(default=None, repr=False)


def to_json_text(value: Any) -> str:
    """Valid JSON. Raises `ValueError` for a value with no JSON form: its repr could show anything, so none is used."""
    try:
        return to_json(value, inf_nan_mode="strings").decode()
    except PydanticSerializationError:
        try:
            return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))
        except RecursionError:
            raise ValueError("the value contains itself") from None


def to_json_value(value: Any) -> Any:
    """A copy that holds only what JSON can."""
    return value if value is None or type(value) in (str, int, bool) else json.loads(to_json_text(value))


def _plain(value: Any) -> Any:
    """The slow way, for what pydantic refuses: lone surrogates, bytes that are no text, and rows of other libraries."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, bytes):
        return _bytes_as_text(value)
    if isinstance(value, Mapping) or (hasattr(value, "keys") and hasattr(value, "__getitem__")):
        return {str(_plain(key)): _plain(value[key]) for key in value.keys()}  # noqa: SIM118
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, Iterator):
        raise ValueError("an iterator cannot be read twice")
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(by_alias=True))
    if hasattr(value, "__dataclass_fields__"):
        return {name: _plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return to_jsonable_python(value)


def _bytes_as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + base64.b64encode(data).decode()


def render(value: Any, secrets: Collection[str], limit: int) -> str:
    """Text as it is and anything else as JSON, with secrets hidden before it is cut to the limit."""
    if isinstance(value, bytes):
        value = _bytes_as_text(value)
    elif isinstance(value, Iterator):
        raise ValueError("an iterator would be read after the tool's loaders have closed: return a list")
    if isinstance(value, str):
        text = hide(str.__str__(value), secrets)
    elif secrets:
        text = to_json_text(hide_within(to_json_value(value), secrets))
    else:
        text = to_json_text(value)
    if len(text) > limit:
        text = f"{text[:limit]}\n[cut: the first {limit:,} of {len(text):,} characters are shown]"
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
