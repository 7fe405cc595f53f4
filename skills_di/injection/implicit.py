"""`Implicit`: a context variable and its loader in one typed object."""

import copy
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from skills_di.errors import CastError, DeclarationError, UnboundError, UsageError
from skills_di.injection.callables.hints import function_behind
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.running.supervision import load_sync
from skills_di.injection.state import Override, PlainOverride, Variable, current_scope
from skills_di.injection.values import references_of
from skills_di.plain_arguments import require_values

T = TypeVar("T")
NO_DEFAULT: Any = object()
"""Not `inspect`'s own marker, which would make `default` look required in the signature."""
_MOST_FUNCTIONS = 100
_alive: WeakSet["Implicit[Any]"] = WeakSet()


class Implicit(Variable, Generic[T]):
    """A typed value that is bound in a scope and read by injection: `patient = Implicit[int]("patient")`.

    Args:
        name: Names the implicit in errors, stores and the command line. It must be unique within an agent.
        default: The value where nothing is bound. A list, dict or set is copied for each reader, so that tenants do not
            share it.
        identity: True if the value says whose data this is. A tool cannot set an identity, and a session belongs to the
            identities of its first turn.
        secret: True to keep the value out of stores and reprs, and to replace it with `[hidden]` in text that goes to a
            model, a client or a log.
    """

    def __init__(self, name: str, default: T = NO_DEFAULT, *, identity: bool = False, secret: bool = False) -> None:
        require_values(name=name, identity=identity, secret=secret)
        require_values(functions_are_values=True, default=default)
        if not isinstance(name, str) or not name:
            raise DeclarationError('an Implicit needs a name, as in Implicit[int]("patient").')
        self.name = self.__name__ = self.__qualname__ = name
        """Its name in errors, stores and the command line."""
        self.identity = identity
        """True if the value says whose data this is."""
        self.secret = secret
        """True if the value is never stored or shown."""
        self._default = EMPTY if default is NO_DEFAULT else default
        _alive.add(self)

    def get(self) -> T:
        """Return the value in the current scope.

        Raises:
            UnboundError: The implicit is not bound and has no default.
        """
        scope = current_scope.get()
        entry = scope.entries.get(self)
        value: T
        if entry is None:
            if (value := self._default) is EMPTY:
                scope.note_read(self, EMPTY)  # The caller may catch the error, and go on as if for nobody.
                raise UnboundError(
                    f"`{self.name}` is not bound and has no default. "
                    f"Bind it with scopes=[{self.name}.bind(...)] or `with scope([{self.name}.bind(...)])`."
                )
            value = copy.deepcopy(value) if isinstance(value, list | dict | set) else value
        elif entry.override.signature is None:
            value = entry.override.target
        else:
            value = self._caster.check(load_sync(self))
        scope.note_read(self, value)
        return value

    def __call__(self) -> T:
        """Return `get()`. This makes the implicit a loader of its own value."""
        return self.get()

    def set(self, value: T) -> None:
        """Set the value: in a tool, for the rest of the session; in a `scope` block, until the block ends.

        Raises:
            UsageError: A tool tries to set an identity.
            CastError: The value is not a valid `T`.
        """
        scope = current_scope.get()
        if self.identity and scope.in_tool:
            raise UsageError(
                f"a tool cannot set the identity `{self.name}`. Start another session, with {self.name}.bind(...)."
            )
        binding = self.bind(value)
        if self.secret and scope.secrets is not None:
            scope.secrets.add(binding.target)
        current_scope.set(scope.under([binding], "tool" if scope.in_tool else "caller"))

    def bind(self, value: T) -> Override:
        """Return an item for a list of scopes that gives the implicit this value: `scopes=[patient.bind(7)]`.

        Raises:
            CastError: The value is not a valid `T`.
        """
        checked = self._caster.check(value)
        if self.identity and isinstance(value, bool) and not isinstance(checked, bool):
            raise CastError(f"the identity `{self.name}` was given a bool, which would pass for the id 0 or 1.")
        binding: Override = PlainOverride()
        binding.key, binding.target, binding.signature = self, checked, None
        return binding

    def __repr__(self) -> str:
        flags = "".join(f", {flag}=True" for flag in ("identity", "secret") if getattr(self, flag))
        return f"Implicit({self.name!r}{flags})"


def all_implicits() -> list[Implicit[Any]]:
    """Every one in the process. Stores, Temporal and the command line know an implicit only by its name."""
    return list(_alive)


def implicits_set_by(function: Callable[..., Any]) -> list[Implicit[Any]]:
    """Those that it, or a function that it names, can be seen to `.set`. No tool can set an identity."""
    found: list[Implicit[Any]] = []
    functions = [first] if (first := function_behind(function)) else []
    for each in functions:
        for item in references_of(each):
            if isinstance(item, Implicit) and not item.identity and "set" in each.__code__.co_names:
                found.append(item)
            elif isinstance(item, FunctionType) and item not in functions and len(functions) < _MOST_FUNCTIONS:
                functions.append(item)
    return found
