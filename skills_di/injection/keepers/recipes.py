"""How to build one long-lived value, and what goes into it."""

from collections.abc import Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple

from skills_di.injection.callables.hints import function_behind
from skills_di.injection.callables.signatures import BARE, key_of, name_of
from skills_di.injection.plans import chains
from skills_di.injection.plans.compiler import Mode, Writer
from skills_di.injection.plans.graph import Kept, Node, Resolver, Slot, Source
from skills_di.injection.plans.injector import Plan, first_unbound, make_plan
from skills_di.injection.state import Scope, Shape, Variable, remember
from skills_di.injection.values import references_of


class Recipe(NamedTuple):
    """Its lists cover the long-lived values that this one is built from, too."""

    plan: Plan
    key: Hashable
    """Names the value: its loader, and which of its dependencies are replaced."""
    replaced: tuple[Slot, ...]
    """Where in the scope those replacements are. An implicit is left out, since its value is compared instead."""
    implicits: tuple[Node, ...]
    variables: tuple[ContextVar[Any], ...]
    """The raw context variables that its loaders can be seen to read."""
    originals: tuple[Hashable, ...]
    """The loaders that are not replaced."""
    shared: tuple[Kept, ...]
    """The values with a longer lifetime that it needs."""


def recipe_for(kept: Kept, scope: Scope, inside: tuple[Hashable, ...] = ()) -> Recipe:
    """Raises if the value cannot be built for a call under this scope. `inside` has the values that wait for this."""
    scope, key = building_scope(kept, scope), key_of(kept.loader)
    if key in inside:
        raise chains.cycle((*kept.chain, (name_of(kept.loader), "")))
    cache_key = (key, kept.providers, kept.replacing)
    recipe: Recipe | None = scope.shape.plans.get(cache_key)
    if recipe is None or recipe.plan.epoch != Shape.epoch:
        remember(scope.shape.plans, cache_key, recipe := _compile(kept, scope, (*inside, key)))
    return recipe


def building_scope(kept: Kept, scope: Scope) -> Scope:
    """A session's value sees the call's bindings. One that sessions share sees the agent's, and what it declares."""
    if kept.level == "session":
        return scope
    own: Scope = scope.agent.scope
    return own.under(kept.bindings, "identity", scope.identity) if kept.bindings else own


def _compile(kept: Kept, scope: Scope, inside: tuple[Hashable, ...]) -> Recipe:
    epoch, resolver = Shape.epoch, Resolver(kept.loader, BARE, scope)
    root = resolver.kept(kept)
    if (node := first_unbound(root)) is not None:
        raise chains.unbound(f"`{name_of(kept.loader)}`", node.name, node.chain, shared=kept.level == "agent")
    nodes = list(root.walk())
    awaits = any(node.kind.is_async for node in nodes)
    key: list[Hashable] = [inside[-1], *resolver.replacements]
    replaced = [at for at in resolver.replacements if isinstance(at, Slot) and not isinstance(at.key, Variable)]
    implicits = [node for node in nodes if node.variable is not None]
    variables = [variable for node in nodes for variable in _variables_read(node)]
    originals = [original for original in resolver.originals if original != inside[-1]]
    shared: list[Kept] = []
    for needed in (node.target for node in nodes if node.source is Source.KEPT):
        below = recipe_for(needed, scope, inside)
        awaits |= below.plan.mode is Mode.ASYNC
        if needed.level == kept.level:
            key.append(below.key)
            replaced += below.replaced
            implicits += below.implicits
            variables += below.variables
            originals += below.originals
            shared += below.shared
        else:
            shared.append(needed)
            if needed.level == "identity":  # Its keeper compares them in the context that this value is built in.
                variables += below.variables
    mode = Mode.ASYNC if awaits else Mode.SYNC
    writer = Writer(root.name, mode, for_model=False)
    plan = make_plan(writer, writer.value(root), mode, {}, epoch)
    return Recipe(
        plan, tuple(key), tuple(replaced), tuple(implicits), tuple(variables), tuple(originals), tuple(shared)
    )


def _variables_read(node: Node) -> list[ContextVar[Any]]:
    """Finds `IgnoreDepends(variable.get)`, and a function that calls `variable.get()` in its own body."""
    if node.source is not Source.CALL or isinstance(node.target, Slot):
        return []
    function = function_behind(node.target)
    named = references_of(function) if function and "get" in function.__code__.co_names else []
    found = (item for item in (getattr(node.target, "__self__", None), *named) if isinstance(item, ContextVar))
    return [variable for variable in found if not variable.name.startswith("skills_di.")]
