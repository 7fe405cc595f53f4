"""Whose a document is, and who may read it."""

from collections.abc import Mapping
from contextvars import Context
from itertools import combinations
from typing import Any

from skills_di import Implicit, current_call, scope
from skills_di.errors import UsageError
from skillsets._owners import owner_key

Tenant = Mapping[Implicit[Any], Any] | None


def tenant_key(tenant: Tenant) -> str:
    """The key under which a tenant's documents are stored, or with None, the shared ones."""
    if tenant is None:
        return owner_key({})
    # Anything else would drop out of the key, and the documents would reach more people than was meant.
    if not (isinstance(tenant, Mapping) and tenant and all(isinstance(k, Implicit) and k.identity for k in tenant)):
        raise UsageError(
            'tenant= maps identity implicits to values, as in {org: "acme"} where org has identity=True. '
            "For documents that everyone may read, it is None."
        )

    def identity() -> Mapping[str, Any]:
        with scope([implicit.bind(value) for implicit, value in tenant.items()]):
            return current_call().identity

    # Read back from a scope, so that values are cast and secrets hashed just as they will be in a search.
    return owner_key(Context().run(identity))


def readable_keys(identity: Mapping[str, Any]) -> list[str]:
    """The key of every part of an identity: a user of an organisation reads the user's, its and the shared."""
    parts = (part for size in range(len(identity) + 1) for part in combinations(identity.items(), size))
    return [owner_key(dict(part)) for part in parts]
