"""JSON on the wire."""

import json
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, from_json, to_json

from skills_di.errors import UsageError
from skills_di.json_values import whole_characters
from skills_di.messages import ToolDefinition

T = TypeVar("T")


def encode(value: object) -> bytes:
    """Valid JSON in valid UTF-8. A lone surrogate becomes U+FFFD, since servers refuse it even when escaped."""
    try:
        return to_json(value, inf_nan_mode="null", fallback=_as_dict)
    except (PydanticSerializationError, TypeError, ValueError):
        pass
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_dict)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the history, tools and settings for a model must be JSON values: {error}") from error
    return whole_characters(text).encode()


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"found a {type(value).__name__}")


def decode(data: bytes | str) -> Any:
    """Parse JSON, or raise `ValueError`."""
    try:
        return from_json(data)
    except (ValueError, TypeError):
        pass
    # The fast parser refuses half of a surrogate pair, which is what a delta holds when it splits an emoji.
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def expect(kind: type[T], value: object) -> T:
    """A value from a reply, or `TypeError` if it is of the wrong kind."""
    if isinstance(value, kind):
        return value
    raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")


class BodyEncoder:
    """Encodes request bodies for one API, and each tool only once for as long as the tool lives."""

    def __init__(self, describe: Callable[[ToolDefinition], object]) -> None:
        self._describe = describe
        self._by_id: dict[int, bytes] = {}

    def __call__(
        self, fields: Mapping[str, Any], tools: Sequence[ToolDefinition], history_key: str, history: Sequence[Any]
    ) -> bytes:
        """The history comes last, so that a conversation's body only grows at its end."""
        listed = b',"tools":[%b]' % self._described(tools) if tools else b""
        return b'%b%b,"%b":%b}' % (encode(fields)[:-1], listed, history_key.encode(), encode(history))

    def _described(self, tools: Sequence[ToolDefinition]) -> bytes:
        known = self._by_id
        try:
            return b",".join(map(known.__getitem__, map(id, tools)))
        except KeyError:
            pass
        return b",".join([known.get(id(tool)) or self._learn(tool) for tool in tools])

    def _learn(self, tool: ToolDefinition) -> bytes:
        self._by_id[id(tool)] = encoded = encode(self._describe(tool))
        weakref.finalize(tool, self._by_id.pop, id(tool), None)
        return encoded
