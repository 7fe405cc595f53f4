"""Reading a Python callable as a tool, once for all the agents that use it."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast

from skills_di.errors import DeclarationError
from skills_di.injection.callables import hints, layers
from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.signatures import (
    Parameter,
    name_of,
    own_attribute,
    provider_of,
    signature_of,
    unresolved_hint,
    unwrap,
)
from skills_di.injection.callables.typed_dicts import admit_typed_dicts
from skills_di.injection.markers import Depends, IgnoreDepends
from skills_di.injection.plans.injector import Injector
from skills_di.injection.state import Variable, remember
from skills_di.messages import ToolDefinition
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.kinds.variadics import extras_of
from skills_di.tools.options import Options, legal_name
from skills_di.tools.orm_results import early_reader
from skills_di.tools.schemas.docstrings import read_docstring
from skills_di.tools.schemas.typed import TypedParameters

DECLARED = "__skills_di_tool__"
_BLUEPRINTS = "__skills_di_blueprints__"
_UNDECLARED = Options()


def innermost(call: Any) -> Any:
    return innermost(call.func) if isinstance(call, functools.partial) else layers.unsubscripted(call)


def declared_options(call: Any) -> Options | None:
    """What `@tool_method` or `@view_action` said of a callable, if either did."""
    call = innermost(call.__func__ if isinstance(call, staticmethod | classmethod) else call)
    options = own_attribute(call, DECLARED) or own_attribute(getattr(type(call), "__call__", None), DECLARED)  # noqa: B004
    return options if isinstance(options, Options) else None


def function_blueprint(call: Callable[..., Any], options: Options | None = None) -> Blueprint:
    options = options or declared_options(call) or _UNDECLARED
    if isinstance(call, MethodType):
        return read_function(call.__func__, options, 1).bound_to(call.__self__)
    return read_function(call, options, 0)


def read_function(call: Callable[..., Any], options: Options, bound: int) -> Blueprint:
    """`bound` is 1 if the first parameter takes an instance. The result is cached on the function."""
    if not isinstance(call, FunctionType):
        return _read(call, options, bound)
    # `functools.wraps` copies a function's attributes to its wrapper, so the cache says which function it is for.
    cached_for, cache = call.__dict__.get(_BLUEPRINTS, (None, {}))
    if cached_for is not call:
        call.__dict__[_BLUEPRINTS] = call, (cache := {})
    if (blueprint := cache.get((options, bound))) is None:
        remember(cache, (options, bound), blueprint := _read(call, options, bound))
    return cast(Blueprint, blueprint)


def _read(call: Callable[..., Any], options: Options, bound: int) -> Blueprint:
    inner = innermost(call)
    name = legal_name(options.name or _own_name(inner))
    function = hints.function_behind(call)
    returns, problem = hints.evaluate(function.__annotations__.get("return", Any) if function else Any, function)
    returns = Any if problem else returns
    admit_typed_dicts(returns)
    extras = extras_of(name, signature_of(unwrap(call)), bound, function)
    spread = extras.name if extras else None
    injector = Injector(call, provider_of(inner), subject=f"tool `{name}`", spread=spread, then=early_reader(returns))
    if injector.signature.kind.yields:
        raise DeclarationError(f"tool `{name}` is a generator. Return its result; only loaders may yield.")
    if bound:
        _require_self(call, injector.signature.parameters)
    parameters = [p for p in injector.signature.parameters if p.position is None or p.position >= bound]
    visible = [parameter for parameter in parameters if parameter.visible] + ([extras] if extras else [])
    for parameter in visible:
        if parameter.problem:
            raise unresolved_hint(call, parameter)
        near_misses = (parameter.default, *hints.split(parameter.hint)[1])
        if any(isinstance(item, Variable) or item is IgnoreDepends or item is Depends for item in near_misses):
            raise DeclarationError(
                f"parameter `{parameter.name}` of tool `{name}` has an implicit or an uncalled marker, which would "
                "leave it for the model to set. Write IgnoreDepends(implicit)."
            )
    if not bound and visible and visible[0].name == "self" and "." in name_of(call) and _is_method(call):
        raise DeclarationError(f"`{name_of(call)}` needs an instance. Pass its class in skills=, or a bound method.")
    if any(hasattr(type(layer), "cache_info") for layer in layers.layers_of(call)):
        _refuse_unhashable(name, visible)
    names = (
        function.__code__.co_varnames[: function.__code__.co_argcount + function.__code__.co_kwonlyargcount]
        if function
        else ()
    )
    hidden = {*names, *(parameter.name for parameter in parameters)} - {parameter.name for parameter in visible}
    documentation = read_docstring(_docstring(inner), hidden)
    typed = TypedParameters(name, visible, documentation.parameters, spread, hidden | layers.names_in(call))
    description = documentation.description if options.description is None else options.description
    return Blueprint(
        definition=ToolDefinition(name, description, typed.schema),
        parameters=typed,
        options=options,
        injector=injector,
        positional=bound,
        keywords=tuple(parameter.name for parameter in visible if parameter.marker is None),
        fillable=frozenset(parameter.name for parameter in visible if parameter.marker is not None),
        returns=returns,
        declared_in=name_of(call),
    ).checked()


def _own_name(call: Any) -> str:
    """pydantic puts the type arguments of a generic model in its name."""
    return str(getattr(call, "__name__", type(call).__name__)).partition("[")[0]


def _require_self(call: Callable[..., Any], parameters: tuple[Parameter, ...]) -> None:
    """A method's first parameter gets the instance, even if it was plainly written for an argument or a loader."""
    if not parameters or (first := parameters[0]).position != 0 or first.name in ("self", "cls"):
        return
    if first.marker is not None or first.hint in (str, int, float, bool):
        raise DeclarationError(
            f"`{name_of(call)}` has no `self`, so `{first.name}` would get the instance. Add `self`, or @staticmethod."
        )


def _refuse_unhashable(tool: str, visible: list[Parameter]) -> None:
    for parameter in visible:
        if all(cls in (list, dict, set) for cls in Caster(parameter.hint, "").classes or (object,)):
            raise DeclarationError(
                f"tool `{tool}` is under a cache, which cannot hash `{parameter.name}`. Take a tuple or a frozenset."
            )


def _is_method(call: Any) -> bool:
    """False for a static method that happens to call its first parameter `self`, which it would then annotate."""
    function = hints.function_behind(call)
    return function is not None and "self" not in function.__annotations__


def _docstring(call: Any) -> str | None:
    if inspect.isroutine(call) or own_attribute(call, "__wrapped__"):
        return str(call.__doc__ or "")
    function = hints.function_behind(call)
    return (function and function.__doc__) or class_docstring(call if isinstance(call, type) else type(call))


def class_docstring(cls: type) -> str:
    """A class's own docstring. Not the one that `@dataclass` makes up, which lists attributes and defaults."""
    text = cls.__dict__.get("__doc__") or ""
    return "" if "__dataclass_fields__" in cls.__dict__ and text.startswith(f"{cls.__name__}(") else str(text)
