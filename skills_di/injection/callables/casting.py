"""Converting loaded and bound values to their declared types, without ever printing one."""

import inspect
from collections.abc import Callable
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from skills_di.errors import CastError
from skills_di.injection.callables.hints import alias_value, split
from skills_di.injection.callables.layers import is_unentered
from skills_di.injection.callables.typed_dicts import admit_typed_dicts


class Caster:
    """Converts values to one type. `subject` names what is being converted, for errors."""

    def __init__(self, hint: Any, subject: str) -> None:
        self.hint = hint
        self.subject = subject
        self.classes = _classes(hint)
        """An instance of one of these needs no conversion."""

    @cached_property
    def _validate(self) -> Callable[[Any], Any] | None:
        admit_typed_dicts(self.hint)
        try:
            return TypeAdapter(self.hint).validate_python
        except PydanticUserError:
            return None

    @cached_property
    def _validate_any(self) -> Callable[[Any], Any]:
        # In a tuple, because pydantic refuses a config for a bare model or dataclass.
        hint: Any = tuple
        adapter = TypeAdapter(hint[self.hint], config=ConfigDict(arbitrary_types_allowed=True))
        return lambda value: adapter.validate_python((value,))[0]

    def convert(self, value: Any) -> Any:
        """Convert a value that is no instance. With no conversion to the type, a stand-in such as a fake passes."""
        if inspect.iscoroutine(value):
            value.close()
            raise self._misfit(value, ". Make its loader an `async def` that awaits it")
        if is_unentered(value):
            raise self._misfit(value, ". Make its loader enter it in a `with`, and yield the value")
        if self._validate is not None:
            return self._apply(self._validate, value)
        if value is None:
            raise self._misfit(value)
        return value

    def check(self, value: Any) -> Any:
        """Validate a value, contents and constraints too. One that already fits is returned itself, not a copy."""
        if type(value) is self.hint or self.classes == (object,):
            return value
        converted = self._apply(self._validate or self._validate_any, value)
        return value if type(converted) is type(value) and converted == value else converted

    def _apply(self, validate: Callable[[Any], Any], value: Any) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            kind = error.errors()[0]["type"]
        # Raised outside the handler: the ValidationError shows the value, and would be printed as the context.
        raise self._misfit(value, f" ({kind})")

    def _misfit(self, value: Any, detail: str = "") -> CastError:
        wanted = split(self.hint)[0]
        name = wanted.__name__ if isinstance(wanted, type) else wanted
        got = "None" if value is None else f"a value of type {type(value).__name__}"
        return CastError(f"{self.subject} must be {name}, but got {got} that does not convert{detail}.")


def _classes(hint: Any) -> tuple[type, ...]:
    hint = split(hint)[0]
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return tuple(cls for member in get_args(hint) for cls in _classes(member))
    if (inner := getattr(hint, "__supertype__", None) or alias_value(hint)) is not None:
        return _classes(inner)
    if hint is None:
        return (NoneType,)
    if origin is Literal:
        return (NoneType,) if None in get_args(hint) else ()
    if is_typeddict(origin):
        return (dict,)
    if origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return (object,)
    return (origin,)
