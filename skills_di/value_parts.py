"""Changing what a container or a record holds, in a copy: the value itself belongs to whoever returned it."""

import dataclasses
from collections import UserList, deque
from collections.abc import Iterator, Mapping, ValuesView
from copy import copy
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

_COLLECTIONS = (list, tuple, set, frozenset, deque, UserList, ValuesView)


def parts_of(value: Any) -> dict[Any, Any]:
    """What it holds, by key, position or field. A value of any other kind has no parts."""
    if isinstance(value, Mapping | BaseModel):
        return dict(value.items() if isinstance(value, Mapping) else iter(value))
    if isinstance(value, _COLLECTIONS):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}


def all_parts_of(value: Any) -> Iterator[Any]:
    """Its parts, and theirs at any depth, once each."""
    waiting, seen = [value], {id(value): value}
    while waiting:
        new = {id(part): part for part in parts_of(waiting.pop()).values() if id(part) not in seen}
        seen |= new
        waiting += new.values()
        yield from new.values()


def with_parts(value: Any, new: Mapping[Any, Any]) -> Any:
    """A copy with some of its `parts_of` replaced, and nothing validated. If none differs, the value itself."""
    old = parts_of(value)
    changed = {key: part for key, part in new.items() if part is not old[key]}
    if not changed:
        return value
    if isinstance(value, Mapping):
        return old | changed
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    if isinstance(value, _COLLECTIONS):
        kind: Any = next((kind for kind in (tuple, set, frozenset, deque) if isinstance(value, kind)), list)
        return getattr(value, "_make", kind)((old | changed).values())
    record = copy(value)
    for name, part in changed.items():
        if name in getattr(record, "__dict__", ()):
            vars(record)[name] = part  # Not through a descriptor, which an ORM would take for an edit.
        else:
            object.__setattr__(record, name, part)
    return record
