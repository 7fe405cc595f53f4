"""The running call: its id, and the loaders through which a tool learns about it."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skills_di.errors import UnboundError
from skills_di.injection.callables.signatures import LIFETIME
from skills_di.injection.keeper import Keeper
from skills_di.injection.plans.exposure import HAS_IDENTITY
from skills_di.json_values import spelling, to_json_value
from skills_di.tools.calling.frame import Active, active
from skills_di.tools.calling.identity import Identity, settle_sync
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
        return self._identity.as_json()


def running_call() -> Active | None:
    """The call whose body this code runs in, if that call has not ended."""
    now = active.get()
    return now if now is not None and now.is_body and not now.has_ended else None


def random_call_id() -> str:
    return os.urandom(12).hex()


def new_call_id(tool: str, arguments: Any) -> str:
    """Random, except inside another call. If that one runs again, the calls that it makes again get the same ids."""
    if (outer := running_call()) is None:
        return random_call_id()
    try:
        what = spelling([outer.call_id, tool, to_json_value(arguments)])
    except (ValueError, RecursionError):  # The call will be refused.
        return random_call_id()
    what = hashlib.sha256(what.encode()).hexdigest()
    repeats = outer.calls_made[what] = outer.calls_made.get(what, 0) + 1
    return hashlib.sha256(f"{what} {repeats}".encode()).hexdigest()[:24]


def current_call() -> Call:
    """A loader: `call: Call = IgnoreDepends(current_call)`.

    A function that Python code calls directly gets the call of the tool that it runs in or, outside any, a new one
    with an empty `tool`.
    """
    if (now := active.get()) is None or now.blueprint is None:
        identity = settle_sync(Keeper(), ())
        return Call(id=random_call_id(), tool="", session_id=None, read_only=False, _identity=identity)
    frame, tool = now.frame, now.blueprint.name
    return Call(
        id=now.call_id, tool=tool, session_id=frame.session_id, read_only=now.read_only, _identity=frame.identity
    )


def data_tables() -> DataTables:
    """A loader: `tables: DataTables = IgnoreDepends(data_tables)`."""
    if (now := active.get()) is None or now.blueprint is None:
        raise UnboundError("`data_tables` exists only in a call through a session or a Toolbox. Pass that parameter.")
    return DataTables(now.frame.conversation.tables, now.effects)


# So that a long-lived loader cannot keep one call's identity or tables.
setattr(current_call, LIFETIME, "call")
setattr(data_tables, LIFETIME, "call")
setattr(current_call, HAS_IDENTITY, True)
