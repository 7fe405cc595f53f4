"""The callables that would be accepted and then go wrong: in a later call, or by passing a marker as a value."""

import functools
import inspect
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any, get_args

from fast_depends.dependencies import Dependant
from fast_depends.utils import is_coroutine_callable

from skills_di.injection.callables import bodies, fastapi_params, hints, layers


def is_marker(item: object) -> bool:
    return isinstance(item, Dependant) or fastapi_params.is_depends(item)


def holds_marker(hint: Any) -> bool:
    return any(is_marker(part) or holds_marker(part) for part in get_args(hint))


def faults(stack: list[Any], names: Collection[str]) -> Iterator[str]:
    """What is wrong with the callable that has these layers and these named parameters. Each follows its name."""
    for depth, layer in enumerate(stack):
        if depth + 1 < len(stack):
            yield from _of_wrapper(layer, stack[depth + 1 :], names)
        for name in _marked_attributes(layer):
            yield f"has a marker as its attribute `{name}`, where nothing resolves it. Put it on a parameter."


def _of_wrapper(layer: Any, below: list[Any], names: Collection[str]) -> Iterator[str]:
    if layers.is_unentered(layer):
        yield "is a context manager that is already made. Pass the function that makes it, without calling it."
    if layers.is_cache(layer) and not is_coroutine_callable(layer) and _is_spent_by_use(below):
        yield (
            "is under a cache, which would keep its coroutine or generator, and those run only once. "
            'Remove the cache. To keep a value, use a loader with @lifetime("agent").'
        )
    if layers.makes_sync_manager(layer) and inspect.isasyncgenfunction(below[0]):
        yield "is async, but is under @contextmanager. Use @asynccontextmanager."
    if layers.makes_async_manager(layer) and inspect.isgeneratorfunction(below[0]):
        yield "is not async, but is under @asynccontextmanager. Use @contextmanager."
    if isinstance(layer, functools.partial):
        unnamed = (value for name, value in layer.keywords.items() if name not in names)
        if any(map(is_marker, (*layer.args, *unnamed))):
            yield "has a marker bound by a partial, but not to a parameter's name. Bind it by that keyword."
    if isinstance(layer, FunctionType) and layer.__code__.co_qualname.startswith("singledispatchmethod."):
        yield "is a singledispatchmethod, whose parameters cannot be read. Call it from a plain method."
    for implementation in layers.implementations_of(layer):
        for name in sorted(_marked(implementation) - _marked(layer)):
            yield f"has an implementation with a marker on `{name}`. Put that marker on the main function too."


def conceals_markers(wrapper: Any) -> bool:
    """For a callable that takes only `*args` and `**kwargs`: whether it holds a function with unresolved markers."""
    held = [] if isinstance(wrapper, type) else list(getattr(wrapper, "__dict__", {}).values())
    held += bodies.closed_over(wrapper)
    # One with a wrapper of its own may be under `@inject`, which resolves them.
    return any(isinstance(item, FunctionType) and not hasattr(item, "__wrapped__") and _marked(item) for item in held)


def _is_spent_by_use(stack: list[Any]) -> bool:
    for layer in stack:
        yields = inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer)
        if yields or inspect.iscoroutinefunction(layer):
            return True
        if bodies.runs_a_loop(layer):
            break
    return False


def _marked(call: Any) -> set[str]:
    if (function := hints.function_behind(call)) is None:
        return set()
    return {
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if is_marker(parameter.default) or holds_marker(hints.evaluate(parameter.annotation, function)[0])
    }


def _marked_attributes(layer: Any) -> list[str]:
    """Those that hold a marker as their class's default, which no parameter of a constructor will replace."""
    owner = layer.__self__ if isinstance(layer, MethodType) else layer
    if isinstance(owner, FunctionType):
        return []
    if isinstance(layer, type):
        attributes = {name: value for cls in reversed(layer.__mro__) for name, value in vars(cls).items()}
        marked = {name: value for name, value in attributes.items() if isinstance(value, Dependant)}
        init = hints.function_behind(layer) if marked else None
        parameters: Mapping[str, inspect.Parameter] = inspect.signature(init).parameters if init else {}
        defaults = [id(parameter.default) for parameter in parameters.values()]
        return [name for name, value in marked.items() if name not in parameters and id(value) not in defaults]
    return [
        name
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, Dependant) and value is getattr(type(owner), name, None)
    ]
