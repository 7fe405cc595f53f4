"""`AgentKeeper`: an agent's own bindings, and the values that all its tenants share."""

from contextvars import Context

from skills_di.injection.keepers.identity import IdentityKeeper
from skills_di.injection.keepers.keeper import Keeper, Loop, Steps, is_method_of, pass_on_reads
from skills_di.injection.keepers.reads import Reads
from skills_di.injection.keepers.recipes import Recipe, recipe_for
from skills_di.injection.keepers.sharing import refuse_change, shared_context, warn_of_overrides
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import lock, wait_for
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import NO_SCOPE, Override, Scope, being_built, default_of
from skills_di.limits import Limits

_DEFAULTS = Limits()


class AgentKeeper(Keeper):
    """Its values are built from the agent's bindings alone. A call that binds what one of them read is refused it."""

    __slots__ = ("identities", "overrides", "scope", "sessions")

    def __init__(self, held_identities: int = _DEFAULTS.held_identities) -> None:
        super().__init__(Secrets())
        self.identities = IdentityKeeper(self.secrets, held_identities)
        self.overrides: tuple[Override, ...] = ()
        self.scope = NO_SCOPE
        """The agent's own bindings, with nothing beneath them."""
        self.sessions: dict[Keeper, None] = {}
        """Those that have something to close."""

    @property
    def keeps_values(self) -> bool:
        return bool(self._cells or self.sessions or self.identities.keeps_values)

    def keepers(self) -> list[Keeper]:
        return [*self.sessions, self.identities, self]

    def bind(self, overrides: tuple[Override, ...]) -> None:
        """Give the agent its overrides, weakest first."""
        self.overrides = overrides
        self.scope = self.over(NO_SCOPE)

    def over(self, caller: Scope) -> Scope:
        """A caller's scope with the agent's overrides on top."""
        scope = caller.kept_by(self, None, self.secrets)
        return scope.under(self.overrides, "agent", self) if self.overrides else scope

    async def close_values_of(self, instance: object) -> None:
        """Close those whose loaders are methods of an instance that is no longer in use."""
        self.identities.evict_values_of(instance)
        with lock:
            keys = [key for key in self._cells if isinstance(key, tuple) and is_method_of(instance, key[0])]
            cells = [self._cells.pop(key) for key in reversed(keys)]
        for closed in [await wait_for(cell.close()) for cell in cells]:
            closed.unwrap()

    def check(self, kept: Kept, scope: Scope) -> Recipe:
        recipe = recipe_for(kept, scope)
        if scope is self.scope:
            return recipe
        if (cell := self._usable(recipe.key)) is not None:
            reads = cell.reads
        else:
            reads = self._context(recipe, self.scope)[1]
            for node in recipe.implicits:
                if node.variable is not None and not node.origin:
                    reads.note(self.scope, node.variable, default_of(node.variable))
        refuse_change(kept, recipe, reads.first_evident_change(scope))
        warn_of_overrides(kept, recipe, scope)
        return recipe

    def _find(self, kept: Kept, run: Run, scope: Scope, loop: Loop) -> Steps:
        recipe = self.check(kept, scope)
        cell, _ = self._claim(recipe.key, kept, recipe, self.scope, loop)
        cell.is_setup |= scope is self.scope and not being_built.get()
        value = yield cell
        if scope is not self.scope:
            refuse_change(kept, recipe, (yield from cell.reads.first_change(scope)))
        pass_on_reads(cell, scope)
        return value

    def _context(self, recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
        return shared_context(recipe, scope)
