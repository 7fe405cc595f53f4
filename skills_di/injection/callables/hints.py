"""Evaluating string annotations one parameter at a time, so that one unknown name spoils no other hint."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from skills_di.injection.callables.layers import layers_of, unsubscripted

_NAME = re.compile(r"[^\W\d]\w*")
_LOCAL_NAMES = "__skills_di_names__"


class Unknown(type):
    """Stands in for a name that does not exist at run time, whatever a hint does with it."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, item: object) -> Any:
        return cls

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        return cls


def function_behind(call: Any) -> FunctionType | None:
    """The function whose annotations describe a callable's parameters."""
    *_, last = None, *layers_of(call)
    return last if isinstance(last, FunctionType) else None


def remember_local_names(call: Any) -> None:
    """Keep the local names that a callable's string annotations mention, while their frames are still on the stack."""
    function = function_behind(call := unsubscripted(call))
    if function is None or not function.__annotations__:
        return
    qualname = call.__qualname__ + "." if isinstance(call, type) else function.__qualname__
    if "." not in qualname:
        return
    text = " ".join(repr(hint) for hint in function.__annotations__.values() if not isinstance(hint, type))
    if "'" not in text and '"' not in text:
        return
    wanted = set(_NAME.findall(text))
    names = function.__dict__.setdefault(_LOCAL_NAMES, {})
    frame: FrameType | None = inspect.currentframe()
    while frame is not None:
        if frame.f_globals is function.__globals__ and qualname.startswith(frame.f_code.co_qualname + "."):
            for name in wanted.intersection(frame.f_locals):
                names.setdefault(name, frame.f_locals[name])
        frame = frame.f_back


def evaluate(annotation: Any, function: FunctionType | None) -> tuple[Any, str]:
    """Return the hint and, if it could not be evaluated whole, why. Missing names become `Unknown` classes."""
    if annotation is inspect.Parameter.empty:
        return Any, ""
    if type(annotation) is type:
        return annotation, ""
    names: dict[str, Any] = {}
    if function is not None:
        names = {parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())}
        names |= function.__dict__.get(_LOCAL_NAMES, {})
    holder: Any = SimpleNamespace(__annotations__={"hint": annotation})
    problem = ""
    while True:
        try:
            hints = get_type_hints(holder, function.__globals__ if function else {}, names, include_extras=True)
        except Exception as error:
            problem = problem or str(error)
            if not isinstance(error, NameError) or not error.name or error.name in names:
                return Unknown("unknown", (), {}), problem
            names[error.name] = Unknown(error.name, (), {})
        else:
            return _without_alias(hints["hint"]), problem


def alias_value(hint: Any) -> Any:
    """What a `type X = ...` alias, subscripted or not, stands for. None for any other hint."""
    alias = get_origin(hint) or hint
    return alias.__value__ if type(alias).__name__ == "TypeAliasType" else None


def split(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """A hint's type and its `Annotated` metadata."""
    return (hint.__origin__, hint.__metadata__) if get_origin(hint) is Annotated else (hint, ())


def annotate(hint: Any, metadata: tuple[Any, ...]) -> Any:
    """The inverse of `split`."""
    return Annotated[(hint, *metadata)] if metadata else hint


def fields_of(cls: Any) -> dict[str, Any]:
    """The hints of a model's, a dataclass's, a TypedDict's or a named tuple's fields. Other types have none."""
    if fields := getattr(cls, "__pydantic_fields__", None):
        return {name: annotate(info.annotation, tuple(info.metadata)) for name, info in fields.items()}
    if not (dataclasses.is_dataclass(cls) or is_typeddict(cls) or hasattr(cls, "_field_defaults")):
        return {}
    try:
        return get_type_hints(cls, include_extras=True)
    except (NameError, TypeError):  # pydantic reports these, unless it knows more names.
        return dict(getattr(cls, "__annotations__", {}))


def parts_of(hint: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """A hint and all that is in it, outermost first: arguments, metadata, and the hints and defaults of fields."""
    seen = set() if seen is None else seen
    yield hint
    parts = list(get_args(hint))
    if (origin := get_origin(hint)) is not None:
        parts.append(origin)
    elif (isinstance(hint, type) or alias_value(hint) is not None) and id(hint) not in seen:
        seen.add(id(hint))
        parts += [alias_value(hint), *fields_of(hint).values(), *getattr(hint, "_field_defaults", {}).values()]
        parts += [info.default for info in getattr(hint, "__pydantic_fields__", {}).values()]
        if dataclasses.is_dataclass(hint):
            parts += [field.default for field in dataclasses.fields(hint)]
    for part in parts:
        yield from parts_of(part, seen)


def _without_alias(hint: Any) -> Any:
    # An alias of an Annotated type may hold a marker. Other aliases stay, since they may be recursive.
    base, metadata = split(hint)
    value = alias_value(base)
    if value is None or get_origin(value := _without_alias(value)) is not Annotated:
        return hint
    return annotate(value[base.__args__] if get_origin(base) else value, metadata)


def location(call: Callable[..., Any]) -> str:
    """`file.py:line` of a callable, or nothing."""
    function = function_behind(call)
    if function is None or function.__code__.co_filename.startswith("<"):
        return ""
    code = function.__code__
    return f"{code.co_filename.replace(chr(92), '/').rpartition('/')[2]}:{code.co_firstlineno}"
