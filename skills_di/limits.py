"""The limits of an agent or a toolbox."""

from dataclasses import dataclass, fields
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.plain_arguments import require_values


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Pass as `limits=` to a `SkillsAgent` or a `Toolbox`."""

    argument_bytes: int = 1024 * 1024
    """A call with larger arguments is refused."""
    argument_depth: int = 64
    """A call whose arguments nest deeper is refused."""
    calls_per_reply: int = 128
    """A reply's calls after this many are refused."""
    result_chars: int = 100_000
    """A longer result is cut, with a notice."""
    file_bytes: int = 20 * 1024 * 1024
    """A larger file, from a user or a tool, is refused."""
    nesting: int = 8
    """How deep agents and tools may call one another."""
    output_attempts: int = 3
    """How many answers the model may give to fit `output=`."""
    history_messages: int | None = None
    """Send the model only the latest turns that fit in this many messages. All are still stored."""
    history_chars: int | None = None
    """The same, in characters."""
    turn_tokens: int | None = None
    """A turn that has used this many tokens, with those of the agents that it calls, makes no more requests."""
    handoffs_per_turn: int = 8
    """A turn in which the session is handed off more often ends with `LimitExceeded`."""
    approval_seconds: float | None = None
    """An older request for approval or review is denied as expired."""
    held_sessions: int = 10_000
    """How many idle stored sessions keep state that is in memory only. Past it, the least recently used is closed."""
    held_identities: int = 1000
    """How many values each `@lifetime("identity")` loader keeps. Past it, the least recently used closes when idle."""
    threads_per_identity: int = 64
    """How many sync calls one identity or, with none, one session runs at once, those that timed out included."""
    sandboxes_per_identity: int = 16
    """The same, for code tools."""
    queries_per_identity: int = 4
    """The same, for the calls that hold a `query_slot`: those of `Tables`, `Database` and `Memory`."""
    drain_seconds: float = 10.0
    """How long closing waits for running turns, and then closing and exit for a sync write that was cancelled."""
    lease_seconds: float = 30.0
    """How long after a crash a stored session stays closed to other writers."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                require_positive(field.name, value, whole=not field.name.endswith("_seconds"))
        if self.lease_seconds > 86_400:
            raise DeclarationError("`lease_seconds` is at most 86,400. A running turn renews its lease by itself.")


def require_positive(name: str, value: Any, *, whole: bool) -> None:
    if not (isinstance(value, int | float) and value > 0 and (isinstance(value, int) or not whole)):
        require_values(**{name: value})
        raise DeclarationError(f"`{name}` must be a positive {'whole ' if whole else ''}number, not {value!r}.")
