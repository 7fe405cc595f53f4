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
    """A description of the running call, which the loader `current_call` gives. It has none of the arguments."""

    id: str
    """The id that skills-di gave the call. It is not the model's id."""
    tool: str
    """The tool's name."""
    session_id: str | None
    """The id of the stored session that the call runs in, or None."""
    read_only: bool
    """True for a view action, and for anything that runs in read-only mode."""
    _identity: Identity = field(repr=False)

    @property
    def idempotency_key(self) -> str:
        """A key that is unique to this call, and stays the same if the call is retried or resumed in any process."""
        return self.id

    @property
    def identity(self) -> Mapping[str, Any]:
        """The name and JSON value of each identity implicit in effect. Use it to partition data by tenant."""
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
    """Load a description of the running call: `call: Call = IgnoreDepends(current_call)`.

    If Python code calls a function directly from inside a tool, the function gets that tool's call. Outside any tool,
    it gets a new `Call` whose `tool` is empty.
    """
    if (now := active.get()) is None or now.blueprint is None:
        identity = agreed_identity_sync(AgentKeeper(), ())
        return Call(id=random_call_id(), tool="", session_id=None, read_only=False, _identity=identity)
    frame, tool = now.frame, now.blueprint.name
    return Call(
        id=now.call_id, tool=tool, session_id=frame.session_id, read_only=now.read_only, _identity=frame.identity
    )


def data_tables() -> DataTables:
    """Load the session's data tables: `tables: DataTables = IgnoreDepends(data_tables)`.

    Raises:
        UnboundError: The tool was not called through a session or a `Toolbox`.
    """
    if (now := active.get()) is None or now.blueprint is None:
        raise UnboundError("`data_tables` exists only in a call through a session or a Toolbox. Pass that parameter.")
    return DataTables(now.frame.conversation.tables, now.effects)


def session_files() -> Sequence[File]:
    """Load the files that the user has sent and that tools have returned in this session, oldest first.

    An agent that runs as another agent's tool also gets its caller's files. Outside a session there are no files.
    """
    if (now := active.get()) is None:
        return ()
    frames = (*now.frame.callers, now.frame)
    return tuple(
        file for frame in frames if frame.session_id == now.frame.session_id for file in frame.conversation.files()
    )


def progress() -> Callable[[str], None]:
    """Load a function that reports progress: `report = IgnoreDepends(progress)`, then `report("3 of 10")`.

    The text goes to the session's stream, and never to the model. `report` does not block, and any thread may call it.
    If nobody is listening, or the call has ended, it does nothing.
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
