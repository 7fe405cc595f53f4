"""Looking inside bound values, and telling whether two are the same."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any
from uuid import UUID


def attributes_of(value: object) -> dict[str, Any]:
    """What an object holds in its `__dict__` and its slots. No property is called."""
    attributes = dict(getattr(value, "__dict__", ()))
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items():
            if isinstance(slot, MemberDescriptorType) and not name.startswith("__"):
                with suppress(AttributeError):  # The slot is empty.
                    attributes[name] = slot.__get__(value)
    return attributes


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """Every exception that led to this one, or that it groups."""
    found = [error]
    for known in found:
        grouped = known.exceptions if isinstance(known, BaseExceptionGroup) else ()
        for earlier in (known.__cause__, known.__context__, *grouped):
            if earlier is not None and not any(earlier is other for other in found):
                found.append(earlier)
                yield earlier


def has_equality(value: object) -> bool:
    """False for an object that equals only itself, such as a client or a connection."""
    return value is None or type(value).__eq__ is not object.__eq__


def same(first: Any, second: Any) -> bool:
    """Equal, and of one type: True is not 1."""
    try:
        return first is second or (type(first) is type(second) and bool(first == second))
    except (TypeError, ValueError):  # Arrays compare item by item, and have no truth value.
        return False


def snapshot(value: Any) -> Any:
    """What an identity is now, to compare with `==` later.

    It differs from the value itself in two ways: changing the value does not change it, and True, 1 and 1.0 differ.
    """
    if isinstance(value, str | bytes | UUID | None):
        return value
    if isinstance(value, int | float):
        return isinstance(value, bool), isinstance(value, float), value
    if isinstance(value, Mapping):
        return _unordered((snapshot(key), snapshot(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return _unordered(map(snapshot, value))
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    if not has_equality(value):
        # Such an object is still itself after `user.id = 2`, so its public ids and names count too.
        public = {name: part for name, part in attributes_of(value).items() if not name.startswith("_")}
        return value, {name: snapshot(part) for name, part in public.items() if isinstance(part, str | int | UUID)}
    if dataclasses.is_dataclass(value):
        return type(value), [snapshot(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare]
    with suppress(TypeError, copy.Error):  # It holds something that cannot be copied, such as a lock.
        return copy.deepcopy(value)
    return value


def _unordered(items: Iterator[Any]) -> list[Any]:
    return sorted(items, key=repr)
