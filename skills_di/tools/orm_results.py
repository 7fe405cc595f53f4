"""An ORM object holds every column, a password's hash too. So only what a tool's return type names is sent of it."""

import dataclasses
import gc
import sys
from collections import UserList, UserString, deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from itertools import compress
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, NotRequired, Required, Union, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, TypeAdapter
from typing_extensions import is_typeddict

from skills_di.injection.callables import hints
from skills_di.library_values import is_row, objects_in
from skills_di.value_parts import parts_of, with_parts

_SCALARS: frozenset[type] = frozenset({str, int, float, bool, NoneType, date, datetime, Decimal})
_LEAVES: tuple[type, ...] = (*_SCALARS, bytes, time, timedelta, UUID, Enum, type)
_CONTAINERS = frozenset({dict, list, tuple, set})
_QUICK_DEPTH, _QUICK_WIDTH = 8, 100_000
_LISTS = (list, tuple, set, frozenset, deque, UserList, Set, ValuesView)
_FLAT = (str, bytes, bytearray, memoryview, range, UserString)


def as_declared(value: Any, returns: Any) -> Any:
    """The value, with its SQLAlchemy objects read into the return type. Raises if that does not cover them all."""
    if not (_may_hold_any(value) and (found := _classes_in(value, _is_mapped_or_iterator))):
        return value
    if any(map(_is_iterator, found)):
        value = _unrolled(value)
        found = _classes_in(value, _is_mapped)
    return _through_its_type(value, returns, found)


def _may_hold_any(value: Any) -> bool:
    return "sqlalchemy.orm" in sys.modules and not _is_plain(value)


def _unrolled(value: Any) -> Any:
    """With a list for each iterator, whose items pydantic would otherwise write out unseen."""
    if isinstance(value, Iterator):
        return [_unrolled(item) for item in value]
    if _is_mapped(type(value)):
        return value
    return with_parts(value, {key: _unrolled(part) for key, part in parts_of(value).items()})


def _through_its_type(value: Any, returns: Any, found: set[type]) -> Any:
    """`found` are the mapped classes in the value."""
    if not found:
        return value
    # A mapped dataclass or model can be its own result type.
    declared = {part for part in hints.parts_of(returns) if _is_record(part)}
    if declared and found - declared:
        value = TypeAdapter(returns).validate_python(_read(value, returns), from_attributes=True, by_name=True)
        found = _classes_in(value, _is_mapped)
    if names := sorted(cls.__name__ for cls in found - declared):
        raise ValueError(
            f"`{names[0]}` is an ORM class, which is sent only through a declared result type. Annotate the tool's "
            "result with a pydantic model, a dataclass or a TypedDict of the fields that the model may see"
        )
    return value


def early_reader(returns: Any) -> Callable[[Any], Any] | None:
    """What reads a result while the tool's loaders are open: a closed session loads no attribute."""
    return partial(_if_it_fits, returns) if any(map(_is_record, hints.parts_of(returns))) else None


def _if_it_fits(returns: Any, value: Any) -> Any:
    try:
        return _through_its_type(value, returns, _classes_in(value, _is_mapped)) if _may_hold_any(value) else value
    except Exception:
        return value  # The body succeeded, and its loaders must see that. Rendering the value reports the fault.


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and (
        issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint) or is_typeddict(hint)
    )


def _is_mapped(cls: Any) -> bool:
    return hasattr(cls, "_sa_class_manager")


def _is_iterator(cls: type) -> bool:
    return hasattr(cls, "__next__")


def _is_mapped_or_iterator(cls: type) -> bool:
    return _is_mapped(cls) or _is_iterator(cls)


def _is_plain(value: Any) -> bool:
    """A quick test for the usual result: containers and records of scalars. It reads each level in C."""
    level = [value]
    for _ in range(_QUICK_DEPTH):
        others = set(map(type, level)) - _SCALARS - _CONTAINERS
        leaves = {cls for cls in others if issubclass(cls, _LEAVES)}
        if len(level) > _QUICK_WIDTH or any(_is_mapped(cls) or not _is_record(cls) for cls in others - leaves):
            break
        if leaves:  # These refer to their classes, and those to whole modules.
            level = list(compress(level, map((_CONTAINERS | (others - leaves)).__contains__, map(type, level))))
        if not (level := gc.get_referents(*level)):
            return True
    return False


def _classes_in(value: Any, is_wanted: Callable[[type], bool]) -> set[type]:
    found: set[type] = set()
    waiting, seen = [value], {}
    while waiting:
        item = waiting.pop()
        cls = type(item)
        if cls is not dict and cls is not list and is_wanted(cls):
            found.add(cls)
        elif not _SCALARS.issuperset(map(type, held := _contents(item))) and id(item) not in seen:
            seen[id(item)] = item
            waiting += [part for part in held if type(part) not in _SCALARS]
    return found


def _contents(value: Any) -> Any:
    if isinstance(value, dict | Mapping):
        return value.values()
    if isinstance(value, _LISTS) or is_row(value):
        return value
    if isinstance(value, BaseModel | SimpleNamespace):
        return [*vars(value).values(), getattr(value, "model_extra", None)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return value if isinstance(value, Sequence) and not isinstance(value, _FLAT) else objects_in(value)


def _read(value: Any, hint: Any) -> Any:
    """pydantic reads attributes only for a model. For a dataclass or a TypedDict, they are read into a dict here.

    So are those of an object that is both mapped and a model: pydantic would take it whole for its base class.
    """
    hint = hints.split(hint)[0]
    origin, members = get_origin(hint) or hint, [part for part in get_args(hint) if part not in (NoneType, ...)]
    if origin in (Union, UnionType, Required, NotRequired):
        return _read(value, members[0]) if len(members) == 1 else value
    is_mapped_model = isinstance(value, BaseModel) and _is_mapped(type(value))
    if dataclasses.is_dataclass(origin) or is_typeddict(origin) or (is_mapped_model and _is_record(origin)):
        fields = hints.fields_of(origin)
        if isinstance(value, Mapping):
            return {name: _read(item, fields.get(name)) for name, item in value.items()}
        if not _is_mapped(origin) and (_is_mapped(type(value)) or is_row(value) or type(value) is origin):
            return {name: _read(getattr(value, name), part) for name, part in fields.items() if hasattr(value, name)}
    elif members and isinstance(value, Mapping) and not _is_record(origin):
        return {key: _read(item, members[-1]) for key, item in value.items()}
    elif len(members) == 1 and isinstance(value, _LISTS):
        return [_read(item, members[0]) for item in value]
    return value
