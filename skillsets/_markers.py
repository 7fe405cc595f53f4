"""Taking a loader as an argument, bare or inside a marker."""

from typing import Any

from fast_depends.dependencies import Dependant

from skills_di import IgnoreDepends


def is_loader(given: object) -> bool:
    return callable(given) or isinstance(given, Dependant)


def hidden(loader: Any) -> Any:
    """Its marker for a parameter. Even if it came in `Depends`, the model cannot supply that parameter."""
    if not isinstance(loader, Dependant):
        return IgnoreDepends(loader)
    return IgnoreDepends(loader.dependency, use_cache=loader.use_cache, blocking=getattr(loader, "blocking", False))
