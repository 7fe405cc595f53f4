"""`with scope(...)`.

A server may open a block for each call, so the commonest one has a shortcut: plain overrides, opened outside any tool.
It makes the scope that `Scope.under` would, in half the time. A property test holds the two together.
"""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from contextvars import Token
from types import FunctionType
from typing import Any

from skills_di.errors import ScopeMismatch, UsageError
from skills_di.injection.callables.signatures import BARE, is_bare
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import (
    Override,
    PlainOverride,
    Scope,
    Shape,
    Variable,
    current_scope,
    remember,
    scope_now,
)
from skills_di.injection.values import snapshot

_set_scope, _reset_scope = current_scope.set, current_scope.reset


class _InnerScope(Scope):
    """Its maker sets the fields, for the same reason as a `PlainOverride`'s."""

    __slots__ = ()
    __init__ = object.__init__


def scope(scopes: Scopes) -> AbstractContextManager[None]:
    """Override loaders and bind implicits for the length of a `with` block, in this context only.

    Blocks nest, and the inner one wins. Implicits that are `.set` inside a block end with it.
    """
    plain: dict[Hashable, Any] = {}
    block = _Block()
    block.token = None
    if type(scopes) is dict:
        for loader in scopes:
            target = scopes[loader]
            if type(loader) is not FunctionType or loader.__dict__ or not is_bare(target):
                break
            override = plain[loader] = PlainOverride()
            override.key, override.target, override.signature = loader, target, BARE
        else:
            block.overrides = plain
            return block
    elif type(scopes) is list:
        for item in scopes:
            if type(item) is not PlainOverride:
                break
            plain[item.key] = item
        else:
            block.overrides = plain
            return block
    block.overrides = read_scopes(scopes)
    return block


class _Block:
    __slots__ = ("overrides", "token")
    overrides: dict[Hashable, Any] | tuple[Override, ...]
    """A dict, by key, if all are plain."""
    token: Token[Scope] | None

    def __enter__(self) -> None:
        if self.token is not None:
            raise UsageError("this scope is already open. Call scope(...) again for each `with`.")
        outer, overrides = scope_now(), self.overrides
        if not isinstance(overrides, dict):
            inner = _checked_scope(outer, overrides)
        elif outer.in_tool or outer.secrets is not None:
            inner = _checked_scope(outer, tuple(overrides.values()))
        else:
            shape = outer.shape
            for key in overrides:
                shape = shape.children.get(key) or _shape_after(shape, key, outer)
            inner = _InnerScope()
            inner.entries, inner.shape = outer.entries | overrides, shape
            inner.agent, inner.session = outer.agent, outer.session
            inner.secrets, inner.in_tool = None, False
        self.token = _set_scope(inner)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        assert self.token is not None
        _reset_scope(self.token)
        self.token = None


def _shape_after(shape: Shape, key: Hashable, outer: Scope) -> Shape:
    """Giving a value again leaves the shape as it is, or jobs that each start the next would make new ones for ever."""
    entry = outer.entries.get(key)
    is_given_again = entry is not None and entry.override.signature is None and entry.origin == "caller"
    if not is_given_again:
        return shape.after(key)
    if not shape.private:  # A cycle would keep a request's closure until the collector runs.
        remember(shape.children, key, shape)
    return shape


def _checked_scope(outer: Scope, overrides: Sequence[Override]) -> Scope:
    """The scope inside the block. Its secrets are noted, and inside a tool it cannot change an identity."""
    if outer.secrets is not None and outer.agent is None:
        # A `log_calls` block may last as long as the process. It must not collect every request's secrets.
        outer = outer.noting_in(Secrets(outer.secrets))
    for override in overrides:
        if not isinstance(key := override.key, Variable):
            continue
        if key.secret and override.signature is None and outer.secrets is not None:
            outer.secrets.add(override.target)
        entry = outer.entries.get(key) if key.identity and outer.in_tool else None
        if entry is None:
            continue
        if override.signature is not None or snapshot(entry.override.target) != snapshot(override.target):
            raise ScopeMismatch(f"a scope opened inside a tool cannot change the identity `{key.name}`.")
    return outer.under(overrides, "tool" if outer.in_tool else "caller")
