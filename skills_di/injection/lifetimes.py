"""`@lifetime`: asking for a loader's value to be kept."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import LIFETIME, name_of
from skills_di.injection.state import Variable
from skills_di.plain_arguments import require_values

L = TypeVar("L", bound=Callable[..., Any])


def lifetime(owner: Literal["agent", "identity", "session"]) -> Callable[[L], L]:
    """Keep a loader's value, such as a pool or a client, until the agent or the session closes.

    It is built once, however many calls ask at once, is shared between threads, and gets no model argument. An agent's
    value sees only the agent's bindings, so it cannot keep one tenant's data for the next. A session's value is built
    again when something that it was built from changes. With no agent or session, the value lasts for one call.

    With "identity", the agent keeps one value for each set of values of the implicits that the loader declares, of
    which one must be an identity: a pool for each org. It sees only those and the agent's bindings. Past
    `Limits(held_identities=)` the least recently used closes, but never while it is in use.
    """
    require_values(owner=owner)
    if owner not in ("agent", "identity", "session"):
        raise DeclarationError('a lifetime is "agent", "identity" or "session", as in @lifetime("agent").')

    def mark(loader: L) -> L:
        if isinstance(loader, Variable):
            raise DeclarationError(f"the implicit `{loader.name}` cannot have a lifetime: it is bound, not built.")
        try:
            setattr(loader, LIFETIME, owner)
        except (AttributeError, TypeError):
            raise DeclarationError(
                f"@lifetime cannot mark `{name_of(loader)}` here. Put it on the definition, or on a wrapping function."
            ) from None
        return loader

    return mark
