"""Pinned arguments: taken out of what the model sees of a remote tool, and filled from loaders."""

import inspect
import keyword
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.markers import IgnoreDepends
from skills_di.injection.state import Loader
from skills_di.limits import Limits
from skills_di.tools.results import to_json_value
from skills_di.tools.schemas.arguments import unknown_arguments
from skills_di.tools.schemas.given import SchemaParameters

Schema = dict[str, Any]


class Pins:
    """`{argument: loader}` for every tool that has the argument, and `{tool: {argument: loader}}` for one tool."""

    def __init__(self, pin: Mapping[str, Loader | Mapping[str, Loader]]) -> None:
        if not isinstance(pin, Mapping):
            raise DeclarationError('pin= maps arguments to loaders, as in {"owner": current_user}.')
        self._shared = {name: loader for name, loader in pin.items() if not isinstance(loader, Mapping)}
        self._own = {tool: loaders for tool, loaders in pin.items() if isinstance(loaders, Mapping)}
        for loaders in (self._shared, *self._own.values()):
            for name, loader in loaders.items():
                if not callable(loader):
                    raise DeclarationError(f"`{name}` must be pinned to a loader. Use an Implicit, or `lambda: value`.")

    def of(self, tool: str) -> dict[str, Loader]:
        """Every pin that would apply to the tool if it had the argument."""
        return {**self._shared, **self._own.get(tool, {})}

    def check(self, arguments: Mapping[str, Collection[str]]) -> None:
        """Given each tool's arguments, raise if a pin matches nothing: a typo would leave the model in charge."""
        everywhere = {name for names in arguments.values() for name in names}
        _require(self._shared, everywhere, "no tool has such an argument")
        _require(self._own, arguments, "there is no such tool")
        for tool, loaders in self._own.items():
            _require(loaders, arguments[tool], f"`{tool}` has no such argument")


def _require(names: Iterable[str], known: Collection[str], problem: str) -> None:
    for name in names:
        if name not in known:
            raise DeclarationError(f"pin= names `{name}`, but {problem}. There are: {sorted(known)!r:.1000}.")


class PinnedParameters(SchemaParameters):
    """Refuses pinned names even where the schema is open, and in any case of letters, which some servers ignore."""

    def __init__(self, tool: str, schema: Schema, pinned: Iterable[str]) -> None:
        super().__init__(tool, schema)
        self._pinned = {name.casefold() for name in pinned}

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        if forged := [name for name in sent if name not in self.names and str(name).casefold() in self._pinned]:
            raise unknown_arguments([name for name in sent if name in forged or not self._takes(name)], self.names)
        return super().validate(sent, limits, frozen=frozen)


def pinning(send: Callable[[Schema], Awaitable[Any]], loaders: Mapping[str, Loader]) -> Callable[..., Any]:
    """A handler that has each pin as an ordinary hidden parameter, so that it is checked and scoped like one."""
    names = {
        name if name.isidentifier() and not keyword.iskeyword(name) else f"_pinned_{number}": name
        for number, name in enumerate(loaders)
    }

    async def remote_tool(arguments: Schema, /, **loaded: Any) -> Any:
        return await send(arguments | {names[parameter]: _on_the_wire(value) for parameter, value in loaded.items()})

    hidden = (
        inspect.Parameter(parameter, inspect.Parameter.KEYWORD_ONLY, default=IgnoreDepends(loaders[name]))
        for parameter, name in names.items()
    )
    first = inspect.Parameter("_arguments", inspect.Parameter.POSITIONAL_ONLY)
    remote_tool.__dict__["__signature__"] = inspect.Signature([first, *hidden])
    return remote_tool


def _on_the_wire(value: Any) -> Any:
    return to_json_value(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
