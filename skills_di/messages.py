"""The plain values that pass between a session, its model and its tools."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from skills_di.files import File
from skills_di.tool_calls import ToolCall

__all__ = ["Message", "ModelCall", "ModelReply", "ModelRequest", "ToolCall", "ToolDefinition", "Usage"]

Message: TypeAlias = dict[str, Any]
"""A message in the Chat Completions format."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Model requests and the tokens that they took. Usages add up with `+`."""

    requests: int = 0
    """The number of model requests."""
    input_tokens: int = 0
    """The tokens that were sent to the model, cached or not."""
    output_tokens: int = 0
    """The tokens that the model produced."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from a prompt cache."""
    reasoning_tokens: int = 0
    """The part of `output_tokens` that was spent on thinking."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that was written to a prompt cache, which some vendors bill at a higher rate."""

    @property
    def total_tokens(self) -> int:
        """The sum of `input_tokens` and `output_tokens`."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        """Add the two usages, field by field."""
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True, eq=False)
class ToolDefinition:
    """All that a model sees of a tool. It hashes by identity and never changes, so its encoding can be cached."""

    name: str
    """The name that the model calls."""
    description: str
    """What the model reads about the tool."""
    parameters: Mapping[str, Any]
    """The JSON Schema of the visible arguments."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """One request to a model. A `Model` must not change any part of it."""

    messages: Sequence[Message]
    """The history, with no system prompt. An assistant message may have a `native` key: see `ModelReply.native`.

    A user's message or a tool's result may have `files`, a list with each file's `id`, `media_type`, `name` and `size`.
    The message's `content` is still text, and mentions every file.
    """
    system: str = ""
    """The system prompt."""
    tools: Sequence[ToolDefinition] = ()
    """The tools that the model may call."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """The session's `model` (a name), `temperature` and `max_tokens`, where set. They win over the model's own."""
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema, with an object at its root, that the final answer should fit."""
    files: Mapping[str, File] = field(default_factory=dict)
    """By id, the images and PDFs among the messages' `files`, which the model should be shown."""
    failed_calls: Collection[str] = ()
    """The `tool_call_id` of each result in `messages` that is an error, for APIs that mark failed results."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A tool call as the model sent it. The session repairs ids and reads arguments, so neither need be valid."""

    id: str
    """The model's id for the call."""
    name: str
    """The tool's name."""
    arguments: Any
    """JSON text or a dict."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReply:
    """A model's reply: text, calls or both."""

    text: str = ""
    """What the model said."""
    calls: Sequence[ModelCall] = ()
    """The tools that the model called, in order."""
    usage: Usage = Usage(requests=1)
    """The requests and tokens that this reply took."""
    truncated: bool = False
    """True if the token limit cut the reply off."""
    native: Mapping[str, Any] | None = None
    """JSON that the model wants back with this message in later requests, such as reasoning items."""
    id: str | None = field(default=None, compare=False)
    """The server's id for this reply."""
    model: str | None = field(default=None, compare=False)
    """The server's name for the model that answered, which may be more exact than the one that was asked for."""
    finish_reason: str | None = field(default=None, compare=False)
    """Why the reply ended, in the server's own word."""
