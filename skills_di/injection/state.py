"""The one context variable that holds every override, and the immutable values in it."""

from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol
from weakref import WeakKeyDictionary

from skills_di.injection.callables.signatures import EMPTY, Signature
from skills_di.injection.secrets import spellings

CACHE_SIZE = 256


def remember(cache: dict[Any, Any], key: Hashable, value: Any) -> None:
    """Add to a cache that starts afresh when full, so that keys made per request cannot grow it for ever."""
    if len(cache) >= CACHE_SIZE:
        cache.clear()
    cache[key] = value


class Variable:
    """What plans need of an `Implicit`, which is itself built on plans."""

    name: str
    identity: bool
    secret: bool
    _default: Any = EMPTY


class Override:
    """A loader's replacement or, with no signature, an implicit's value."""

    __slots__ = ("key", "needs", "provider", "shapes", "signature", "target")

    def __init__(self, key: Hashable, target: Any, signature: Signature | None = None, provider: object = None) -> None:
        self.key = key
        self.target = target
        self.signature = signature
        self.provider = provider
        self.needs: Hashable = None
        """What a replacement depends on, if that is the same for every request that makes one like it."""
        self.shapes: WeakKeyDictionary[Shape, dict[str, Shape]] | None = None
        """Set for a replacement with any other dependencies, or a lifetime: the shapes that exist because of it."""

    def __repr__(self) -> str:
        if isinstance(self.key, Variable) and self.signature is None:
            return f"{self.key.name}.bind({'[hidden]' if self.key.secret else repr(self.target)})"
        return "<override>"


class Defaults:
    """A provider's process-wide overrides."""

    _epoch: ClassVar[int] = 0
    """Counts changes to any provider's defaults. A plan from an earlier epoch is stale."""
    _defaults: dict[Hashable, Override]


class Keeper(Protocol):
    """What plans and scopes need of the agent or session that owns long-lived values."""

    level: str
    secrets: set[str]


@dataclass(slots=True, eq=False)
class Entry:
    """An override in effect, over those that it may fall back on."""

    override: Override
    origin: str
    owner: Keeper | None
    beneath: "Entry | None"


class Shape:
    """Stands for all scopes that override the same loaders in the same way, whatever the values. Plans are per shape.

    A replacement's dependencies are part of the graph. If they may be one request's closures, the shapes that hold
    them are `private`: they belong to that override, keep their own plans, and are freed with it.
    """

    __slots__ = ("__weakref__", "children", "plans", "private")

    def __init__(self, private: bool) -> None:
        self.private = private
        self.children: dict[Hashable, Shape] = {}
        self.plans: dict[Hashable, Any] = {}

    def after(self, step: Hashable) -> "Shape":
        if (child := self.children.get(step)) is None:
            remember(self.children, step, child := Shape(self.private))
        return child


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """Never changed once it is made. It is not frozen only because that would make it several times slower to make."""

    entries: dict[Hashable, Entry]
    shape: Shape
    agent: Keeper | None = None
    session: Keeper | None = None
    secrets: set[str] | None = None
    """Where the secrets that come into view are recorded, so that outward paths can hide them."""
    in_tool: bool = False

    def under(self, overrides: Iterable[Override], origin: str, owner: Keeper | None = None) -> "Scope":
        """This scope with more overrides on top. `origin` says, for logs, who supplied them."""
        entries, shape = self.entries.copy(), self.shape
        for override in overrides:
            key, signature, beneath = override.key, override.signature, entries.get(override.key)
            if override.shapes is not None:
                shape = override.shapes.setdefault(shape, {}).setdefault(origin, Shape(private=True))
            else:
                # Giving a value again leaves the shape as it is, so `set` in a loop makes no new ones.
                if signature or beneath is None or beneath.override.signature or beneath.origin != origin:
                    shape = shape.after((key, signature and signature.kind, override.needs, override.provider, origin))
                if override.provider is None and override.needs is None:
                    beneath = None
            entries[key] = Entry(override, origin, owner, beneath)
        return Scope(entries, shape, self.agent, self.session, self.secrets, self.in_tool)

    def owned_by(self, owner: Keeper) -> "Scope":
        agent, session = (owner, None) if owner.level == "agent" else (self.agent, owner)
        return Scope(self.entries, self.shape.after(owner.level), agent, session, owner.secrets, self.in_tool)

    def noting_in(self, secrets: set[str] | None) -> "Scope":
        return Scope(self.entries, self.shape, self.agent, self.session, secrets, self.in_tool)

    def for_tools(self) -> "Scope":
        return Scope(self.entries, self.shape, self.agent, self.session, self.secrets, in_tool=True)

    def note_secret(self, value: Any) -> None:
        if self.secrets is not None:
            self.secrets.update(spellings(value))

    def note_bound_secrets(self) -> None:
        for key, entry in self.entries.items():
            if isinstance(key, Variable) and key.secret and entry.override.signature is None:
                self.note_secret(entry.override.target)


NO_SCOPE = Scope({}, Shape(private=False))
current_scope: ContextVar[Scope] = ContextVar("skills_di.scope", default=NO_SCOPE)

Loader = Callable[..., Any]
