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


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCalled:
    """The model asked for a tool. Its arguments are not yet validated."""

    id: str
    tool: str
    arguments: dict[str, Any]
    parent: str | None = None
    """For a call by an agent behind `as_tool(pause=True)`, the id of the call to that agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolReturned:
    """A call has its result: `content` is what the model will read."""

    id: str
    tool: str
    content: str
    is_error: bool
    files: tuple[FileReference, ...] = ()
    """The `id`, `media_type`, `name` and `size` of each file that it returned. `session.file(id)` gives the data."""
    parent: str | None = None
    """As in `ToolCalled`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolProgress:
    """A running call reported how far it is, through the loader `progress`. The model never reads it."""

    id: str
    tool: str
    text: str


@dataclass(frozen=True, slots=True)
class HandedOff:
    """Another agent has the session from here on."""

    agent: str
    """Its name."""


@dataclass(frozen=True, slots=True)
class ApprovalRequested:
    """A call waits for a decision, or for its result if `call.needs_result`."""

    call: ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnEnded:
    """The last event. Either `output` is what `answer` would return, or `pending` is what the turn waits for."""

    output: Any
    pending: tuple[ToolCall, ...]
    usage: Usage
    """Of the whole session so far."""


Event: TypeAlias = TextDelta | ToolCalled | ToolProgress | ToolReturned | HandedOff | ApprovalRequested | TurnEnded
