"""`IdentityKeeper`: the values that an agent keeps for each of its tenants."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import ExitStack
from contextvars import Context
from typing import NamedTuple

from skills_di.errors import UnboundError
from skills_di.injection.callables.signatures import EMPTY, key_of, name_of
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.keeper import Keeper, Loop, Steps, is_method_of
from skills_di.injection.keepers.reads import Reads, implicit_state
from skills_di.injection.keepers.recipes import Recipe, building_scope, recipe_for
from skills_di.injection.keepers.sharing import refuse_change, shared_context, warn_of_overrides
from skills_di.injection.plans import chains
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import lock
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Scope, being_built, default_of, defaults_of


class _Key(NamedTuple):
    loader: Hashable
    recipe: Hashable
    values: Hashable
    """Of the implicits that the loader declares."""


class IdentityKeeper(Keeper):
    """It has one value for each set of values of the implicits that a loader declares, and `limit` for each loader.

    A value that is evicted while in use can still be found until it is idle. So a tenant never has two at once, even
    if a session holds one for days.
    """

    __slots__ = ("_evicted", "_limit", "_recent")

    def __init__(self, agent_secrets: Secrets, limit: int) -> None:
        super().__init__(agent_secrets)
        self._limit = limit
        self._recent: dict[Hashable, OrderedDict[_Key, None]] = {}
        """For each loader, the values that count towards its limit, the least recently used first."""
        self._evicted: set[_Key] = set()
        """Those that close when their last user ends."""

    def check(self, kept: Kept, scope: Scope) -> Recipe:
        for implicit, providers, chain in kept.declared:
            is_bound = implicit in scope.entries or any(implicit in defaults_of(provider) for provider in providers)
            if not is_bound and default_of(implicit) is EMPTY:
                last = (f"Implicit `{implicit.name}`, no default", "")
                raise chains.unbound(f"`{name_of(kept.loader)}`", implicit.name, (*chain, last))
        recipe = recipe_for(kept, scope)
        for needed in recipe.shared:
            scope.agent.check(needed, scope)
        warn_of_overrides(kept, recipe, scope)
        return recipe

    def _find(self, kept: Kept, run: Run, scope: Scope, loop: Loop) -> Steps:
        recipe = self.check(kept, scope)
        pairs = zip(kept.declared, kept.bindings, strict=True)
        values = frozenset((each.implicit, implicit_state(each.implicit, bound.target)) for each, bound in pairs)
        key = _Key(key_of(kept.loader), recipe.key, values)
        cell, is_new = self._claim(key, kept, recipe, building_scope(kept, scope), loop)
        with ExitStack() as using:
            using.callback(self._release, key, cell)
            # Not before it is built, so that a tenant whose builds fail evicts nobody.
            cell.built.add_done_callback(lambda _: self._note_use(key, cell))
            try:
                value = yield cell
            finally:  # The error of a failed build may hold them too.
                if scope.secrets is not None:
                    scope.secrets.update(cell.secrets)
                if is_new:
                    _explain_if_unbound(kept, cell)
            refuse_change(kept, recipe, (yield from cell.reads.first_change(scope)))
            run.enter(using.pop_all())
        if building := being_built.get():
            building[-1].reads.note_all(scope, cell.reads)
        return value

    def _context(self, recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
        # Each value has its own secrets, which go when it does and are hidden only for the calls that use it.
        return shared_context(recipe, scope.noting_in(Secrets(self.secrets)))

    def _note_use(self, key: _Key, cell: Cell) -> None:
        """Make the cell its loader's most recently used, and evict the least. If its build failed, forget it."""
        with lock:
            if self._cells.get(key) is not cell:
                return
            recent = self._recent.setdefault(key.loader, OrderedDict())
            recent.pop(key, None)
            self._evicted.discard(key)
            if not cell.usable:
                del self._cells[key]
                return
            recent[key] = None
            if len(recent) <= self._limit:
                return
            oldest, _ = recent.popitem(last=False)
            self._evicted.add(oldest)
        self._close_if_evicted(oldest)

    def evict_values_of(self, instance: object) -> None:
        """Those whose loaders are its methods."""
        with lock:
            loaders = [loader for loader in self._recent if is_method_of(instance, loader)]
            keys = [key for loader in loaders for key in self._recent.pop(loader)]
            self._evicted.update(keys)
        for key in keys:
            self._close_if_evicted(key)

    def _release(self, key: _Key, cell: Cell) -> None:
        cell.release()
        self._close_if_evicted(key)

    def _close_if_evicted(self, key: _Key) -> None:
        with lock:
            if key not in self._evicted or (cell := self._cells[key]).users:
                return
            self._evicted.remove(key)
            self._cells[cell] = self._cells.pop(key)  # In the same step, so that no call claims it in between.
        self._retire(key, cell)

    def take_cells(self) -> list[Cell]:
        with lock:
            self._recent.clear()
            self._evicted.clear()
            return super().take_cells()


def _explain_if_unbound(kept: Kept, cell: Cell) -> None:
    """The error of `.get()` says to bind the implicit, which the call may well have done."""
    if cell.built.done() and isinstance(error := cell.built.result().error, UnboundError):
        error.add_note(
            f"`{name_of(kept.loader)}` has the identity lifetime, so it sees only the agent's bindings and the "
            "implicits that it declares. Declare this one with IgnoreDepends."
        )
