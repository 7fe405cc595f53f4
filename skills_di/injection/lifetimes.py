"""`@lifetime`: asking for a loader's value to be kept."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import LIFETIME, name_of
from skills_di.injection.state import Variable
from skills_di.plain_arguments import require_values

L = TypeVar("L", bound=Callable[..., Any])


def lifetime(owner: Literal["agent", "identity", "session"]) -> Callable[[L], L]:
    """Decorate a loader so that its value, such as a connection pool, is kept between calls.

    The value is built once, however many calls ask at the same time, and threads share it. The loader gets none of the
    model's arguments. If there is no agent or session to keep the value, it lasts for one call.

    With `"agent"`, the value is kept until the agent or toolbox closes. The loader sees only the agent's bindings, so
    it cannot keep one tenant's data for the next.

    With `"identity"`, the agent keeps one value for each combination of values of the implicits that the loader
    declares, such as a pool for each organisation. At least one of them must be an identity. The loader sees only those
    implicits and the agent's bindings. Past `Limits.held_identities`, the least recently used value closes once it is
    not in use.

    With `"session"`, the value is kept until the session closes. It is rebuilt if one of its inputs changes.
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
