"""The one context variable that holds every override, and the immutable values in it."""

from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, get_args
from weakref import WeakKeyDictionary

from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.signatures import EMPTY, Signature
from skills_di.injection.secrets import Secrets
from skills_di.plain_arguments import ScopedValue

Loader = Callable[..., Any]
CACHE_SIZE = 256


def remember(cache: dict[Any, Any], key: Hashable, value: Any) -> None:
    """Add to a cache that starts afresh when full, so that keys made per request cannot grow it for ever."""
    if len(cache) >= CACHE_SIZE:
        cache.clear()
    cache[key] = value


class Variable(ScopedValue):
    """The base of `Implicit`. Plans need to recognise an implicit, and `Implicit` itself is built on plans."""

    name: str
    identity: bool
    secret: bool
    _default: Any = EMPTY

    @cached_property
    def _caster(self) -> Caster:
        # Python sets __orig_class__, which holds the T of Implicit[T], only after __init__ returns.
        (hint,) = get_args(getattr(self, "__orig_class__", None)) or (Any,)
        return Caster(hint, f"the implicit `{self.name}`")


def default_of(implicit: Variable) -> Any:
    """Its default, or `EMPTY`."""
    return implicit._default  # noqa: SLF001


def caster_of(implicit: Variable) -> Caster:
    return implicit._caster  # noqa: SLF001


class Override:
    """A loader's replacement or, with no signature, an implicit's value."""

    __slots__ = ("key", "needs", "provider", "shapes", "signature", "target")

    def __init__(self, key: Hashable, target: Any, signature: Signature | None = None, provider: object = None) -> None:
        self.key = key
        self.target = target
        self.signature = signature
        self.provider = provider
        self.needs: Hashable = None
        """Names the replacement's own dependencies, if they are the same objects in every request."""
        self.shapes: WeakKeyDictionary[Shape, dict[str, Shape]] | None = None
        """Set if they may not be. The shapes that include this override are then kept here, and freed with it."""

    def __repr__(self) -> str:
        if isinstance(self.key, Variable) and self.signature is None:
            return f"{self.key.name}.bind({'[hidden]' if self.key.secret else repr(self.target)})"
        return "<override>"


class PlainOverride(Override):
    """What a server makes for each request: an implicit's value, or `lambda: value` in place of a plain function.

    Its maker sets `key`, `target` and `signature`, since before Python 3.13 a call of `__init__` would double its cost.
    It hides everything beneath it, so in a caller's `scope` block it can stand for its own `Entry`.
    """

    __slots__ = ()
    __init__ = object.__init__
    provider = needs = shapes = keeper = beneath = None
    origin = "caller"

    @property
    def override(self) -> Override:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # `copy` and `pickle` would set every slot, and the constants above make some of them read-only.
        return Override, (self.key, self.target, self.signature)


class Defaults:
    """The base of `Provider`, which holds its process-wide overrides."""

    _defaults: dict[Hashable, Override]


def defaults_of(provider: Defaults) -> dict[Hashable, Override]:
    return provider._defaults  # noqa: SLF001


class Entry:
    """An override in effect. `beneath` is the one that it hides, which a replacement may itself depend on."""

    __slots__ = ("beneath", "keeper", "origin", "override", "target")

    def __init__(self, override: Override, origin: str, keeper: object, beneath: "Entry | None") -> None:
        self.override = override
        self.target = override.target
        self.origin = origin
        """Who supplied it, for logs: the caller, the agent, the session, a tool or a provider."""
        self.keeper = keeper
        """The `Keeper` of the agent or session that supplied it, if one did."""
        self.beneath = beneath


class Shape:
    """Stands for all scopes that override the same loaders in the same way, whatever the values. Plans are per shape.

    A replacement may depend on a closure that one request made. A shape with such a replacement is `private`: it keeps
    its own plans, so that they and the closure are freed with the override.
    """

    __slots__ = ("__weakref__", "children", "plans", "private")
    epoch: ClassVar[int] = 0
    """Counts the calls of `provider.override` and `provider.clear`. Each makes every earlier plan stale."""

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
    agent: Any = None
    session: Any = None
    """The two `Keeper`s of long-lived values, where there are any. That class is built on this module."""
    secrets: Secrets | None = None
    """Where each secret that comes into view is recorded, so that it can be hidden on the way out."""
    in_tool: bool = False

    @property
    def identity(self) -> Any:
        """The third `Keeper`, which the agent's owns. Each is named for its lifetime."""
        return None if self.agent is None else self.agent.identities

    def under(self, overrides: Iterable[Override], origin: str, keeper: object = None) -> "Scope":
        """This scope with more overrides on top."""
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
                    beneath = None  # Nothing can reach it any more.
            entries[key] = Entry(override, origin, keeper, beneath)
        return Scope(entries, shape, self.agent, self.session, self.secrets, self.in_tool)

    def kept_by(self, agent: object, session: object, secrets: Secrets) -> "Scope":
        """This scope with other keepers. With a session's, it is the scope of a tool, or of a hook such as a policy."""
        shape = self.shape.after("agent" if session is None else "session")
        return Scope(self.entries, shape, agent, session, secrets, self.in_tool or session is not None)

    def noting_in(self, secrets: Secrets) -> "Scope":
        return Scope(self.entries, self.shape, self.agent, self.session, secrets, self.in_tool)

    def note_read(self, implicit: Variable, value: Any) -> None:
        """Every read of an implicit calls this, whether by a marker or by `.get()`."""
        if implicit.secret and self.secrets is not None:
            self.secrets.add(value)
        if cells := being_built.get():
            cells[-1].reads.note(self, implicit, value)

    def note_bound_secrets(self) -> None:
        if self.secrets is not None:
            for key, entry in self.entries.items():
                if isinstance(key, Variable) and key.secret and entry.override.signature is None:
                    self.secrets.add(entry.override.target)


NO_SCOPE = Scope({}, Shape(private=False))
current_scope: ContextVar[Scope] = ContextVar("skills_di.scope", default=NO_SCOPE)
scope_now = current_scope.get
"""For the hottest paths: calling a method of an imported name makes a bound method each time."""
being_built: ContextVar[tuple[Any, ...]] = ContextVar("skills_di.being_built", default=())
"""The `Cell` of each long-lived value whose loader is running here, outermost first."""
