"""The running call: its id, and the loaders through which a tool learns about it."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skills_di.errors import ToolError, UnboundError
from skills_di.events import ToolProgress
from skills_di.files import File
from skills_di.injection.callables.signatures import LIFETIME
from skills_di.injection.implicit import Implicit
from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.plans.exposure import HAS_IDENTITY
from skills_di.injection.state import Scope
from skills_di.json_values import spelling, to_json_value
from skills_di.tools.calling.frame import Active, Frame, active
from skills_di.tools.calling.identity import Identity, agreed_identity_sync
from skills_di.tools.calling.tables import DataTables
from skills_di.tools.results import render
from skills_di.tools.schemas.arguments import read_arguments

_PROGRESS_CHARS = 2000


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


def new_call_id(frame: Frame, tool: str, arguments: Any) -> str:
    """Random, except inside another call. If that one runs again, the calls that it makes again get the same ids."""
    if (outer := running_call()) is None:
        return random_call_id()
    try:
        sent = to_json_value(read_arguments(arguments, frame.limits))
    except (ToolError, ValueError):  # The call will be refused.
        return random_call_id()
    # The same arguments may be another write under other bindings, such as a payment from another account.
    bound = _plain_bindings(frame.scope) if frame is not outer.frame else {}
    what = hashlib.sha256(spelling([outer.call_id, tool, sent, bound]).encode()).hexdigest()
    repeats = outer.calls_made[what] = outer.calls_made.get(what, outer.earlier_calls) + 1
    return hashlib.sha256(f"{what} {repeats}".encode()).hexdigest()[:24]


def _plain_bindings(scope: Scope) -> dict[str, Any]:
    """The identities, and the values that the outer tool bound. What its own caller bound may differ on a retry."""
    found = {}
    for key, entry in scope.entries.items():
        if isinstance(key, Implicit) and entry.override.signature is None:
            is_own = entry.keeper in (scope.agent, scope.session) or entry.origin == "tool"
            if key.identity or (is_own and not key.secret):
                with suppress(ValueError):
                    found[key.name] = to_json_value(entry.override.target)
    return found


def current_call() -> Call:
    """A loader: `call: Call = IgnoreDepends(current_call)`.

    A function that Python code calls directly gets the call of the tool that it runs in or, outside any, a new one
    with an empty `tool`.
    """
    if (now := active.get()) is None or now.blueprint is None:
        identity = agreed_identity_sync(AgentKeeper(), ())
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


def session_files() -> Sequence[File]:
    """A loader of the files that the user has sent and tools have returned in this session, oldest first.

    An agent that is another's tool gets its caller's too. Outside a session there are none.
    """
    if (now := active.get()) is None:
        return ()
    frames = (*now.frame.callers, now.frame)
    return tuple(
        file for frame in frames if frame.session_id == now.frame.session_id for file in frame.conversation.files()
    )


def progress() -> Callable[[str], None]:
    """A loader: `report = IgnoreDepends(progress)`. `report("3 of 10")` reaches a stream, and never the model.

    It does not wait, and may be called from any thread. Where nobody listens, or once the call has ended, it does
    nothing.
    """
    now = active.get()

    def report(text: str) -> None:
        if now is not None and now.blueprint is not None and now.frame.on_progress is not None and not now.has_ended:
            said = render(text, now.frame.secrets, _PROGRESS_CHARS)
            now.frame.on_progress(ToolProgress(id=now.call_id, tool=now.blueprint.name, text=said))

    return report


# So that a long-lived loader cannot keep one call's identity or tables.
setattr(current_call, LIFETIME, "call")
setattr(data_tables, LIFETIME, "call")
setattr(session_files, LIFETIME, "call")
setattr(progress, LIFETIME, "call")
setattr(current_call, HAS_IDENTITY, True)
