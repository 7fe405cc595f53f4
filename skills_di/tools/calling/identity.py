"""Finding whose call this is, from everyone who has a say."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import TypeAdapter

from skills_di.errors import CastError, DeclarationError, ScopeMismatch
from skills_di.injection.implicit import Implicit
from skills_di.injection.lifetimes import Owner
from skills_di.injection.plans.injector import Purpose
from skills_di.injection.running.supervision import supervise
from skills_di.injection.state import Defaults, Override, current_scope
from skills_di.tools.results import to_json_value
from skills_di.tools.schemas.canonical import spelling

Identity = dict[Implicit[Any], Any]


class _Claim(NamedTuple):
    party: str
    implicit: Implicit[Any]
    override: Override


class Claims:
    """What the caller, the agent and the session each say of identity, now."""

    def __init__(self, agent: Owner, overrides: tuple[Override, ...], providers: Iterable[Defaults] = ()) -> None:
        self._agent = agent
        self._overrides = overrides
        self._claims = [
            *_claims("the caller", (entry.override for entry in current_scope.get().entries.values())),
            *_claims("the agent or toolbox", agent.overrides),
            *_claims("the session", overrides),
        ]
        claimed = {claim.implicit for claim in self._claims}
        for provider in providers:
            self._claims += (c for c in _claims("a provider", provider._defaults.values()) if c.implicit not in claimed)

    async def settle(self) -> Identity:
        """The identity that all agree on. Raises `ScopeMismatch` if they do not."""
        values = []
        for claim in self._claims:
            value = claim.override.target
            if claim.override.signature is not None:
                context = self._context(claim)
                plan = claim.implicit._reader.plan(context[current_scope], Purpose.HOOK, 0, ())
                value = claim.implicit._caster.check(await supervise(plan, context, (), {}))
            values.append(value)
        return self._agree(values)

    def settle_sync(self) -> Identity:
        return self._agree(
            claim.override.target if claim.override.signature is None else self._context(claim).run(claim.implicit.get)
            for claim in self._claims
        )

    def _context(self, claim: _Claim) -> Context:
        scope = self._agent.over(current_scope.get()).under(self._overrides, "session")
        entry = scope.entries.get(claim.implicit)
        if entry is None or entry.override is not claim.override:
            scope = scope.under([claim.override], "caller")
        context = copy_context()
        context.run(self._agent.install, scope.noting_in(None))
        return context

    def _agree(self, values: Iterable[Any]) -> Identity:
        identity: Identity = {}
        for claim, value in zip(self._claims, values, strict=True):
            if identity.setdefault(claim.implicit, value) != value:
                first = next(other.party for other in self._claims if other.implicit is claim.implicit)
                raise ScopeMismatch(
                    f"{first} and {claim.party} give different values for the identity `{claim.implicit.name}`. "
                    "Identity has no precedence: bind it in one place, or to the same value."
                )
        if len({implicit.name for implicit in identity}) < len(identity):
            names = sorted(implicit.name for implicit in identity)
            raise DeclarationError(f"two different identity implicits share a name, among {names}. Rename one.")
        return identity


def _claims(party: str, overrides: Iterable[Override]) -> Iterator[_Claim]:
    for override in overrides:
        if isinstance(override.key, Implicit) and override.key.identity:
            yield _Claim(party, override.key, override)


def identity_json(identity: Identity) -> dict[str, Any]:
    """Each identity's name and JSON value. A secret one is a hash."""
    described = {}
    for implicit, value in identity.items():
        data = value if type(value) in (int, str) else _faithful_json(implicit, value)
        hashed = f"sha256:{hashlib.sha256(spelling(data).encode()).hexdigest()}" if implicit.secret else None
        described[implicit.name] = hashed or data
    return described


def _faithful_json(implicit: Implicit[Any], value: Any) -> Any:
    """JSON that gives the value back. Two identities with one JSON form would own each other's sessions."""
    with suppress(ValueError):
        plain = value.get_secret_value() if hasattr(value, "get_secret_value") else _any_type().dump_python(value)
        data = to_json_value(_with_sorted_sets(plain))
        if isinstance(value, UUID) or implicit._caster.check(data) == value:
            return data
    raise CastError(
        f"the identity `{implicit.name}` is a {type(value).__name__} that its JSON form does not give back, so it "
        "cannot own stored data. Use an id as the identity, and a loader for the object."
    )


@cache
def _any_type() -> TypeAdapter[Any]:
    return TypeAdapter(Any)


def _with_sorted_sets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_sets(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((to_json_value(_with_sorted_sets(item)) for item in value), key=spelling)
    return [_with_sorted_sets(item) for item in value] if isinstance(value, list | tuple) else value


def owner_text(identity: Identity) -> str:
    """The identity as a store knows it."""
    return spelling(identity_json(identity))


def not_the_owner() -> ScopeMismatch:
    return ScopeMismatch(
        "this session belongs to another identity: the one in effect at its first use. "
        "Use it under that identity, or start another with agent.session(scopes=[...])."
    )
