"""Reading any callable's parameters, markers and kind."""

import enum
import functools
import inspect
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from fast_depends.dependencies import Dependant
from fast_depends.library import CustomField
from fast_depends.utils import is_async_gen_callable, is_coroutine_callable, is_gen_callable
from pydantic.fields import FieldInfo

from skills_di.errors import DeclarationError
from skills_di.injection.callables import bodies, fastapi_params, hints, layers, refusals
from skills_di.injection.callables.foreign_params import foreign_use

EMPTY: Any = inspect.Parameter.empty
INJECTED = "__skills_di_injected__"
LIFETIME = "__skills_di_lifetime__"


class Kind(enum.IntEnum):
    # A plain Enum is slow to hash, and this one is hashed each time that a scope opens.
    FUNCTION = enum.auto()
    GENERATOR = enum.auto()
    COROUTINE = enum.auto()
    ASYNC_GENERATOR = enum.auto()

    @property
    def is_async(self) -> bool:
        return self in (Kind.COROUTINE, Kind.ASYNC_GENERATOR)

    @property
    def yields(self) -> bool:
        return self in (Kind.GENERATOR, Kind.ASYNC_GENERATOR)


class Injected(NamedTuple):
    """Left on the wrapper that `inject` makes.

    `functools.wraps` copies it to any wrapper around that one, so `wrapper` says which function it is really about.
    """

    wrapper: Callable[..., Any]
    function: Callable[..., Any]
    provider: Any


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    position: int | None
    """None if keyword-only."""
    positional_only: bool
    hint: Any
    """With no marker in it."""
    default: Any
    marker: Dependant | None
    problem: str
    """Why the hint could not be evaluated, if it could not."""
    opaque: bool
    """True if the part that could not be evaluated may be a marker."""
    request_field: bool = False
    """True if it is marked with FastAPI's `Header()` or the like."""

    @property
    def required(self) -> bool:
        """True if it has no default, or a `Field(...)` that gives none."""
        return self.default is EMPTY or (isinstance(self.default, FieldInfo) and self.default.is_required())

    @property
    def needs_request(self) -> bool:
        """True if only an HTTP request can fill it."""
        return self.request_field or (self.default is EMPTY and self._has_request_type)

    @property
    def fastapi_fills(self) -> bool:
        """True if, in a FastAPI dependency, it comes from the request. An unmarked one is in the query or the path."""
        required = self.default is EMPTY or isinstance(self.default, FieldInfo)
        return self.request_field or self._has_request_type or (self.marker is None and required)

    @property
    def _has_request_type(self) -> bool:
        return self.marker is None and fastapi_params.is_request_type(hints.split(self.hint)[0])

    @property
    def visible(self) -> bool:
        return self.marker is None or getattr(self.marker, "visible", False)


@dataclass(frozen=True, slots=True)
class Signature:
    kind: Kind
    parameters: tuple[Parameter, ...] = ()
    """Without `*args`, `**kwargs` and whatever a `partial` has bound."""
    var_positional: Parameter | None = None
    var_keyword: Parameter | None = None

    @property
    def self_sufficient(self) -> bool:
        """True if a call with no arguments is all that it takes."""
        return not any(
            p.marker or p.default is EMPTY or p.opaque or p.request_field or isinstance(p.default, FieldInfo)
            for p in self.parameters
        )


class _ByIdentity:
    """The key of a callable that cannot be hashed."""

    def __init__(self, loader: object) -> None:
        self.loader = loader

    def __hash__(self) -> int:
        return id(self.loader)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.loader is self.loader


def own_attribute(call: Any, name: str) -> Any:
    """An attribute that was set on this very callable: not inherited, and not made up by a mock or a proxy."""
    return getattr(call.__func__ if isinstance(call, MethodType) else call, "__dict__", {}).get(name)


def unwrap(call: Callable[..., Any]) -> Callable[..., Any]:
    """Remove our own `inject` wrapper or fast-depends', whose work a plan does itself. Any other wrapper must run."""
    if isinstance(call, MethodType):
        function = unwrap(call.__func__)
        return call if function is call.__func__ else MethodType(function, call.__self__)
    injected: Injected | None = own_attribute(call, INJECTED)
    if injected is not None and injected.wrapper is call:
        return injected.function
    stock: Callable[..., Any] | None = own_attribute(call, "_fastdepends_call_")
    return stock if stock is not None and own_attribute(call, "__wrapped__") is stock else call


def lifetime_of(loader: Callable[..., Any]) -> str | None:
    level: str | None = own_attribute(loader, LIFETIME)
    if level is None and (cls := layers.unsubscripted(loader)) is not loader:
        return lifetime_of(cls)
    return lifetime_of(loader.func) if level is None and isinstance(loader, functools.partial) else level


def provider_of(call: Callable[..., Any]) -> Any:
    injected: Injected | None = own_attribute(call, INJECTED)
    return injected and injected.provider


def key_of(loader: Callable[..., Any]) -> Hashable:
    """What overrides and caches know a loader by."""
    if type(loader) is FunctionType and not loader.__dict__:
        return loader
    loader = unwrap(loader)
    try:
        hash(loader)
    except TypeError:
        return _ByIdentity(loader)
    return loader


def name_of(call: Any) -> str:
    """A callable's name. Never its repr, which for a `partial` or a dataclass shows values."""
    while isinstance(call, functools.partial):
        call = call.func
    name = getattr(call, "__qualname__", None)
    return (name if isinstance(name, str) else type(call).__qualname__).rpartition("<locals>.")[2]


_signatures: WeakKeyDictionary[Any, Signature] = WeakKeyDictionary()
BARE = Signature(Kind.FUNCTION)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NOT_PLAIN |= inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def is_bare(loader: Callable[..., Any]) -> bool:
    """A quick test for the `lambda value=value: value` that servers make for each request. Its signature is `BARE`."""
    if type(loader) is not FunctionType or loader.__dict__:
        return False
    code = loader.__code__
    if code.co_flags & _NOT_PLAIN or code.co_kwonlyargcount:
        return False
    if not code.co_argcount:
        return True
    defaults = loader.__defaults__ or ()
    if code.co_argcount != len(defaults) or loader.__annotations__:
        return False
    return not any(isinstance(default, Dependant) or fastapi_params.is_marker(default) for default in defaults)


def signature_of(call: Callable[..., Any]) -> Signature:
    if not isinstance(call, FunctionType | type):
        return _read(call)
    if (signature := _signatures.get(call)) is None:
        signature = _read(call)
        if not _is_our_closure(call):
            _signatures[call] = signature
    return signature


def _is_our_closure(call: Any) -> bool:
    """One is made for each agent or setting, and its markers lead back to it. In the cache it would never be freed."""
    if not isinstance(call, FunctionType):
        return False
    # Not `__qualname__` or `__module__`, which are set to those of what it stands for.
    return "<locals>" in call.__code__.co_qualname and str(call.__globals__.get("__name__")).startswith("skills_di.")


def kind_of(call: Any) -> Kind:
    """A plain wrapper is taken to hand on what the function inside it returns, unless it runs an event loop."""
    for layer in layers.layers_of(call):
        if isinstance(layer, type):
            break
        if is_coroutine_callable(layer):
            return Kind.COROUTINE
        if is_async_gen_callable(layer):
            return Kind.ASYNC_GENERATOR
        if is_gen_callable(layer):
            return Kind.GENERATOR
        if own_attribute(layer, "__wrapped__") is not None and bodies.runs_a_loop(layer):
            break
    return Kind.FUNCTION


def _read(call: Callable[..., Any]) -> Signature:
    bare = _without_wrappers(call)
    try:
        declared = inspect.signature(bare).parameters.values()
    except ValueError:  # Built-ins such as `dict` and `time.time` have none.
        return BARE
    stack = list(layers.layers_of(call))
    _refuse_faults(call, stack, declared)
    hints.remember_local_names(call)
    function = hints.function_behind(call)
    keywords = bare.keywords if isinstance(bare, functools.partial) else {}
    bound = {name for name, value in keywords.items() if not refusals.is_marker(value)}
    by_position = layers.needed_by_position(stack)
    named, variadic = [], {}
    for position, written in enumerate(declared):
        if written.kind in _VARIADIC:
            variadic[written.kind] = parameter = _parameter(call, function, position, written)
            if parameter.marker is not None:
                raise DeclarationError(f"`{name_of(call)}` has a marker on `{written.name}`, which is not one value.")
        elif written.name not in bound:
            parameter = _parameter(call, function, position, written)
            is_forced = parameter.position is not None and position < by_position
            named.append(replace(parameter, positional_only=True) if is_forced else parameter)
    return Signature(kind_of(call), tuple(named), *map(variadic.get, _VARIADIC))


def _refuse_faults(call: Any, stack: list[Any], declared: Collection[inspect.Parameter]) -> None:
    names = [parameter.name for parameter in declared if parameter.kind not in _VARIADIC]
    for fault in refusals.faults(stack, names):
        raise DeclarationError(f"`{name_of(call)}` {fault}")
    if declared and not names and any(map(refusals.conceals_markers, stack)):
        raise DeclarationError(
            f"`{name_of(call)}` wraps a function that has markers, and hides its parameters. "
            "Put @functools.wraps on the wrapper, or @inject on the function."
        )


def _constructor(cls: type) -> Any:
    """The class, or its `__init__` where a metaclass or a `__new__` that takes anything stands in front of that."""
    init = inspect.getattr_static(cls, "__init__")
    if isinstance(init, FunctionType) and getattr(cls, "__signature__", None) is None:
        declared = inspect.signature(cls).parameters.values()
        if declared and all(parameter.kind in _VARIADIC for parameter in declared):
            return MethodType(init, cls)
    return cls


def _without_wrappers(call: Any) -> Any:
    """Merge nested partials into one. If wrappers lie between them, `inspect` lists bound values as parameters."""
    inner = inspect.unwrap(call, stop=lambda f: isinstance(f, functools.partial | MethodType))
    if isinstance(cls := layers.unsubscripted(inner), type) and not hasattr(call, "__signature__"):
        return _constructor(cls)
    if isinstance(inner, MethodType):
        function = _without_wrappers(inner.__func__)
        if isinstance(function, functools.partial):
            return functools.partial(function, inner.__self__)
    if isinstance(inner, functools.partial):
        return functools.partial(_without_wrappers(inner.func), *inner.args, **inner.keywords)
    return call


def _parameter(call: Any, function: FunctionType | None, position: int, declared: inspect.Parameter) -> Parameter:
    subject = f"parameter `{declared.name}` of `{name_of(call)}`"

    def refuse(reason: str) -> DeclarationError:
        return DeclarationError(f"{subject} {reason}")

    hint, problem = hints.evaluate(declared.annotation, function)
    base, metadata = hints.split(hint)
    candidates = (*metadata, declared.default)
    markers = [item for item in candidates if isinstance(item, Dependant)]
    markers += fastapi_params.markers_among(metadata, declared.default)
    if len(markers) > 1:
        raise refuse("has more than one marker. Keep one.")
    if any(isinstance(item, CustomField) for item in candidates):
        raise refuse("is a fast-depends CustomField, which is not supported. Use IgnoreDepends with a loader.")
    if refusals.holds_marker(base):
        raise refuse("has a marker inside its type. Put it outermost: Annotated[X | None, IgnoreDepends(...)].")
    written = markers[0] if markers else None
    request_field = fastapi_params.is_request_field(written)
    marker = None if request_field else written
    if fastapi_params.is_depends(written):
        marker = fastapi_params.as_marker(written, base, subject)
    metadata = tuple(item for item in metadata if item is not written and not fastapi_params.is_marker(item))
    if marker is not None and isinstance(marker.dependency, hints.Unknown):
        raise refuse(f"has a loader that cannot be found: {problem}.")
    return Parameter(
        name=declared.name,
        position=None if declared.kind is declared.KEYWORD_ONLY else position,
        positional_only=declared.kind is declared.POSITIONAL_ONLY,
        hint=Any if problem else hints.annotate(base, metadata),
        default=EMPTY if declared.default is written and written is not None else declared.default,
        marker=marker,
        problem=problem,
        opaque=written is None and any(isinstance(part, hints.Unknown) for part in (base, *metadata)),
        request_field=request_field,
    )


def refuse_request_fields(call: Any, signature: Signature) -> None:
    """A dependency that reads the HTTP request can be overridden. The function that is being called cannot."""
    for parameter in signature.parameters:
        if parameter.request_field:
            raise DeclarationError(
                f"parameter `{parameter.name}` of `{name_of(call)}` has a FastAPI marker for a part of the HTTP "
                "request, which only FastAPI resolves. Use IgnoreDepends, or pydantic's Field for a model's argument."
            )


def has_field_default(parameter: Parameter) -> bool:
    """True for `x: int = Field(5)`, where the default that Python would pass is not the one that is meant."""
    return isinstance(parameter.default, FieldInfo) and not parameter.default.is_required()


def refuse_foreign_default(call: Any, parameter: Parameter) -> None:
    """Another framework's marker, left as a default, would be passed as the value."""
    if use := foreign_use(parameter.default):
        raise DeclarationError(f"parameter `{parameter.name}` of `{name_of(call)}` {use}")


def unresolved_hint(call: Any, parameter: Parameter) -> DeclarationError:
    return DeclarationError(
        f"the type hint of parameter `{parameter.name}` of `{name_of(call)}` cannot be evaluated: {parameter.problem}. "
        "It may conceal a marker, so it is not guessed. Import the name at run time, outside TYPE_CHECKING, "
        "or give the parameter an IgnoreDepends(...) default."
    )
