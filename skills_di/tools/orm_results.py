"""An ORM object holds every column, a password's hash too. So only what a tool's return type names is sent of it."""

import dataclasses
import gc
import sys
from collections import UserList, UserString, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from itertools import compress
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, NotRequired, Required, Union, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, TypeAdapter
from pydantic_core import PydanticUndefined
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
_SEEN_WHOLE = (*_LEAVES, BaseModel, SimpleNamespace, Mapping, Sequence)
_DEEPEST_COMPUTED = 255
"""As deep as pydantic writes. Code may make a new value at each level, so that none is ever met twice."""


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
    declared = _records_in(returns)
    if declared and found - declared:
        value = TypeAdapter(returns).validate_python(_read(value, returns), from_attributes=True, by_name=True)
        found = _classes_in(value, _is_mapped)
    if names := sorted(cls.__name__ for cls in found - declared):
        raise ValueError(
            f"`{names[0]}` is an ORM class, which is sent only through a declared result type. Annotate the tool's "
            "result with a pydantic model, a dataclass or a TypedDict of the fields that the model may see"
        )
    return value


def _records_in(returns: Any) -> set[type]:
    """Those that the type names, in its computed fields too."""
    records: set[type] = set()
    waiting = [returns]
    for hint in waiting:
        new = {part for part in hints.parts_of(hint) if _is_record(part)} - records
        records |= new
        waiting += [computed for cls in new for computed in _computed_fields(cls).values()]
    return records


def _computed_fields(cls: type) -> dict[str, Any]:
    """The name and hint of each that may give more than a scalar. pydantic runs them when it writes the model."""
    found = {}
    for name, field in getattr(getattr(cls, "__pydantic_decorators__", None), "computed_fields", {}).items():
        if (hint := field.info.return_type) is PydanticUndefined:
            hint = hints.evaluate(getattr(field.func, "__annotations__", {}).get("return", Any), field.func)[0]
        if not (isinstance(hint, type) and hint in _SCALARS):
            found[name] = hint
    return found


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


def _is_plain_record(cls: type) -> bool:
    return _is_record(cls) and not _is_mapped(cls) and not _computed_fields(cls)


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
        if len(level) > _QUICK_WIDTH or not all(map(_is_plain_record, others - leaves)):
            break
        if leaves:  # These refer to their classes, and those to whole modules.
            level = list(compress(level, map((_CONTAINERS | (others - leaves)).__contains__, map(type, level))))
        if not (level := gc.get_referents(*level)):
            return True
    return False


def _classes_in(value: Any, is_wanted: Callable[[type], bool]) -> set[type]:
    found: set[type] = set()
    seen: dict[tuple[int, bool], Any] = {}
    computed_fields: Callable[[type], dict[str, Any]] = cache(_computed_fields)

    def search(waiting: list[Any], depth: int, *, is_written: bool) -> None:
        """What a model leaves out may be anything, a client that has `keys` too. So none of its code is run."""
        if depth > _DEEPEST_COMPUTED:
            raise ValueError("the value contains itself")
        while waiting:
            item = waiting.pop()
            cls = type(item)
            is_builtin = cls is dict or cls is list
            if not is_builtin and is_wanted(cls):
                found.add(cls)
            elif (key := (id(item), is_written)) not in seen:
                held = [part for part in _contents(item) if type(part) not in _SCALARS]
                if held:
                    seen[key] = item
                if is_written and not is_builtin:
                    if left_out := held and _left_out(item):
                        search([getattr(item, name) for name in left_out], depth, is_written=False)
                        held = [{name: part for name, part in vars(item).items() if name not in left_out}]
                        held.append(item.model_extra)
                    if computed := _computed_by(item, computed_fields(cls)):
                        seen[key] = item
                        search(computed, depth + 1, is_written=True)
                waiting += held

    search([value], 0, is_written=True)
    return found


def _left_out(value: Any) -> list[str]:
    """A model's attributes that pydantic does not write: excluded fields, and the values of cached properties."""
    if not isinstance(value, BaseModel):
        return []
    fields = type(value).model_fields
    return [name for name in vars(value) if name not in fields or fields[name].exclude]


def _computed_by(value: Any, fields: Iterable[str]) -> list[Any]:
    """What is written out for it, but comes from its code and need not be among what it holds."""
    if isinstance(value, _SEEN_WHOLE) or dataclasses.is_dataclass(value) or hasattr(value, "__array__"):
        return [getattr(value, name) for name in fields]
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return [value[key] for key in value.keys()]  # noqa: SIM118
    return [value.model_dump(by_alias=True)] if hasattr(value, "model_dump") else []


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
