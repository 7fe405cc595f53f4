"""Seeing through a callable: the partials, methods, wrappers and objects between it and the function that runs."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import FunctionType, GenericAlias, MethodType
from typing import Any, get_origin

from skills_di.injection.callables import bodies

# All the functions that one of these decorators makes share its code.
_ANY_FUNCTION: Any = print
_SYNC_MANAGER = contextlib.contextmanager(_ANY_FUNCTION).__code__
_ASYNC_MANAGER = contextlib.asynccontextmanager(_ANY_FUNCTION).__code__


def unsubscripted(call: Any) -> Any:
    """`Repository` for `Repository[int]`. Anything else as it is."""
    while (isinstance(call, GenericAlias) or type(call).__module__ == "typing") and get_origin(call) is not None:
        call = call.__origin__
    return call


def layers_of(call: Any) -> Iterator[Any]:
    """The callable, then each one that it hands the call on to. A class hands it to its constructor."""
    while call is not None:
        if type(call) is FunctionType:
            yield call
            call = call.__dict__.get("__wrapped__")
        else:
            yield (call := unsubscripted(call))
            call = _beneath(call)


def _beneath(call: Any) -> Any:
    if isinstance(call, functools.partial):
        return call.func
    if isinstance(call, MethodType | staticmethod):
        return call.__func__
    if isinstance(call, type):
        init = inspect.getattr_static(call, "__init__")
        # A named tuple's `__new__` is generated, in a namespace that knows none of its hints.
        return call.__new__ if init is object.__init__ and not issubclass(call, tuple) else init
    if (wrapped := inspect.getattr_static(call, "__wrapped__", None)) is not None:
        return wrapped
    method = inspect.getattr_static(type(call), "__call__", None)
    return None if inspect.ismethoddescriptor(method) and not hasattr(method, "__wrapped__") else method


def makes_sync_manager(layer: Any) -> bool:
    return isinstance(layer, FunctionType) and layer.__code__ is _SYNC_MANAGER


def makes_async_manager(layer: Any) -> bool:
    return isinstance(layer, FunctionType) and layer.__code__ is _ASYNC_MANAGER


def makes_manager(call: Any) -> bool:
    """True for a function under `@contextmanager` or `@asynccontextmanager`, unless a generator drives that."""
    for layer in layers_of(call):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            break
        if makes_sync_manager(layer) or makes_async_manager(layer):
            return True
    return False


def is_unentered(value: Any) -> bool:
    """True for what such a function returns."""
    return type(value).__name__ in ("_GeneratorContextManager", "_AsyncGeneratorContextManager")


def is_cache(layer: Any) -> bool:
    """True for `lru_cache`, `cache` and their like, but not for a wrapper to which `wraps` copied their attributes."""
    clear = inspect.getattr_static(layer, "cache_clear", None)
    return clear is not None and clear is not inspect.getattr_static(_beneath(layer), "cache_clear", None)


def implementations_of(layer: Any) -> list[Any]:
    """Those of a `singledispatch` function. Any other callable has none."""
    is_dispatcher = isinstance(layer, FunctionType) and layer.__code__.co_qualname.startswith("singledispatch.")
    return list(layer.registry.values()) if is_dispatcher else []


def needed_by_position(layers: list[Any]) -> float:
    """How many arguments the wrappers refuse to take by name, whatever the function inside them says."""
    for layer in layers[:-1]:
        if implementations_of(layer):
            return 1
        flags = layer.__code__.co_flags if isinstance(layer, FunctionType) else 0
        if flags & inspect.CO_VARARGS and not flags & inspect.CO_VARKEYWORDS:
            return float("inf")
    return 0


def names_in(call: Any) -> set[str]:
    """Each keyword that means something to a layer: its parameters, what a partial has bound, what a wrapper names."""
    names: set[str] = set()
    for layer in layers_of(call):
        if isinstance(layer, functools.partial):
            names.update(layer.keywords)
        elif isinstance(layer, FunctionType):
            code = layer.__code__
            names.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
            if hasattr(layer, "__wrapped__"):
                names.update(bodies.texts_in(layer))
    return names
