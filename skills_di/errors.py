"""Every error that skills-di raises. All derive from `SkillsError`."""

from collections.abc import Sequence

from skills_di.tool_calls import ToolCall

__all__ = [
    "ApprovalRequired",
    "CastError",
    "DeclarationError",
    "LimitExceeded",
    "MissingExtra",
    "ModelError",
    "OutputError",
    "ScopeMismatch",
    "SessionConflict",
    "SkillsError",
    "StoreError",
    "TemplateError",
    "ToolError",
    "TurnInterrupted",
    "UnboundError",
    "UsageError",
]


class SkillsError(Exception):
    """The base class of every skills-di exception."""


class DeclarationError(SkillsError):
    """A tool, loader, skill or scope is declared in a way that cannot work or would not be safe."""


class UsageError(SkillsError):
    """A method was called in the wrong place, at the wrong time or with a wrong argument."""


class UnboundError(SkillsError, LookupError):
    """An `Implicit` is needed, and has neither a value nor a default."""


class CastError(SkillsError, ValueError):
    """A bound or loaded value does not fit its declared type. The message never holds the value."""


class ScopeMismatch(SkillsError):
    """Two scopes give an identity different values, or a session was used by an identity that does not own it."""


class ToolError(SkillsError):
    """Raise this in a tool or loader to fail the call with text that the model may read."""


class TemplateError(SkillsError):
    """A prompt template could not be rendered."""


class ModelError(SkillsError):
    """The model gave no usable reply. `status` is the HTTP status, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class OutputError(ModelError):
    """The model's answer did not fit `output=`, even after it was told what was wrong."""


class LimitExceeded(SkillsError):
    """A turn passed a limit, or a file or request is too large. The history is valid, and the session can go on."""


class ApprovalRequired(SkillsError):
    """The turn is paused until each waiting call is approved, denied or given its result.

    `pending` is a tuple of those `ToolCall`s. Decide on each, and then call `session.resume()`.
    """

    def __init__(self, pending: Sequence[ToolCall]) -> None:
        super().__init__(pending)
        self.pending = tuple(pending)

    def __str__(self) -> str:
        calls = ", ".join(f"`{call.tool}` ({call.id})" for call in self.pending)
        return (
            f"the turn waits for a decision on {calls}. Call session.approve(id), session.deny(id, reason) or, "
            "for a tool with no handler, session.supply(id, result); then session.resume()."
        )


class TurnInterrupted(SkillsError):
    """A turn was cancelled, its agent closed before it ended, or its process died. The session can go on."""


class SessionConflict(SkillsError):
    """Another turn holds the session. Nothing was written."""


class StoreError(SkillsError):
    """The store cannot be opened, read or written."""


class MissingExtra(SkillsError, ImportError):
    """A feature needs an optional dependency. The message gives the install command."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.msg = f'{feature} needs the `{extra}` extra. In a clone of skills-di, run: pip install ".[{extra}]"'
