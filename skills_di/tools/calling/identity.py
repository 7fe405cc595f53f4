"""Finding whose call this is, from everyone who has a say."""

import hashlib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

from skills_di.errors import CastError, DeclarationError, ScopeMismatch
from skills_di.injection.implicit import Implicit
from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.running.supervision import load
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Defaults, Override, caster_of, current_scope, defaults_of
from skills_di.injection.values import snapshot
from skills_di.json_values import spelling, to_json_value

_Claim = tuple[str, Implicit[Any], Override]
"""Who says so, which identity implicit it is about, and the value or the loader that they give."""


class Identity:
    """The value of each identity implicit in effect. It compares by what those values were when it was made."""

    __slots__ = ("_snapshots", "values")

    def __init__(self, values: dict[Implicit[Any], Any]) -> None:
        self.values = values
        self._snapshots = {implicit: snapshot(value) for implicit, value in values.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._snapshots == other._snapshots

    def __hash__(self) -> int:
        return hash(frozenset(self._snapshots.items()))

    def __bool__(self) -> bool:
        return bool(self.values)

    def as_json(self) -> dict[str, Any]:
        """Each implicit's name and JSON value. A secret one is a hash."""
        described = {}
        for implicit, value in self.values.items():
            data = value if type(value) in (int, str) else _faithful_json(implicit, value)
            hashed = f"sha256:{hashlib.sha256(spelling(data).encode()).hexdigest()}" if implicit.secret else None
            described[implicit.name] = hashed or data
        return described

    def as_text(self) -> str:
        """As a store knows the owner of a session."""
        return spelling(self.as_json())


def require_identities(made_under: Iterable[Implicit[Any]], in_effect: Container[object]) -> None:
    """Raise `ScopeMismatch` if an identity that was in effect when a session was made is not in effect now."""
    for implicit in made_under:
        if implicit not in in_effect:
            raise ScopeMismatch(
                f"this session or view was made where the identity `{implicit.name}` was bound, and is now used where "
                f"it is not. Use it inside that `with scope(...)`, or give it scopes=[{implicit.name}.bind(...)]."
            )


def identities_in_scope() -> list[Implicit[Any]]:
    return [key for key in current_scope.get().entries if isinstance(key, Implicit) and key.identity]


async def agreed_identity(
    agent: AgentKeeper, session: tuple[Override, ...], providers: Iterable[Defaults] = ()
) -> Identity:
    """The identity that the caller, the agent and the session's overrides agree on. Raises `ScopeMismatch` if none."""
    claims, values = _claims(agent, session, providers), []
    for _, implicit, override in claims:
        if override.signature is None:
            values.append(override.target)
        else:
            with _loading(override, agent, session) as context:
                values.append(implicit.bind(await load(implicit, context)).target)
    return _agreed(claims, values)


def agreed_identity_sync(
    agent: AgentKeeper, session: tuple[Override, ...], providers: Iterable[Defaults] = ()
) -> Identity:
    claims, values = _claims(agent, session, providers), []
    for _, implicit, override in claims:
        if override.signature is None:
            values.append(override.target)
        else:
            with _loading(override, agent, session) as context:
                values.append(context.run(implicit.get))
    return _agreed(claims, values)


def _claims(agent: AgentKeeper, session: tuple[Override, ...], providers: Iterable[Defaults]) -> list[_Claim]:
    claims: list[_Claim] = []
    if entries := current_scope.get().entries:
        claims += _made_by("the caller", [entry.override for entry in entries.values()])
    if agent.overrides:
        claims += _made_by("the agent or toolbox", agent.overrides)
    claims += _made_by("the session", session)
    if providers:  # A provider gives only a default, which does not count where anyone else gives a value.
        claimed = {implicit for _, implicit, _ in claims}
        defaults = (o for provider in providers for o in defaults_of(provider).values() if o.key not in claimed)
        claims += _made_by("a provider", defaults)
    return claims


def _made_by(who: str, overrides: Iterable[Override]) -> list[_Claim]:
    return [(who, o.key, o) for o in overrides if isinstance(o.key, Implicit) and o.key.identity]


@contextmanager
def _loading(loader: Override, agent: AgentKeeper, session: tuple[Override, ...]) -> Iterator[Context]:
    """A context in which this who's loader is the one in effect. An error that leaves the block shows no secret."""
    secrets = Secrets(agent.secrets)
    scope = agent.over(current_scope.get()).under(session, "session").noting_in(secrets)
    if (entry := scope.entries.get(loader.key)) is None or entry.override is not loader:
        scope = scope.under([loader], "caller")
    context = copy_context()
    context.run(agent.install, scope)
    try:
        yield context
    except Exception as error:
        scope.note_bound_secrets()
        secrets.keep_out_of(error)
        raise


def _agreed(claims: list[_Claim], values: list[Any]) -> Identity:
    agreed: dict[Implicit[Any], Any] = {}
    for (who, implicit, _), value in zip(claims, values, strict=True):
        if agreed.setdefault(implicit, value) is not value and snapshot(agreed[implicit]) != snapshot(value):
            first = next(other for other, claimed, _ in claims if claimed is implicit)
            raise ScopeMismatch(
                f"{first} and {who} give different values for the identity `{implicit.name}`. "
                "Identity has no precedence: bind it in one place, or to the same value."
            )
    if len(agreed) > 1 and len({implicit.name for implicit in agreed}) < len(agreed):
        names = sorted(implicit.name for implicit in agreed)
        raise DeclarationError(f"two different identity implicits share a name, among {names}. Rename one.")
    return Identity(agreed)


def _faithful_json(implicit: Implicit[Any], value: Any) -> Any:
    """JSON that gives the value back. Two identities with one JSON form would own each other's sessions."""
    with suppress(ValueError):
        plain = value.get_secret_value() if hasattr(value, "get_secret_value") else _any_type().dump_python(value)
        data = to_json_value(_with_sorted_sets(plain))
        if isinstance(value, UUID) or caster_of(implicit).check(data) == value:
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
