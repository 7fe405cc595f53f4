"""The rules for a value that sessions share, which is an agent's or an identity's."""

import logging
from contextvars import Context
from functools import lru_cache

from skills_di.errors import DeclarationError
from skills_di.injection.callables.hints import location
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.keepers.reads import Input, Reads
from skills_di.injection.keepers.recipes import Recipe
from skills_di.injection.plans import chains
from skills_di.injection.plans.graph import Kept
from skills_di.injection.state import Scope, Variable

logger = logging.getLogger("skills_di")


def shared_context(recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
    """A context to build it in, with nothing but this scope and the agent's raw variables."""
    context, agent = Context(), scope.agent
    context.run(agent.install, scope)
    return context, Reads(context, (), (variable for variable in recipe.variables if variable not in agent.variables))


def refuse_change(kept: Kept, recipe: Recipe, changed: Input | None) -> None:
    """Raise if the value read something that is different for this call."""
    if changed is None:
        return
    loader, name = name_of(kept.loader), getattr(changed, "name", "")
    undeclared = (*kept.chain, (loader, location(kept.loader)), (f"{name}.get()", ""))
    chain = next((node.chain for node in recipe.implicits if node.variable is changed), undeclared)
    if kept.level == "agent":
        sharing = "every tenant shares its value"
        fix = f"Shorten its lifetime, or give `{name}` one value in the agent's own scopes."
    else:
        sharing = "its values differ only by the implicits that it declares"
        marker = f"`IgnoreDepends({name})`" if isinstance(changed, Variable) else "an Implicit"
        fix = f"Declare `{name}` with {marker} in the loader that reads it, or shorten the lifetime."
    raise DeclarationError(
        f"`{loader}` has the {kept.level} lifetime, so {sharing}. But it reads `{name}`, which has "
        f"another value for this call.\n\n{chains.draw(chain)}\n\n{fix}"
    )


def warn_of_overrides(kept: Kept, recipe: Recipe, scope: Scope) -> None:
    """Warn, once, of each override in the call's scope that the value ignores."""
    for loader in recipe.originals:
        if loader in scope.entries:
            _warn_of_override(name_of(kept.loader), name_of(loader))


@lru_cache(maxsize=256)
def _warn_of_override(loader: str, dependency: str) -> None:
    logger.warning(
        "a session or a caller overrides `%s`, but `%s` is shared and still uses the original. If it should differ "
        "between tenants, shorten its lifetime.",
        dependency,
        loader,
    )
