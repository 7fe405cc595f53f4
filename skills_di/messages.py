"""The plain values that pass between a session, its model and its tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

__all__ = ["Message", "ModelCall", "ModelReply", "ModelRequest", "ToolCall", "ToolDefinition", "Usage"]

Message: TypeAlias = dict[str, Any]
"""A message in the Chat Completions format."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Model requests and the tokens that they took. Usages add up with `+`."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(frozen=True, eq=False)
class ToolDefinition:
    """All that a model sees of a tool. It hashes by identity and never changes, so its encoding can be cached."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """A validated call that has not run: what a policy, an approver and `ApprovalRequired.pending` see."""

    id: str
    """Ours, not the model's."""
    tool: str
    arguments: dict[str, Any]
    """Every visible argument as JSON values, those filled by `Depends` included."""
    version: str
    writes: bool
    """False only for a view action."""
    reason: str = ""
    """Why a policy asked for approval."""
    needs_result: bool = False
    """True if the tool has no handler, and the application is to supply the result."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """One request to a model, which must not change any part of it."""

    messages: Sequence[Message]
    """The history, with no system prompt. An assistant message may have a `native` key: see `ModelReply.native`."""
    system: str = ""
    tools: Sequence[ToolDefinition] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    """The session's `model` (a name), `temperature` and `max_tokens`, where set. They win over the model's own."""
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema, with an object at its root, that the final answer should fit."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A tool call as the model sent it. The session repairs ids and reads arguments, so neither need be valid."""

    id: str
    name: str
    arguments: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReply:
    """A model's reply: text, calls or both."""

    text: str = ""
    calls: Sequence[ModelCall] = ()
    usage: Usage = Usage(requests=1)
    truncated: bool = False
    """True if the token limit cut the reply off."""
    native: Mapping[str, Any] | None = None
    """JSON that the model wants back with this message in later requests, such as reasoning items."""
