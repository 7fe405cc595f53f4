"""`Provider`: overrides that reach only some functions. fast-depends' own `inject` accepts one too."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import fast_depends
from fast_depends.core import CallModel, build_call_model

from skills_di.injection.blocks import scope
from skills_di.injection.callables.signatures import key_of
from skills_di.injection.scopes import replacement
from skills_di.injection.state import Defaults, Loader, Override, Shape, current_scope, defaults_of


class Provider(Defaults, fast_depends.Provider):
    """Limits overrides to some functions: those with `@inject(dependency_overrides_provider=provider)`.

    fast-depends' own `inject` accepts a `Provider` too. Concurrent tasks then do not see each other's `scope`
    overrides.
    """

    def __init__(self) -> None:
        fast_depends.Provider.__init__(self)
        self._defaults = {}

    def scope(self, original: Loader, override: Loader) -> AbstractContextManager[None]:  # type: ignore[override]
        """Replace a loader within a `with` block, for functions injected with this provider or with none."""
        return scope(replacement(original, override, self))

    def override(self, original: Loader, override: Loader) -> None:
        """Replace a loader in the whole process, for functions injected with this provider. Any scope wins over it."""
        default = replacement(original, override, self)
        self._defaults = self._defaults | {default.key: default}
        Shape.epoch += 1

    def clear(self) -> None:
        """Undo every `override`."""
        self._defaults = {}
        Shape.epoch += 1

    def get_dependant(self, key: Hashable) -> CallModel:
        """Return the loader in effect for a dependency. This is for fast-depends, which calls it at each use."""
        return _stock_model(self, key, ()) or self.dependencies[key]


class _InsideReplacement(fast_depends.Provider):
    """Holds a replacement's own dependencies for one call, so that the shared provider never retains them."""

    def __init__(self, provider: Provider, replacing: tuple[Override, ...]) -> None:
        super().__init__()
        self._provider = provider
        self._replacing = replacing

    def get_dependant(self, key: Hashable) -> CallModel:
        return _stock_model(self._provider, key, self._replacing) or self.dependencies[key]


def _stock_model(provider: Provider, loader: Any, replacing: tuple[Override, ...]) -> CallModel | None:
    key = key_of(loader)
    entry = current_scope.get().entries.get(key)
    while entry is not None and (entry.override.provider not in (None, provider) or entry.override in replacing):
        entry = entry.beneath
    override = defaults_of(provider).get(key) if entry is None else entry.override
    if override is None or override in replacing:
        return None
    inside = _InsideReplacement(provider, (*replacing, override))
    target = override.target if override.signature is not None else lambda: override.target
    return build_call_model(target, dependency_provider=inside)
