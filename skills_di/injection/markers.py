"""`Depends` and `IgnoreDepends`."""

from collections.abc import Callable
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di.errors import DeclarationError
from skills_di.injection.callables.fastapi_params import AppDependency
from skills_di.injection.callables.hints import remember_local_names
from skills_di.plain_arguments import require_values


class Marker(Dependant):
    """Says that a parameter has a loader. A `Dependant` of any other class is hidden, as fast-depends means it."""

    def __init__(self, loader: Callable[..., Any], *, visible: bool, use_cache: bool, cast: bool, blocking: bool):
        require_values(use_cache=use_cache, cast=cast, blocking=blocking)
        if not callable(loader):
            raise DeclarationError(
                f"a marker takes a loader (a callable or an Implicit), not a {type(loader).__name__}. "
                "Pass the function without calling it, or wrap a value in a lambda."
            )
        super().__init__(loader, use_cache=use_cache, cast=cast, cast_result=False)
        self.visible = visible
        self.blocking = blocking
        remember_local_names(loader)

    def __repr__(self) -> str:
        name = getattr(self.dependency, "__name__", type(self.dependency).__name__)
        return f"{'Depends' if self.visible else 'IgnoreDepends'}({name})"


def Depends(loader: Callable[..., Any], *, use_cache: bool = True, cast: bool = True, blocking: bool = False) -> Any:
    """Mark a parameter that **the model may supply**. If the model leaves it out, `loader` supplies it.

    For anything that the model must not see or set, use `IgnoreDepends`, which has the same options.
    """
    return Marker(loader, visible=True, use_cache=use_cache, cast=cast, blocking=blocking)


def IgnoreDepends(
    loader: Callable[..., Any], *, use_cache: bool = True, cast: bool = True, blocking: bool = False
) -> Any:
    """Mark a parameter that `loader` always supplies. The model never sees it and cannot set it.

    Args:
        loader: A function, async function, generator of either kind, class or `Implicit`.
        use_cache: Share one run of the loader with its other uses in the same call.
        cast: Convert the result to the parameter's annotation, unless it is already an instance.
        blocking: Under an async function, run a sync loader on a thread instead of the event loop.
    """
    return Marker(loader, visible=False, use_cache=use_cache, cast=cast, blocking=blocking)


def hidden(marker: Dependant) -> Dependant:
    """The same use of a loader, as `IgnoreDepends`."""
    if isinstance(marker, AppDependency):
        return marker
    blocking = getattr(marker, "blocking", False)
    return Marker(marker.dependency, visible=False, use_cache=marker.use_cache, cast=marker.cast, blocking=blocking)
