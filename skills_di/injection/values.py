"""Looking inside bound values, and telling whether two are the same."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, MemberDescriptorType
from typing import Any
from uuid import UUID

from pydantic import BaseModel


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


def references_of(function: FunctionType) -> list[Any]:
    """The values that a function's body can name: its defaults, its closure and the globals that it mentions."""
    found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            found.append(cell.cell_contents)
    return found + [function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__]


def has_equality(value: object) -> bool:
    """False for an object that equals only itself, such as a client or a connection."""
    return value is None or type(value).__eq__ is not object.__eq__


def snapshot(value: Any) -> Any:
    """What a value is now, to compare with `==` later.

    It differs from the value itself in two ways: changing the value does not change it, and True, 1 and 1.0 differ.
    """
    if isinstance(value, str):
        return value
    if type(value) is int:  # With text, this covers nearly every identity.
        return _number(value)
    # An object that equals only itself is still itself after `user.id = 2`, so its attributes count too.
    return _snapshot(value, ()) if has_equality(value) else (value, contents_of(value))


def contents_of(value: Any) -> Any:
    """`snapshot`, but equal for two objects of a class that has no `__eq__`, if their attributes are."""
    attributes = None if has_equality(value) else attributes_of(value)
    return (type(value), _snapshot(attributes, (id(value),))) if attributes else _snapshot(value, ())


def _snapshot(value: Any, inside: tuple[int, ...]) -> Any:
    if isinstance(value, str | bytes | UUID | None) or not has_equality(value):
        return value
    if isinstance(value, int | float):
        return _number(value)
    if id(value) in inside:
        return "itself", inside.index(id(value))
    inside = (*inside, id(value))
    if isinstance(value, Mapping):
        return frozenset((_snapshot(key, inside), _snapshot(item, inside)) for key, item in list(value.items()))
    if isinstance(value, set | frozenset):
        return frozenset(_snapshot(item, inside) for item in value)
    if isinstance(value, list | tuple):
        return tuple(_snapshot(item, inside) for item in value)
    if dataclasses.is_dataclass(value):
        return type(value), _snapshot([getattr(value, f.name) for f in dataclasses.fields(value) if f.compare], inside)
    if isinstance(value, BaseModel) and type(value).__eq__ is BaseModel.__eq__:
        return type(value), _snapshot(dict(value), inside)
    return _Copy(value)


def _number(value: float) -> tuple[bool, bool, float]:
    return isinstance(value, bool), isinstance(value, float), value


class _Copy:
    """A value whose class has its own idea of equality, such as a date. It is hashable even if the value is not."""

    def __init__(self, value: Any) -> None:
        self.value = value
        with suppress(Exception):  # It may hold something that cannot be copied, such as a lock.
            self.value = copied if (copied := copy.deepcopy(value)) == value else value

    def __hash__(self) -> int:
        try:
            return hash(self.value)
        except TypeError:
            return 0

    def __eq__(self, other: object) -> bool:
        with suppress(TypeError, ValueError):  # Arrays compare item by item, and have no truth value.
            return isinstance(other, _Copy) and (self.value is other.value or bool(self.value == other.value))
        return False
