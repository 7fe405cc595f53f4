"""Refusing an implicit or a loader where it would not be resolved, in the framework's words and on its public API."""

from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di import Implicit
from skills_di.errors import DeclarationError

_LOADERS = (Implicit, Dependant, FunctionType, MethodType, BuiltinFunctionType, partial)


def require_values(**arguments: Any) -> None:
    for name, given in arguments.items():
        if issubclass(type(given), _LOADERS):
            raise DeclarationError(
                f"`{name}` takes a value, not an implicit or a loader: it is not resolved under a scope."
            )
