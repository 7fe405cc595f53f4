"""Resolving a function's markers, under one shape of overrides, into a graph of what to run."""

import copy
import enum
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

from skills_di.errors import DeclarationError
from skills_di.injection.callables import signatures
from skills_di.injection.callables.fastapi_params import AppDependency
from skills_di.injection.callables.hints import location
from skills_di.injection.callables.signatures import BARE, EMPTY, Kind, Parameter, Signature, lifetime_of, name_of
from skills_di.injection.plans.chains import REQUEST, Chain, cycle, draw, no_identity
from skills_di.injection.state import (
    NO_SCOPE,
    Defaults,
    Entry,
    Loader,
    Override,
    Scope,
    Variable,
    default_of,
    defaults_of,
)

_NARROWNESS = {"agent": 0, "identity": 1, "session": 2, "call": 3}


class Source(enum.Enum):
    ARGUMENT = enum.auto()
    """One of the call's arguments."""
    PARAMETER = enum.auto()
    """The final value of the function's own parameter: its one input."""
    VALUE = enum.auto()
    CALL = enum.auto()
    KEPT = enum.auto()
    """A long-lived value; `target` is a `Kept`. An identity's has an input for each implicit that it declares."""
    UNBOUND = enum.auto()


class Slot(NamedTuple):
    """Where in a scope's entries a plan finds a value or a replacement when it runs."""

    key: Hashable
    depth: int
    """How many overrides of the same loader are on top of it."""

    def entry_in(self, scope: Scope) -> Entry:
        entry: Any = scope.entries[self.key]
        for _ in range(self.depth):
            entry = entry.beneath
        return cast(Entry, entry)


class Declared(NamedTuple):
    """An implicit that a loader with the identity lifetime depends on, at any depth."""

    implicit: Variable
    providers: tuple[Defaults, ...]
    chain: Chain


class Kept(NamedTuple):
    """A request for a long-lived value, and the place in a graph that it comes from."""

    level: str
    loader: Loader
    providers: tuple[Defaults, ...] = ()
    replacing: frozenset[Hashable] = frozenset()
    chain: Chain = ()
    declared: tuple[Declared, ...] = ()
    """For the identity lifetime: the implicits whose values say which value is wanted."""
    bindings: tuple[Override, ...] = ()
    """Their values in one call. In a graph, which serves many calls, each is `EMPTY`."""

    def given(self, *values: Any) -> "Kept":
        """This request, with a value for each declared implicit."""
        pairs = zip(self.declared, values, strict=True)
        return self._replace(bindings=tuple(Override(declared.implicit, value) for declared, value in pairs))


@dataclass(eq=False, slots=True)
class Node:
    source: Source
    name: str
    target: Any = None
    kind: Kind = Kind.FUNCTION
    inputs: tuple[tuple[Parameter, "Node"], ...] = ()
    origin: str = ""
    """Who overrode or bound it, if anyone did."""
    variable: Variable | None = None
    """The implicit whose value this is."""
    chain: Chain = ()
    blocking: bool = False
    structure: int = -1
    """Equal for nodes that run the same loader on the same inputs."""

    def walk(self, seen: set["Node"] | None = None) -> Iterator["Node"]:
        """This node and all below it, once each, inputs first."""
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            for _, node in self.inputs:
                yield from node.walk(seen)
            yield self


class _Place(NamedTuple):
    """Where in the graph a loader is used. The same loader can resolve differently in two places."""

    providers: tuple[Defaults, ...]
    replacing: frozenset[Hashable] = frozenset()
    """The replacements above this place. If one depends on the loader that it replaces, it gets the one beneath."""
    lifetime: str = "call"
    """The longest lifetime above this place. Nothing here may be shorter-lived."""
    building: Hashable = None
    """The long-lived loader that the whole graph is for, if it is for one."""
    in_app: bool = False
    """True beneath a FastAPI dependency. What FastAPI would take from the request is never a call's argument."""


class _Found(NamedTuple):
    override: Override
    mark: Hashable
    """What names it within one shape: its `Slot`, or a provider's override itself."""
    entry: Entry | None
    """None for a provider's default."""


@dataclass(slots=True, eq=False, repr=False)
class Resolver:
    """Builds the nodes for one function under one scope. It reads the scope's shape, never its values."""

    function: Loader
    signature: Signature
    scope: Scope
    arguments: Mapping[str, int | str | Parameter] = field(default_factory=dict)
    """What loaders may ask for by name, and where each is: a position, a keyword, or a parameter's default."""
    direct: bool = False
    """True if Python code passes the arguments, and so may pass a real HTTP request."""
    replacements: list[Hashable] = field(default_factory=list)
    """Every replacement that was used."""
    originals: list[Hashable] = field(default_factory=list)
    """The key of every loader that was used as it is."""
    _structures: dict[Hashable, int] = field(default_factory=dict)
    _shared: dict[int, Node] = field(default_factory=dict)
    _resolved: dict[Hashable, Node] = field(default_factory=dict)
    _parameters: dict[str, Node] = field(default_factory=dict)
    _open: set[Hashable] = field(default_factory=set)
    _providers: tuple[Defaults, ...] = ()

    def parameters(self, provider: Defaults | None, wanted: list[Parameter]) -> dict[str, Node]:
        """A node for each of the function's marked parameters that the caller left out."""
        self._providers = (provider,) if provider else ()
        return {parameter.name: self._parameter(parameter, ()) for parameter in wanted}

    def kept(self, kept: Kept) -> Node:
        """The node that builds a long-lived value."""
        place = _Place(kept.providers, kept.replacing, kept.level, signatures.key_of(kept.loader))
        return self._load(kept.loader, place, kept.chain)

    def _parameter(self, parameter: Parameter, chain: Chain) -> Node:
        if (node := self._parameters.get(parameter.name)) is None:
            chain = (*chain, (f"{name_of(self.function)}({parameter.name})", location(self.function)))
            self._enter(parameter.name, chain)
            inputs = ((parameter, self._use(parameter, _Place(self._providers), chain)),)
            node = self._parameters[parameter.name] = self._node(Source.PARAMETER, parameter.name, inputs=inputs)
        return node

    def _enter(self, step: Hashable, chain: Chain) -> None:
        if step in self._open:
            raise cycle(chain)
        self._open.add(step)

    def _use(self, parameter: Parameter, place: _Place, chain: Chain) -> Node:
        marker = parameter.marker
        assert marker is not None
        place = place._replace(in_app=True) if isinstance(marker, AppDependency) else place
        step = (signatures.key_of(marker.dependency), place)
        node = self._resolved.get(step) if marker.use_cache else None
        if node is None:
            self._enter(step, (*chain, (name_of(marker.dependency), location(marker.dependency))))
            node = self._load(marker.dependency, place, chain, getattr(marker, "lifetime", EMPTY))
            self._open.remove(step)
            if marker.use_cache:
                node = self._resolved[step] = self._shared.setdefault(node.structure, node)
        node.blocking |= getattr(marker, "blocking", False)
        return node

    def _load(self, loader: Loader, place: _Place, chain: Chain, lifetime: str | None = EMPTY) -> Node:
        loader = _without_get(loader)
        if isinstance(loader, Variable) and place.lifetime == "identity":
            place = place._replace(lifetime="call")  # Each of its values gets its own, whatever loader gives it.
        key = signatures.key_of(loader)
        found = self._find(key, place)
        lifetime = lifetime_of(loader) if lifetime is EMPTY else lifetime
        if found is not None and lifetime and (lifetime_of(found.override.target) or lifetime == "call"):
            lifetime = None  # A replacement takes over the loader's lifetime, unless it has one of its own.
        if lifetime and key != place.building and self._may_keep(found, lifetime):
            if _NARROWNESS[lifetime] > _NARROWNESS[place.lifetime]:
                raise _too_narrow(place, f"`{name_of(loader)}`, which lasts for one {lifetime}", chain, loader)
            if lifetime != "call":
                # Only a session's value is built under this scope. Under the agent's, its slots mean nothing.
                replacing = place.replacing if lifetime == "session" else frozenset()
                if request := self._request(Kept(lifetime, loader, place.providers, replacing, chain), place):
                    return request
            place = place._replace(lifetime=lifetime)
        node = (
            self._original(loader, key, place, chain) if found is None else self._replace(loader, found, place, chain)
        )
        if isinstance(loader, Variable):
            node.variable = loader
            node.name = loader.name
            remark = ", no default" if node.source is Source.UNBOUND and default_of(loader) is EMPTY else ""
            node.chain = (*chain, (f"Implicit `{loader.name}`{remark}", ""))
        return node

    def _request(self, kept: Kept, place: _Place) -> Node | None:
        """The node that asks a keeper for the value. None if there is no keeper, so that it lasts for one call."""
        if getattr(self.scope, kept.level) is None:
            if kept.level == "identity":
                _identities_of(kept)  # Raises if it has none, so that a tool is refused when it is declared.
            return None
        inputs = self._declared_by(kept, place) if kept.level == "identity" else {}
        kept = kept._replace(declared=tuple(inputs)).given(*(EMPTY for _ in inputs))
        key, nodes = signatures.key_of(kept.loader), tuple((_RESULT, node) for node in inputs.values())
        return self._node(Source.KEPT, name_of(kept.loader), kept, key, inputs=nodes)

    def _declared_by(self, kept: Kept, place: _Place) -> dict[Declared, Node]:
        """The implicits that tell an identity's values apart, each with the node that gives it in this scope."""
        survey = _Survey(kept, self.scope.agent.scope)
        # An override may leave the loader with no identity. Its values still stay apart wherever one is bound.
        identities = {each.implicit: each for loader in survey.loaders for each in _identities_of(loader)}
        nodes = {}
        for implicit, declared in (identities | survey.implicits).items():
            node = self._load(cast(Loader, implicit), place._replace(providers=declared.providers), declared.chain)
            if implicit in survey.implicits or node.source is not Source.UNBOUND:
                nodes[declared] = self._shared.setdefault(node.structure, node)
        return nodes

    def _find(self, key: Hashable, place: _Place) -> _Found | None:
        entry, depth = self.scope.entries.get(key), 0
        while entry is not None:
            provider = entry.override.provider
            reaches = provider is None or provider in place.providers or not self._providers
            if reaches and Slot(key, depth) not in place.replacing:
                return _Found(entry.override, Slot(key, depth), entry)
            entry, depth = entry.beneath, depth + 1
        for provider in place.providers:
            default = defaults_of(provider).get(key)
            if default is not None and default not in place.replacing:
                return _Found(default, default, None)
        return None

    def _may_keep(self, found: _Found | None, lifetime: str) -> bool:
        """A session may keep the value of its own override or its agent's. What sessions share, only the agent's."""
        if found is None or found.entry is None:
            return True
        allowed = (self.scope.agent,) if lifetime in ("agent", "identity") else (self.scope.agent, self.scope.session)
        return found.entry.keeper is not None and found.entry.keeper in allowed

    def _original(self, loader: Loader, key: Hashable, place: _Place, chain: Chain) -> Node:
        if not isinstance(loader, Variable):
            function = signatures.unwrap(loader)
            self.originals.append(key)
            return self._call(loader, function, signatures.signature_of(function), key, place, chain)
        # An identity's default must not stand in for every tenant in a value that all of them share.
        if default_of(loader) is EMPTY or (
            loader.identity and place.lifetime == "agent" and place.building is not None
        ):
            return self._node(Source.UNBOUND, loader.name, key=key)
        if isinstance(default_of(loader), list | dict | set):
            return self._node(Source.CALL, loader.name, partial(copy.deepcopy, default_of(loader)), key)
        return self._node(Source.VALUE, loader.name, default_of(loader), key)

    def _replace(self, loader: Loader, found: _Found, place: _Place, chain: Chain) -> Node:
        override, target = found.override, found.override.target
        place = place._replace(replacing=place.replacing | {found.mark})
        if override.signature is None:
            node = self._node(Source.VALUE, name_of(loader), found.mark, found.mark)
        elif override.shapes is None and found.entry is not None:
            # Fetched when the plan runs, so that one plan serves every request's fresh lambda.
            needs = override.signature if override.needs else Signature(override.signature.kind)
            node = self._call(target, found.mark, needs, found.mark, place, chain)
            node.name = name_of(loader)
        elif isinstance(target, Variable) or lifetime_of(target):
            # A replacement is kept no longer than the agent or session that supplied it.
            level = lifetime_of(target)
            if level in ("agent", "identity", "session") and not self._may_keep(found, level):
                level = "session" if self._may_keep(found, "session") else None
            inner = self._load(target, place, chain, level)
            inputs = ((_RESULT, self._shared.setdefault(inner.structure, inner)),)
            node = self._node(Source.CALL, name_of(loader), same_value, found.mark, inputs=inputs)
        else:
            node = self._call(target, signatures.unwrap(target), override.signature, found.mark, place, chain)
            node.name = name_of(loader)
        if override.signature is not None:
            self.replacements.append(found.mark)
        node.origin = found.entry.origin if found.entry else "provider"
        return node

    def _call(
        self, loader: Loader, function: object, signature: Signature, key: Hashable, place: _Place, chain: Chain
    ) -> Node:
        if (provider := signatures.provider_of(loader)) and provider not in place.providers:
            place = place._replace(providers=(*place.providers, provider))
        passed = self.arguments if self.direct else ()
        if any(p.request_field or (p.needs_request and p.name not in passed) for p in signature.parameters):
            place = place._replace(in_app=True)
        inputs = []
        for parameter in signature.parameters:
            if parameter.opaque:
                raise signatures.unresolved_hint(loader, parameter)
            signatures.refuse_foreign_default(loader, parameter)
            below = (*chain, (f"{name_of(loader)}({parameter.name})", location(loader)))
            if parameter.marker is not None:
                inputs.append((parameter, self._use(parameter, place, below)))
            elif place.in_app and parameter.fastapi_fills:
                unbound = self._node(Source.UNBOUND, name_of(loader), key=key, chain=(*below, REQUEST))
                inputs.append((parameter, unbound))
            elif parameter.required:
                inputs.append((parameter, self._argument(parameter.name, place, below)))
            elif signatures.has_field_default(parameter):
                inputs.append((parameter, self._node(Source.ARGUMENT, parameter.name, parameter, object())))
            elif parameter.positional_only:
                inputs.append((parameter, self._node(Source.VALUE, parameter.name, parameter.default, object())))
        return self._node(Source.CALL, name_of(loader), function, key, kind=signature.kind, inputs=tuple(inputs))

    def _argument(self, name: str, place: _Place, chain: Chain) -> Node:
        if place.lifetime != "call":
            raise _too_narrow(place, f"the argument `{name}` of one call", chain)
        if name in self.arguments:
            return self._node(Source.ARGUMENT, name, self.arguments[name], ("argument", name))
        for parameter in self.signature.parameters:
            if parameter.name == name and parameter.visible and parameter.marker is not None:
                return self._parameter(parameter, chain)
        raise DeclarationError(
            f"a loader needs `{name}`, which is not a visible argument of `{name_of(self.function)}`.\n\n{draw(chain)}"
            "\n\nGive that parameter a marker or a default."
        )

    def _node(self, source: Source, name: str, target: Any = None, key: Hashable = None, **fields: Any) -> Node:
        node = Node(source, name, target, **fields)
        structure = (source, name if key is None else key, *(below.structure for _, below in node.inputs))
        node.structure = self._structures.setdefault(structure, len(self._structures))
        return node


class _Survey(Resolver):
    """Finds what a loader with the identity lifetime declares: under the agent's scope or, with none, as written."""

    def __init__(self, kept: Kept, scope: Scope = NO_SCOPE) -> None:
        super().__init__(kept.loader, BARE, scope)
        self.implicits: dict[Variable, Declared] = {}
        self.loaders = [kept]
        """It, and those with the identity lifetime that it depends on."""
        self.kept(kept)

    def _load(self, loader: Loader, place: _Place, chain: Chain, lifetime: str | None = EMPTY) -> Node:
        if isinstance(implicit := _without_get(loader), Variable):
            self.implicits.setdefault(implicit, Declared(implicit, place.providers, chain))
            return self._node(Source.VALUE, implicit.name, key=implicit)
        return super()._load(loader, place, chain, lifetime)

    def _request(self, kept: Kept, place: _Place) -> Node | None:
        if kept.level == "identity":
            self.loaders.append(kept)
            return None
        # An agent's value is the same for every tenant, so what it declares tells no two apart.
        return self._node(Source.KEPT, name_of(kept.loader), kept, signatures.key_of(kept.loader))

    def _find(self, key: Hashable, place: _Place) -> _Found | None:
        return None if self.scope is NO_SCOPE else super()._find(key, place)


def _identities_of(kept: Kept) -> list[Declared]:
    """Those that the loader declares as it is written. Raises `DeclarationError` if there are none."""
    if identities := [declared for declared in _Survey(kept).implicits.values() if declared.implicit.identity]:
        return identities
    raise no_identity(name_of(kept.loader), (*kept.chain, (name_of(kept.loader), location(kept.loader))))


def _without_get(loader: Loader) -> Loader:
    """`patient.get` is `patient`, with all the checks that go with it."""
    owner = getattr(loader, "__self__", None)
    return cast(Loader, owner) if isinstance(owner, Variable) and name_of(loader).endswith(".get") else loader


def same_value(value: Any) -> Any:
    return value


_RESULT = signatures.signature_of(same_value).parameters[0]


def _too_narrow(place: _Place, what: str, chain: Chain, loader: Loader | None = None) -> DeclarationError:
    if loader is not None:
        chain = (*chain, (name_of(loader), location(loader)))
    return DeclarationError(
        f"a loader with the {place.lifetime} lifetime needs {what}.\n\n{draw(chain)}\n\n"
        "It would keep one caller's value for the next. Shorten its lifetime, or split it in two."
    )
