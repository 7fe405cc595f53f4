"""`Use`: an injected function that the framework will call. `Requirements`: checking several ahead of time."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from skills_di.injection.plans.graph import Kept, Node
from skills_di.injection.plans.injector import Injector, Purpose, all_nodes
from skills_di.injection.state import NO_SCOPE, Scope, Shape, Variable


class Use(NamedTuple):
    """An injected function, and how it will be called."""

    injector: Injector
    purpose: Purpose
    positional: int
    keywords: tuple[str, ...]

    def graph(self, scope: Scope = NO_SCOPE) -> dict[str, Node]:
        return self.injector.resolve(scope, *self[1:])

    def requirements(self, scope: Scope) -> list[Kept]:
        return self.injector.requirements(scope, *self[1:])

    def implicits(self) -> set[Variable]:
        """Those that it is declared to need. Raises `DeclarationError` if its graph is unsound."""
        return {node.variable for node in all_nodes(self.graph().values()) if node.variable is not None}


class Requirements:
    """What a fixed set of uses needs of a scope. It is worked out once for each shape of scope."""

    def __init__(self, uses: Sequence[Use]) -> None:
        self._uses = uses
        self._checked: WeakKeyDictionary[Shape, tuple[int, list[Kept]]] = WeakKeyDictionary()

    def check(self, scope: Scope) -> None:
        """Raise if any hidden dependency cannot be supplied. No loader runs."""
        epoch, needed = self._checked.get(scope.shape, (-1, []))
        if epoch != Shape.epoch:
            epoch = Shape.epoch
            needed = list({(k.level, id(k.loader)): k for use in self._uses for k in use.requirements(scope)}.values())
            self._checked[scope.shape] = (epoch, needed)
        for kept in needed:
            getattr(scope, kept.level).check(kept, scope)
