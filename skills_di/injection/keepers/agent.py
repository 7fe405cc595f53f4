"""`AgentKeeper`: an agent's own bindings, and the values that all its tenants share."""

import logging
from contextvars import Context
from functools import lru_cache

from skills_di.errors import DeclarationError
from skills_di.injection.callables.hints import location
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.keepers.keeper import Keeper, Loop, Steps, pass_on_reads
from skills_di.injection.keepers.reads import Input, Reads
from skills_di.injection.keepers.recipes import Recipe, recipe_for
from skills_di.injection.plans import chains
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import NO_SCOPE, Override, Scope, default_of

logger = logging.getLogger("skills_di")


class AgentKeeper(Keeper):
    """Its values are built from the agent's bindings alone. A call that binds what one of them read is refused it."""

    __slots__ = ("overrides", "scope", "sessions")

    def __init__(self) -> None:
        super().__init__(Secrets())
        self.overrides: tuple[Override, ...] = ()
        self.scope = NO_SCOPE
        """The agent's own bindings, with nothing beneath them."""
        self.sessions: dict[Keeper, None] = {}
        """Those that have something to close."""

    @property
    def keeps_values(self) -> bool:
        return bool(self._cells or self.sessions)

    def keepers(self) -> list[Keeper]:
        return [*self.sessions, self]

    def bind(self, overrides: tuple[Override, ...]) -> None:
        """Give the agent its overrides, weakest first."""
        self.overrides = overrides
        self.scope = self.over(NO_SCOPE)

    def over(self, caller: Scope) -> Scope:
        """A caller's scope with the agent's overrides on top."""
        scope = caller.kept_by(self, None, self.secrets)
        return scope.under(self.overrides, "agent", self) if self.overrides else scope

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
        for loader in recipe.originals:
            if loader in scope.entries:
                _warn_of_override(name_of(kept.loader), name_of(loader))
        return recipe

    def _find(self, kept: Kept, run: Run, scope: Scope, loop: Loop) -> Steps:
        recipe = self.check(kept, scope)
        cell, _ = self._claim(recipe.key, kept, recipe, self.scope, loop)
        value = yield cell
        if scope is not self.scope:
            refuse_change(kept, recipe, (yield from cell.reads.first_change(scope)))
        pass_on_reads(cell, scope)
        return value

    def _context(self, recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
        context = Context()
        context.run(self.install, scope)
        return context, Reads(
            context, (), (variable for variable in recipe.variables if variable not in self.variables)
        )


def refuse_change(kept: Kept, recipe: Recipe, changed: Input | None) -> None:
    if changed is None:
        return
    loader, name = name_of(kept.loader), getattr(changed, "name", "")
    undeclared = (*kept.chain, (loader, location(kept.loader)), (f"{name}.get()", ""))
    chain = next((node.chain for node in recipe.implicits if node.variable is changed), undeclared)
    raise DeclarationError(
        f"`{loader}` has the agent lifetime, so every tenant shares its value. But it reads `{name}`, which has "
        f"another value for this call.\n\n{chains.draw(chain)}\n\n"
        f"Shorten its lifetime, or give `{name}` one value in the agent's own scopes."
    )


@lru_cache(maxsize=256)
def _warn_of_override(loader: str, dependency: str) -> None:
    logger.warning(
        "a session or a caller overrides `%s`, but `%s` is shared and still uses the original. If it should differ "
        "between tenants, shorten its lifetime.",
        dependency,
        loader,
    )
