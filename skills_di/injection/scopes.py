"""Reading a `scopes=` value."""

from collections.abc import Hashable, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from skills_di.errors import DeclarationError
from skills_di.injection.callables import signatures
from skills_di.injection.callables.signatures import EMPTY, Signature, lifetime_of, name_of
from skills_di.injection.state import Defaults, Loader, Override, Variable

_Item: TypeAlias = Mapping[Any, Loader] | tuple[Defaults, Loader, Loader] | Override
Scopes: TypeAlias = _Item | Iterable[_Item]
"""The type of `scopes=`: one item, or a list of items.

An item is `implicit.bind(value)`, a mapping `{loader: replacement}`, or a tuple `(provider, loader, replacement)`.
"""


def replacement(loader: Loader, target: Loader, provider: Defaults | None = None) -> Override:
    if not callable(loader):
        raise DeclarationError(f"only a loader can be overridden, not a {type(loader).__name__}.")
    if not callable(target):
        fix = f"{loader.name}.bind(value)" if isinstance(loader, Variable) else "`lambda: value`"
        raise DeclarationError(
            f"the replacement for `{name_of(loader)}` must be a loader, not a {type(target).__name__}. Use {fix}."
        )
    # Who someone is cannot depend on which provider a function was injected with.
    if isinstance(loader, Variable) and loader.identity:
        provider = None
    if signatures.is_bare(target):
        return Override(signatures.key_of(loader), target, signatures.BARE, provider)
    signature = signatures.signature_of(signatures.unwrap(target))
    override = Override(signatures.key_of(loader), target, signature, provider)
    if isinstance(target, Variable) or lifetime_of(target):
        override.shapes = WeakKeyDictionary()
    elif not signature.self_sufficient:
        override.needs = _lasting_needs(target, signature)
        override.shapes = WeakKeyDictionary() if override.needs is None else None
    return override


def _lasting_needs(target: Loader, signature: Signature) -> Hashable:
    """A key for a plain function's dependencies, if they are all implicits or top-level functions. Else None."""
    if type(target) is not FunctionType or signatures.unwrap(target) is not target or signatures.provider_of(target):
        return None
    needs: list[Hashable] = [target.__code__]
    for parameter in signature.parameters:
        marker = parameter.marker
        if parameter.opaque or parameter.positional_only or not isinstance(parameter.hint, type):
            return None
        needs.append((parameter.name, parameter.hint, parameter.default is EMPTY))
        if marker is not None:
            loader = marker.dependency
            if not (isinstance(loader, Variable) or (type(loader) is FunctionType and "<" not in loader.__qualname__)):
                return None
            needs.append((loader, marker.use_cache, marker.cast, getattr(marker, "blocking", False)))
    return tuple(needs)


def read_scopes(scopes: Scopes | None) -> tuple[Override, ...]:
    """The overrides in a `scopes=` value, weakest first."""
    found: list[Override] = []
    if scopes is not None:
        _collect(scopes, found)
    return tuple(found)


def _collect(item: Any, found: list[Override]) -> None:
    if isinstance(item, Override):
        found.append(item)
    elif type(item) is dict or (type(item) is not list and isinstance(item, Mapping)):
        for loader, target in item.items():
            found.append(replacement(loader, target))
    elif isinstance(item, tuple) and len(item) == 3 and isinstance(item[0], Defaults):
        found.append(replacement(item[1], item[2], item[0]))
    elif type(item) is list or (isinstance(item, Iterable) and not isinstance(item, str | bytes)):
        for part in item:
            _collect(part, found)
    else:
        raise DeclarationError(
            f"scopes cannot hold a bare {type(item).__name__}. Each item is a mapping {{loader: replacement}}, "
            "a triple (skills_di.Provider, loader, replacement), or implicit.bind(value)."
        )
