"""Filling a schema tool's pinned arguments before its handler gets them."""

import keyword
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Annotated, Any

from skills_di.injection.markers import IgnoreDepends
from skills_di.injection.plans.injector import Injector
from skills_di.injection.state import Loader
from skills_di.json_values import to_json_value

_ARGUMENTS = "_arguments"


def pinning(handler: Injector, loaders: Mapping[str, Loader]) -> Injector:
    """The handler with each pin as one more hidden parameter, so that a pin is checked and scoped like any other."""
    own = handler.signature.parameters[1:]
    taken = {_ARGUMENTS, *(parameter.name for parameter in own)}
    pinned = {
        name if name.isidentifier() and not keyword.iskeyword(name) and name not in taken else f"_pinned_{number}": name
        for number, name in enumerate(loaders)
    }
    function = handler.function

    def call(arguments: dict[str, Any], /, **loaded: Any) -> Any:
        filled = arguments | {name: _as_json(loaded.pop(parameter)) for parameter, name in pinned.items()}
        in_order = [loaded.pop(parameter.name, parameter.default) for parameter in own if parameter.positional_only]
        return function(filled, *in_order, **loaded)

    async def call_async(arguments: dict[str, Any], /, **loaded: Any) -> Any:
        return await call(arguments, **loaded)

    parameters = [Parameter(_ARGUMENTS, Parameter.POSITIONAL_ONLY)]
    for each in own:
        hint = each.hint if each.marker is None else Annotated[each.hint, each.marker]
        parameters.append(Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default, annotation=hint))
    for parameter, name in pinned.items():
        parameters.append(Parameter(parameter, Parameter.KEYWORD_ONLY, default=IgnoreDepends(loaders[name])))
    wrapper: Callable[..., Any] = call_async if handler.signature.kind.is_async else call
    wrapper.__qualname__ = "handler"
    wrapper.__dict__["__signature__"] = Signature(parameters)
    return Injector(wrapper, handler.provider, handler.subject, all_hidden=True)


def _as_json(value: Any) -> Any:
    return to_json_value(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
