"""Pinned arguments: taken out of what the model sees of a given schema, to be filled from loaders."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from skills_di.errors import DeclarationError
from skills_di.injection.state import Loader
from skills_di.limits import Limits
from skills_di.tools.schemas.arguments import unknown_arguments
from skills_di.tools.schemas.given import SchemaParameters
from skills_di.tools.schemas.stripping import folded

Pin: TypeAlias = Mapping[str, Loader | Mapping[str, Loader | None]]


class Pins:
    """`{argument: loader}` for every tool that has the argument, and `{tool: {argument: loader}}` for one tool.

    For one tool, None in place of a loader leaves the argument to the model.

    Args:
        must_match: False where the tools may be only some of those that the pins were written for. A pin that matches
            nothing is then no error, but it unsettles each argument that it may have been meant for.
    """

    def __init__(self, pin: Pin | None, *, must_match: bool = True) -> None:
        self._must_match = must_match
        self._is_any_unmatched = False
        self._for_absent_tools: set[str] = set()
        pin = {} if pin is None else pin
        if not isinstance(pin, Mapping):
            raise DeclarationError('pin= maps arguments to loaders, as in {"owner": current_user}.')
        self._shared = {name: loader for name, loader in pin.items() if not isinstance(loader, Mapping)}
        self._own = {tool: loaders for tool, loaders in pin.items() if isinstance(loaders, Mapping)}
        for loaders in (self._shared, *self._own.values()):
            for name, loader in loaders.items():
                if not isinstance(name, str):
                    raise DeclarationError(f"pin= names arguments by text, and {name!r} is none.")
                if not callable(loader) and (loader is not None or loaders is self._shared):
                    raise DeclarationError(f"`{name}` must be pinned to a loader. Use an Implicit, or `lambda: value`.")

    def of(self, tool: str, declared: Collection[str]) -> "ToolPins":
        own = self._own.get(tool, {})
        pins = ToolPins(self._shared, own, declared)
        if not self._must_match:
            has_unmatched = self._is_any_unmatched or _unmatched([name for name in own if own[name]], declared)
            for name in _unmatched(declared, [*own, *pins.loaders, *pins.unsettled]):
                if has_unmatched or folded(name) in self._for_absent_tools:
                    pins.in_doubt.append(name)
        return pins

    def check(self, arguments: Mapping[str, Collection[str]]) -> None:
        """Given each tool's arguments, raise if a pin matches nothing: a typo would leave the model in charge."""
        everywhere = {name for names in arguments.values() for name in names}
        if not self._must_match:
            self._is_any_unmatched = bool(_unmatched(self._shared, everywhere))
            absent = (loaders for tool, loaders in self._own.items() if tool not in arguments)
            self._for_absent_tools = {folded(name) for loaders in absent for name in loaders if loaders[name]}
            return
        _require(self._shared, everywhere, "no tool has such an argument")
        _require(self._own, arguments, "there is no such tool", spelling=str)
        for tool, loaders in self._own.items():
            # None may also free a name that an open schema takes without declaring it.
            pins = self.of(tool, arguments[tool])
            names = [name for name, loader in loaders.items() if loader is not None or not pins.resembles_one(name)]
            _require(names, arguments[tool], f"`{tool}` has no such argument")


def _unmatched(names: Iterable[str], known: Iterable[str]) -> list[str]:
    spellings = set(map(folded, known))
    return [name for name in names if folded(name) not in spellings]


def _require(
    names: Iterable[str], known: Collection[str], problem: str, spelling: Callable[[str], str] = folded
) -> None:
    for name in names:
        if spelling(name) not in map(spelling, known):
            raise DeclarationError(f"pin= names `{name}`, but {problem}. There are: {sorted(known)!r:.1000}.")


class ToolPins:
    """What the pins mean for one tool, whose schema has the `declared` arguments."""

    def __init__(
        self, shared: Mapping[str, Loader], own: Mapping[str, Loader | None], declared: Collection[str]
    ) -> None:
        self._shared, self._own, self._declared = shared, own, declared
        self._pinned = {folded(name) for name, loader in (*shared.items(), *own.items()) if loader is not None}
        self.loaders: dict[str, Loader] = {}
        """By the argument's name as the schema spells it."""
        self.unsettled: list[str] = []
        """The arguments that may be a pinned one under another name, or that two pins could mean."""
        self.in_doubt: list[str] = []
        """The arguments that a pin which matched nothing may have been meant for."""
        for name in filter(self.resembles_one, declared):
            choices = self._choices(name)
            if not choices or any(choice != choices[0] for choice in choices):
                self.unsettled.append(name)
            elif choices[0] is not None:
                self.loaders[name] = choices[0]

    def __bool__(self) -> bool:
        return bool(self._pinned)

    def require_settled(self, tool: str) -> None:
        if names := self.unsettled or self.in_doubt:
            why = "resembles a pinned one" if self.unsettled else "may be meant by a pin that matches nothing"
            entries = ", ".join(f"{name!r:.100}: loader" for name in names[:20])
            raise DeclarationError(
                f"tool {tool!r:.200} has an argument that {why}, and the model could set it. "
                f"Add {{{tool!r:.200}: {{{entries}}}}} to pin=, with None for the loader to leave it to the model."
            )

    def resembles_one(self, name: str) -> bool:
        """Whether the name is a pinned one in any spelling, or differs from one by a final `id`."""
        key = folded(name)
        return not self._pinned.isdisjoint((key, f"{key}id", key.removesuffix("id")))

    def forbids(self, name: str) -> bool:
        """Whether the model is refused an argument that the tool's schema does not show."""
        left_to_the_model = self._choices(name) == [None] and folded(name) not in map(folded, self.loaders)
        return self.resembles_one(name) and not left_to_the_model

    def _choices(self, name: str) -> list[Loader | None]:
        """What the closest pins say: the tool's own before shared ones, and the same spelling before another."""
        if name in self._own:
            return [self._own[name]]
        own = {pin: loader for pin, loader in self._own.items() if folded(pin) == folded(name)}
        # An entry that spells out another of the tool's arguments is meant for that one.
        if meant := [loader for pin, loader in own.items() if pin not in self._declared]:
            return meant
        if name in self._shared:
            return [self._shared[name]]
        shared: list[Loader | None] = [loader for pin, loader in self._shared.items() if folded(pin) == folded(name)]
        return shared or [loader for loader in own.values() if loader is not None]


class PinnedParameters:
    """Refuses pinned names even where the schema is open, and in any spelling, since some servers take several."""

    def __init__(self, visible: SchemaParameters, pins: ToolPins) -> None:
        self.schema = visible.schema
        self._visible = visible
        self._pins = pins

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        visible = self._visible
        if forged := [name for name in sent if name not in visible.names and self._pins.forbids(str(name))]:
            refused = {*forged, *visible.unknown(map(str, sent))}
            raise unknown_arguments([name for name in sent if name in refused], visible.names)
        return visible.validate(sent, limits, frozen=frozen)

    def to_json(self, values: Mapping[str, Any], *, defaults: bool = False) -> dict[str, Any]:
        return self._visible.to_json(values, defaults=defaults)
