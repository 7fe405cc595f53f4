"""What `session.stream()` yields."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from skills_di.files import FileReference
from skills_di.messages import ToolCall, Usage

__all__ = [
    "ApprovalRequested",
    "Event",
    "HandedOff",
    "TextDelta",
    "ToolCalled",
    "ToolProgress",
    "ToolReturned",
    "TurnEnded",
]


@dataclass(frozen=True, slots=True)
class TextDelta:
    """A piece of the model's text."""

    text: str
    """The text since the previous piece."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCalled:
    """The model asked for a tool. Its arguments are not yet validated."""

    id: str
    """The id that skills-di gave the call."""
    tool: str
    """The tool's name."""
    arguments: dict[str, Any]
    """The model's arguments."""
    parent: str | None = None
    """For a call by an agent behind `as_tool(pause=True)`, the id of the call to that agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolReturned:
    """A call has its result."""

    id: str
    """The call's id, as in `ToolCalled`."""
    tool: str
    """The tool's name."""
    content: str
    """The result or the error, as the model will read it."""
    is_error: bool
    """True if the call failed or was refused."""
    files: tuple[FileReference, ...] = ()
    """The `id`, `media_type`, `name` and `size` of each file that the tool returned. `session.file` gives the data."""
    parent: str | None = None
    """As in `ToolCalled`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolProgress:
    """A running call reported its progress, through the loader `progress`. The model never reads it."""

    id: str
    """The call's id, as in `ToolCalled`."""
    tool: str
    """The tool's name."""
    text: str
    """What the tool reported, with secrets hidden."""


@dataclass(frozen=True, slots=True)
class HandedOff:
    """Another agent has the session from here on."""

    agent: str
    """That agent's name."""


@dataclass(frozen=True, slots=True)
class ApprovalRequested:
    """A call waits for a decision, or for its result if `call.needs_result`."""

    call: ToolCall
    """The waiting call."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnEnded:
    """The last event: the turn has answered or paused."""

    output: Any
    """What `answer` would return, or None if the turn is paused."""
    pending: tuple[ToolCall, ...]
    """The calls that a paused turn waits for. It is empty if the turn has answered."""
    usage: Usage
    """The usage of the whole session so far."""


Event: TypeAlias = TextDelta | ToolCalled | ToolProgress | ToolReturned | HandedOff | ApprovalRequested | TurnEnded
"""Any event of a stream."""
