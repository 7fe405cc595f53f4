"""What FastAPI makes of a parameter. FastAPI is never imported: whoever has one of its objects has done that."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from fast_depends.dependencies import Dependant
from fast_depends.utils import is_async_gen_callable, is_coroutine_callable

from skills_di.errors import DeclarationError

_REQUEST_TYPES = (
    ("starlette.requests", "HTTPConnection"),  # The base of Request and WebSocket.
    ("starlette.responses", "Response"),
    ("starlette.background", "BackgroundTasks"),
    ("fastapi.security.oauth2", "SecurityScopes"),
)


class AppDependency(Dependant):
    """FastAPI's `Depends` or `Security` as a hidden marker. As there, nothing is cast and sync code gets a thread."""

    def __init__(self, dependency: Callable[..., Any], depends: Any) -> None:
        super().__init__(dependency, use_cache=depends.use_cache, cast=False, cast_result=False)
        self.blocking = not (is_coroutine_callable(dependency) or is_async_gen_callable(dependency))
        if getattr(depends, "scope", None) == "lifespan":
            self.lifetime = "agent"


def is_depends(item: object) -> bool:
    """True for `Depends(...)` and `Security(...)`."""
    return isinstance(item, _class("fastapi.params", "Depends"))


def is_request_field(item: object) -> bool:
    """True for `Header()`, `Cookie()`, `Query()`, `Path()`, `Body()`, `Form()` and `File()`."""
    return isinstance(item, (_class("fastapi.params", "Param"), _class("fastapi.params", "Body")))


def is_marker(item: object) -> bool:
    return "fastapi.params" in sys.modules and (is_depends(item) or is_request_field(item))


def is_request_type(hint: object) -> bool:
    """True for a class whose instance FastAPI passes to any parameter that is annotated with it."""
    return isinstance(hint, type) and any(_class(*where) in hint.__mro__ for where in _REQUEST_TYPES)


def markers_among(metadata: Sequence[object], default: object) -> list[Any]:
    """Those that count. In `Annotated` the last one wins, so that an alias can be given another dependency."""
    annotated = [item for item in metadata if is_marker(item)]
    return [*annotated[-1:], default] if is_marker(default) else annotated[-1:]


def as_marker(depends: Any, annotation: Any = Any, subject: str = "a setting") -> AppDependency:
    """`Depends()` with no dependency calls the annotation."""
    dependency = annotation if depends.dependency is None else depends.dependency
    if dependency is Any or not callable(dependency):
        raise DeclarationError(f"{subject} has a FastAPI Depends with nothing to call. Give it a function or a class.")
    return AppDependency(dependency, depends)


def _class(module: str, name: str) -> Any:
    """The class if its module is loaded. If not, an empty tuple, of which nothing is an instance."""
    return getattr(sys.modules.get(module), name, ())
