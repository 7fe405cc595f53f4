"""The loaders through which a tool learns about its own call."""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skills_di.errors import UnboundError
from skills_di.injection.callables.signatures import LIFETIME
from skills_di.injection.lifetimes import Owner
from skills_di.tools.calling.identity import Claims, Identity, identity_json
from skills_di.tools.calling.tables import DataTables


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """The call that is running. It holds none of the model's arguments."""

    id: str
    """Ours, not the model's."""
    tool: str
    session_id: str | None
    read_only: bool
    """True for a view action, and for anything that runs in read-only mode."""
    _identity: Identity = field(repr=False)

    @property
    def idempotency_key(self) -> str:
        """The same each time this call runs, whether retried or resumed in another process, and for no other call."""
        return self.id

    @property
    def identity(self) -> Mapping[str, Any]:
        """The name and JSON value of each identity implicit in effect: a key by which to partition tenants' data."""
        return identity_json(self._identity)


class Active(NamedTuple):
    """What the code that runs for a turn can reach. `frame` is a `Frame`, which is built on this module."""

    frame: Any
    call: Call | None = None
    tables: DataTables | None = None
    blueprint: Any = None
    """Of the tool whose body this is; None in a hook such as a policy."""


active: ContextVar[Active | None] = ContextVar("skills_di.active", default=None)


def new_call_id() -> str:
    return os.urandom(12).hex()


def current_call() -> Call:
    """A loader: `call: Call = IgnoreDepends(current_call)`.

    A function that Python code calls directly gets the call of the tool that it runs in or, outside any, a new one
    with an empty `tool`.
    """
    if (now := active.get()) is not None and now.call is not None:
        return now.call
    identity = Claims(Owner("agent"), ()).settle_sync()
    return Call(id=new_call_id(), tool="", session_id=None, read_only=False, _identity=identity)


def data_tables() -> DataTables:
    """A loader: `tables: DataTables = IgnoreDepends(data_tables)`."""
    if (now := active.get()) is None or now.tables is None:
        raise UnboundError("`data_tables` exists only in a call through a session or a Toolbox. Pass that parameter.")
    return now.tables


# So that a long-lived loader cannot keep one call's identity or tables.
setattr(current_call, LIFETIME, "call")
setattr(data_tables, LIFETIME, "call")
