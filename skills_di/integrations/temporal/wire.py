"""What passes through Temporal, and so stays in its history. This is format version 1.

A conversation does not: it is in the agent's store. Everything here goes as plain JSON, whatever the data converter.
"""

import enum
import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from skills_di.agent.hosting import Progress, Status
from skills_di.errors import UsageError
from skills_di.messages import ToolCall

T = TypeVar("T")
VERSION = 1
WORKFLOW = "skills_di.request"
TASK_QUEUE = "skills-di"
PAYLOAD_BYTES = 1_500_000
"""Temporal refuses 2 MB. The rest is left for a codec, which may add a third."""
METHOD_MEMO = "skills_di_method"
"""The key under which a workflow's memo names the method of its request."""
TURN_METHODS = ("answer", "answer_with_files", "resume")
SCOPE_BYTES = 16_000
"""Every step carries the scope, and one workflow task schedules many steps."""


class Activity(enum.StrEnum):
    OPEN = "skills_di.open"
    PROGRESS = "skills_di.progress"
    CHAT = "skills_di.chat"
    CALL = "skills_di.call"
    FINISH = "skills_di.finish"
    ABORT = "skills_di.abort"


@dataclass(frozen=True, kw_only=True)
class Binding:
    name: str
    value: Any
    identity: bool
    ambient: bool
    """It is from the caller's `scope`, which is weaker than the agent's, and not from the session's."""


@dataclass(frozen=True, kw_only=True)
class Address:
    """Which session, under what scope."""

    agent: str
    session: str
    bindings: list[Binding]
    variables: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class OutputFormat:
    schema: dict[str, Any]
    instructions: str
    schema_text: str | None = None
    """The same as JSON text. Temporal sorts the keys of `schema`, and a model writes fields in the schema's order."""
    is_wrapped: bool = False
    """True if `schema` holds the wanted type under `value`, so that the bare value is an answer too."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why a turn did not end well."""

    error: str
    """The name of the error's class."""
    message: str
    status: int | None = None


@dataclass(frozen=True, kw_only=True)
class Bookmark:
    """How far a follower has read a turn."""

    epoch: str | None
    start: int
    """The position of the turn's question."""
    seen: int
    """How many of its events have been sent."""
    is_typed: bool


@dataclass(frozen=True, kw_only=True)
class Hold:
    """A turn's claim on its session."""

    token: str
    """Of the store's lease."""
    max_steps: int
    lease_seconds: float
    trace: dict[str, str] | None = None
    """If the agent is traced: the turn's span, for its steps to join."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The workflow's input: one call of a session's method."""

    id: str
    address: Address
    method: Literal["answer", "answer_with_files", "resume", "approve", "deny", "supply", "pending", "follow", "cancel"]
    call_id: str = ""
    content: Any = None
    """The question, the reason or the supplied result. For `follow`, whether the session has a workflow running."""
    place: Bookmark | None = None
    output: OutputFormat | None = None
    hold: Hold | None = None
    """Set when the workflow continues as new, in the middle of a turn."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """The input of each activity after the first."""

    request_id: str
    address: Address
    hold: Hold
    call_id: str = ""
    run: bool = True
    replies: int = 0
    """For chat: how many replies the turn has before this one."""
    output: OutputFormat | None = None
    failure: Failure | None = None
    """For abort."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of an activity, and that of the workflow."""

    hold: Hold | None = None
    progress: Progress | None = None
    status: Status | None = None
    text: str = ""
    pending: tuple[ToolCall, ...] = ()
    events: list[dict[str, Any]] | None = None
    place: Bookmark | None = None
    failure: Failure | None = None
    """That of the turn which is being followed."""
    has_stopped: bool | None = None


Payload = dict[str, Any]
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Request, Step, Report)}


def pack(value: Address | Request | Step | Report) -> Payload:
    return {"version": VERSION} | {name: part for name, part in asdict(value).items() if part is not None}


def unpack(kind: type[T], payload: Payload) -> T:
    if (version := payload.get("version")) != VERSION:
        raise UsageError(
            f"a message from Temporal has format version {version!r}, and this release of skills-di reads {VERSION}. "
            "Run the same release on clients and workers."
        )
    try:
        value: T = _ADAPTERS[kind].validate_python(payload)
    except ValidationError:
        raise UsageError(f"a message from Temporal is not a valid {kind.__name__}. Use TemporalAgent.") from None
    return value


def size(payload: Payload) -> int:
    """In bytes, as Temporal's default converter encodes it."""
    return len(json.dumps(payload, separators=(",", ":")))
