"""Finding the text in a secret value, and hiding it."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[hidden]"
SHORTEST = 8
"""Shorter text turns up by chance, and hiding it would show the model what it is."""


def spellings(secret: Any) -> set[str]:
    """Each long enough text in the value, as it is and as JSON, a repr and a URL would spell it."""
    found: set[str] = set()
    for text in _texts(secret, depth=4):
        if len(text) >= SHORTEST:
            raw = text.encode(errors="replace")
            found |= {text, repr(text)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)}
            found |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    return found


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif depth and value is not None:
        for part in _parts(value):
            yield from _texts(part, depth - 1)


def _parts(value: Any) -> Collection[Any]:
    if hasattr(value, "get_secret_value"):
        return [value.get_secret_value()]
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if hasattr(value, "__pydantic_fields__"):
        return list(vars(value).values())
    return [str(value)]


def hide(text: str, secrets: Collection[str]) -> str:
    # Longest first, so that a secret inside another leaves no part of the outer one showing.
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def hide_within(data: Any, secrets: Collection[str]) -> Any:
    """A copy of JSON data with every secret hidden, in keys too."""
    if not secrets:
        return data
    if isinstance(data, str):
        return hide(data, secrets)
    if isinstance(data, dict):
        return {hide_within(key, secrets): hide_within(value, secrets) for key, value in data.items()}
    if isinstance(data, list):
        return [hide_within(item, secrets) for item in data]
    return HIDDEN if isinstance(data, int) and str(data) in secrets else data
