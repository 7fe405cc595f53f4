"""Refusing an implicit or a loader where it would not be resolved. Left alone, one passes for True or for text."""

from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NoReturn

from fast_depends.dependencies import Dependant

from skills_di.errors import DeclarationError


class ScopedValue:
    """The base of `Implicit`, by which the modules beneath `injection` know one."""


_INJECTED = (ScopedValue, Dependant)
_LOADERS = (*_INJECTED, FunctionType, MethodType, BuiltinFunctionType, partial)
"""Not everything callable: a store, a class or a mock may be the very value that is meant."""


def require_values(*, functions_are_values: bool = False, **arguments: Any) -> None:
    """Raise `DeclarationError` if an argument, or an item of a dict, list or tuple there, is an implicit or a loader.

    Args:
        functions_are_values: For a callback, say. Then only an implicit or a marker is refused.
    """
    refused = _INJECTED if functions_are_values else _LOADERS
    for name, given in arguments.items():
        if given is None:
            continue
        # By `type`, because a mock with a function as its spec tells `isinstance` that it is one.
        if issubclass(type(given), refused):
            _refuse(name, functions_are_values)
        if issubclass(type(given), (dict, list, tuple)) and given:
            for key, item in given.items() if isinstance(given, dict) else enumerate(given):
                if issubclass(type(item), refused):
                    _refuse(f"{name}[{key!r}]", functions_are_values)


def _refuse(name: str, functions_are_values: bool) -> NoReturn:
    wanted = "a value or a plain function" if functions_are_values else "a value"
    raise DeclarationError(f"`{name}` takes {wanted}, not an implicit or a loader: it is not resolved under a scope.")
