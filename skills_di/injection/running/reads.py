"""`Reads`: the implicits that a long-lived value was built from, to compare with those of each call that wants it."""

from collections.abc import Mapping
from typing import Any

from skills_di.injection.state import Scope, Variable, caster_of
from skills_di.injection.values import has_equality, same, snapshot


class Reads:
    def __init__(self, scope: Scope) -> None:
        """`scope` is the one that the value is built under."""
        self._scope = scope
        self.values: dict[Variable, tuple[Any, Any]] = {}
        """Each one's value, and the form in which it is compared."""

    def note(self, scope: Scope, implicit: Variable, value: Any) -> None:
        entry = self._scope.entries.get(implicit)
        # The loader may have bound a value for itself, in a `with scope(...)`. No caller can change that one.
        is_from_outside = scope.entries.get(implicit) is entry
        # What an agent binds for its own values stands, whatever a session binds. An identity never does.
        is_the_agents_choice = self._scope.session is None and entry is not None and not implicit.identity
        if is_from_outside and not is_the_agents_choice and implicit not in self.values:
            self.values[implicit] = value, _comparable(implicit, value)

    def to_load(self, scope: Scope) -> list[Variable]:
        """Those that a loader supplies in this scope. Only running it can show whether the value is still the same."""
        return [
            implicit
            for implicit, (value, _) in tuple(self.values.items())
            if (entry := scope.entries.get(implicit)) and entry.override.signature is not None and has_equality(value)
        ]

    def first_changed(self, scope: Scope, loaded: Mapping[Variable, Any]) -> Variable | None:
        """An implicit that has another value in this scope, or None. One of `to_load` counts only once `loaded`."""
        for implicit, (value, comparable) in tuple(self.values.items()):
            before, now = self._scope.entries.get(implicit), scope.entries.get(implicit)
            if now is None:
                is_same = before is None
            elif now.override.signature is None or implicit in loaded:
                is_same = same(comparable, _comparable(implicit, loaded.get(implicit, now.override.target)))
            else:
                # A loader of, say, a client gives a new one each time. It is the same for as long as the loader is.
                is_same = has_equality(value) or (before is not None and before.override.target == now.override.target)
            if not is_same:
                return implicit
        return None


def _comparable(implicit: Variable, value: Any) -> Any:
    return snapshot(caster_of(implicit).check(value)) if implicit.identity else value
