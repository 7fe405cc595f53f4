"""What `*args` and `**kwargs` mean on a tool."""

from types import FunctionType
from typing import Any, get_origin

from skills_di.errors import DeclarationError
from skills_di.injection.callables.bodies import reads
from skills_di.injection.callables.signatures import Parameter, Signature

_CATCH_ALLS = ("args", "kwargs", "kwds", "kw")


def extras_of(tool: str, signature: Signature, bound: int, function: FunctionType | None) -> Parameter | None:
    """The `**` parameter, if the model may send names of its own choice. Raises if one of the two cannot be served."""
    rest, extras = signature.var_positional, signature.var_keyword
    if rest is not None and not _is_catch_all(rest) and reads(function, rest.name):
        raise DeclarationError(f"tool `{tool}` takes `*{rest.name}`, but a model names each argument. Take a list.")
    if extras is None or extras.name.startswith("_"):
        return None
    if _is_catch_all(extras) and (len(signature.parameters) > bound or not reads(function, extras.name)):
        return None
    subject = f"tool `{tool}` takes `**{extras.name}`"
    if extras.hint in (Any, object) and not extras.problem:
        raise DeclarationError(
            f"{subject}, which does not say what the model may send. Give it a type, such as str or pydantic's "
            "JsonValue, or name it `**_` to take nothing. If it is a wrapper, put @functools.wraps on it."
        )
    if getattr(get_origin(extras.hint), "_name", "") == "Unpack":
        raise DeclarationError(f"{subject} with Unpack. Take the TypedDict as one parameter, or its keys as several.")
    return extras


def _is_catch_all(parameter: Parameter) -> bool:
    """One that is there for Python callers. Opening it to the model would expose whatever it is passed on to."""
    return parameter.name.startswith("_") or (parameter.name in _CATCH_ALLS and parameter.hint in (Any, object))
