"""`Reads`: what a long-lived value was built from, to compare with the scope of each call that wants it."""

import inspect
from collections.abc import Generator, Hashable, Iterable
from contextvars import Context, ContextVar
from dataclasses import dataclass
from types import FunctionType
from typing import Any, cast

from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.plans.graph import Slot
from skills_di.injection.state import Override, Scope, Variable, caster_of, current_scope
from skills_di.injection.values import contents_of, has_equality, references_of, snapshot

Input = Variable | ContextVar[Any] | Slot
NOT_LOADED: Any = object()
"""Send this to `Reads.first_change` for an implicit whose loader cannot run now. It then counts as unchanged."""
_LOGGERS = ("logging", "structlog", "loguru")


@dataclass(slots=True, eq=False, repr=False)
class _Read:
    value: Any
    state: Hashable
    """What the value held when it was read."""
    source: Override | None
    source_state: Hashable
    is_new_each_time: bool = False
    """True if its loader never gives the same value twice, as one that mints a token does."""


class Reads:
    """`context` is the one that the value is built in, `replaced` its replaced loaders, `variables` its raw ones."""

    def __init__(
        self, context: Context, replaced: Iterable[Slot] = (), variables: Iterable[ContextVar[Any]] = ()
    ) -> None:
        self._scope: Scope | None = (scope := context[current_scope])
        self.is_shared = scope.session is None
        self._implicits: dict[Variable, _Read] = {}
        self._variables = {variable: _state(context.run(_value_of, variable)) for variable in variables}
        replacements = {slot: slot.entry_in(scope).override.target for slot in replaced}
        self._replacements = {slot: (target, _loader_state(target)) for slot, target in replacements.items()}

    def note(self, scope: Scope, implicit: Variable, value: Any) -> None:
        """One of the value's loaders has read an implicit under this scope."""
        if self._scope is None or implicit in self._implicits or _is_logging():
            return
        entry = self._scope.entries.get(implicit)
        if scope.entries.get(implicit) is not entry:
            return  # The loader bound this one for itself, in a `with scope(...)`.
        if self.is_shared and entry is not None and not implicit.identity:
            return  # The agent bound this one for its own values, which ignore what a session binds over it.
        if entry is not None and entry.keeper is self._scope.identity:
            return  # The loader declares this one, so only calls with the same value are given its value.
        source = entry.override if entry else None
        source_state = _loader_state(source.target) if source and source.signature else None
        self._implicits[implicit] = _Read(value, implicit_state(implicit, value), source, source_state)

    def note_all(self, scope: Scope, other: "Reads") -> None:
        """This value is built from another, and so from whatever that one read."""
        for implicit, read in tuple(other._implicits.items()):  # noqa: SLF001
            self.note(scope, implicit, read.value)

    def finish(self) -> None:
        """In the value's own context, once it is built: let go of the rest of its first caller's scope."""
        scope, self._scope = self._scope, None
        # If the loader has a `with scope(...)` of its own open, that has to stay.
        if scope is current_scope.get() and scope.session is not None:
            needed = (
                entry
                for key, entry in scope.entries.items()
                if entry.keeper is scope.session or key in self._implicits or getattr(key, "identity", False)
            )
            own = scope.agent.scope.kept_by(scope.agent, scope.session, scope.secrets)
            current_scope.set(own.under([entry.override for entry in needed], "session", scope.session))

    def first_change(self, scope: Scope) -> Generator[Variable, Any, Input | None]:
        """Return an input that differs in this scope, or None. Yields each implicit that must be loaded to tell."""
        for slot, (target, state) in self._replacements.items():
            if (now := slot.entry_in(scope).override.target) != target and _loader_state(now) != state:
                return slot
        for variable, state in self._variables.items():
            if _state(_value_of(variable)) != state:
                return variable
        for implicit, read in tuple(self._implicits.items()):
            if (yield from _has_changed(implicit, read, scope)):
                return implicit
        return None

    def first_evident_change(self, scope: Scope) -> Input | None:
        """`first_change`, as far as it can be told with no loader run."""
        changes = self.first_change(scope)
        try:
            next(changes)
            while True:
                changes.send(NOT_LOADED)
        except StopIteration as found:
            return cast(Input | None, found.value)


def _has_changed(implicit: Variable, read: _Read, scope: Scope) -> Generator[Variable, Any, bool]:
    if (entry := scope.entries.get(implicit)) is None:
        return read.source is not None
    now = entry.override
    if now.signature is None:
        return now is not read.source and implicit_state(implicit, now.target) != read.state
    if not read.is_new_each_time:
        loaded = yield implicit
        if loaded is NOT_LOADED or _is_alike(implicit, loaded, read.value, read.state):
            return False
        again = yield implicit
        if implicit.identity or _is_alike(implicit, again, loaded, implicit_state(implicit, loaded)):
            return True
        read.is_new_each_time = True
    # Any of its values is as good as another, for as long as the loader is the same.
    return read.source is None or (now.target != read.source.target and _loader_state(now.target) != read.source_state)


def _is_alike(implicit: Variable, loaded: Any, earlier: Any, state: Hashable) -> bool:
    """A loader makes a new object each time, so two of a class with no `__eq__` are compared by what they hold."""
    if implicit_state(implicit, loaded) == state:
        return True
    return not (implicit.identity or has_equality(loaded)) and contents_of(loaded) == contents_of(earlier)


def implicit_state(implicit: Variable, value: Any) -> Any:
    """Hashable, and equal for two values of the implicit if a long-lived value may serve both."""
    return snapshot(caster_of(implicit).check(value)) if implicit.identity and value is not EMPTY else _state(value)


def _state(value: Any) -> Any:
    """A client or a connection is the same for as long as it is the same object, whatever happens inside it."""
    return snapshot(value) if has_equality(value) else value


def _loader_state(loader: Any) -> Any:
    """Equal for the lambdas that one line makes for two requests, if all that they refer to is equal."""
    if isinstance(loader, FunctionType):
        return loader.__code__, tuple(map(_state, references_of(loader)))
    return _state(loader)


def _value_of(variable: ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return EMPTY


def _is_logging() -> bool:
    """A log filter may read a request's id whenever a loader logs a line. That does not go into the value."""
    frame = inspect.currentframe()
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] not in _LOGGERS:
        frame = frame.f_back
    return frame is not None
