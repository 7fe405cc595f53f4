"""`ToolCall`. It is apart from `messages`, so that an error can carry one."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """A validated call that has not run: what a policy, an approver and `ApprovalRequired.pending` see."""

    id: str
    """The id that skills-di gave the call, which `approve`, `deny` and `supply` take. It is not the model's id."""
    tool: str
    """The tool's name."""
    arguments: dict[str, Any]
    """Every visible argument as JSON values, those filled by `Depends` included."""
    version: str
    """The tool's version, as in `Tool.version`."""
    writes: bool
    """False only for a view action."""
    reason: str = ""
    """Why a policy asked for approval."""
    needs_result: bool = False
    """True if the tool has no handler, and the application is to supply the result."""
