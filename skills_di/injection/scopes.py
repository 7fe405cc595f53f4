"""Reading a `scopes=` value, and `with scope(...)`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from skills_di.errors import DeclarationError, ScopeMismatch
from skills_di.injection import signatures
from skills_di.injection.signatures import LIFETIME, name_of
from skills_di.injection.state import Defaults, Loader, Override, Variable, current_scope

_Item: TypeAlias = Mapping[Any, Loader] | tuple[Defaults, Loader, Loader] | Override
Scopes: TypeAlias = _Item | Iterable[_Item]
"""A mapping `{loader: replacement}`, or a list of those, `(provider, loader, replacement)` and `implicit.bind(v)`."""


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
    signature = signatures.loader_signature(signatures.unwrap(target))
    override = Override(signatures.key_of(loader), target, signature, provider)
    if isinstance(target, Variable) or signatures.own_attribute(target, LIFETIME) or not signature.self_sufficient:
        override.shapes = WeakKeyDictionary()
    return override


def read_scopes(scopes: Scopes | None) -> tuple[Override, ...]:
    """The overrides in a `scopes=` value, weakest first."""
    return () if scopes is None else tuple(_overrides(scopes))


def _overrides(item: Any) -> Iterator[Override]:
    if isinstance(item, Override):
        yield item
    elif isinstance(item, Mapping):
        yield from (replacement(loader, target) for loader, target in item.items())
    elif isinstance(item, tuple) and len(item) == 3 and isinstance(item[0], Defaults):
        yield replacement(item[1], item[2], item[0])
    elif isinstance(item, Iterable) and not isinstance(item, str | bytes):
        for part in item:
            yield from _overrides(part)
    else:
        raise DeclarationError(
            f"scopes cannot hold a bare {type(item).__name__}. Each item is a mapping {{loader: replacement}}, "
            "a triple (skills_di.Provider, loader, replacement), or implicit.bind(value)."
        )


def scope(scopes: Scopes) -> AbstractContextManager[None]:
    """Override loaders and bind implicits for the length of a `with` block, in this context only.

    Blocks nest, and the inner one wins. Implicits that are `.set` inside a block end with it.
    """
    return _entered(read_scopes(scopes))


@contextmanager
def _entered(overrides: tuple[Override, ...]) -> Iterator[None]:
    outer = current_scope.get()
    for override in overrides:
        key = override.key
        if not isinstance(key, Variable):
            continue
        if key.secret and override.signature is None:
            outer.note_secret(override.target)
        entry = outer.entries.get(key) if key.identity and outer.in_tool else None
        if entry is not None and (override.signature is not None or entry.override.target != override.target):
            raise ScopeMismatch(f"a scope opened inside a tool cannot change the identity `{key.name}`.")
    token = current_scope.set(outer.under(overrides, "tool" if outer.in_tool else "caller"))
    try:
        yield
    finally:
        current_scope.reset(token)
