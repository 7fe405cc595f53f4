"""Refusing `Depends`, which lets the model set a value, on a loader of an identity or a secret."""

import dis
from itertools import pairwise
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.hints import function_behind, location
from skills_di.injection.callables.signatures import BARE, key_of, own_attribute
from skills_di.injection.plans import chains
from skills_di.injection.plans.graph import Node, Resolver, Slot, Source
from skills_di.injection.state import Scope

HAS_IDENTITY = "__skills_di_has_identity__"
"""Set on a loader whose value gives the identity as `.identity`, as that of `current_call` does."""


def refuse_exposure(subject: str, root: Node, scope: Scope) -> None:
    """`root` is the node of a parameter that the model may set."""
    if (found := _first_exposed(root, scope, ())) is not None:
        what, chain = found
        raise DeclarationError(
            f"parameter `{root.name}` of {subject} uses Depends, so the model may set it, but its value comes "
            f"from {what}.\n\n{chains.draw(chain)}\n\nUse IgnoreDepends."
        )


def _first_exposed(root: Node, scope: Scope, inside: tuple[Any, ...]) -> tuple[str, chains.Chain] | None:
    for node in root.walk():
        if (implicit := node.variable) is not None and (implicit.identity or implicit.secret):
            return f"the {'identity' if implicit.identity else 'secret'} `{implicit.name}`", node.chain
        if node.source is Source.KEPT and (key := key_of(node.target.loader)) not in inside:
            own = scope.agent.scope if node.target.level == "agent" else scope
            if found := _first_exposed(Resolver(node.target.loader, BARE, own).kept(node.target), own, (*inside, key)):
                return found
        for parameter, below in node.inputs:
            if below.source is Source.CALL and own_attribute(below.target, HAS_IDENTITY):
                loader = node.target.entry_in(scope).override.target if isinstance(node.target, Slot) else node.target
                if _may_read_identity(loader, parameter.name):
                    chain = ((f"{node.name}({parameter.name})", location(loader)), (below.name, ""))
                    return f"a loader that may read the identity from `{below.name}`", chain
    return None


def _may_read_identity(loader: Any, name: str) -> bool:
    """False only if every use of the parameter is to read some other public attribute, as in `call.id`."""
    function = function_behind(loader)
    if function is None or name not in function.__code__.co_varnames or name in function.__code__.co_cellvars:
        return True
    for step, following in pairwise(dis.get_instructions(function)):
        # From Python 3.13, one instruction may load two variables.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "LOAD_FAST" in step.opname and name in names:
            attribute = following.argval if following.opname == "LOAD_ATTR" and name not in names[:-1] else "identity"
            if attribute == "identity" or attribute.startswith("_"):
                return True
    return False
