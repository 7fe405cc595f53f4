"""The limits of an agent or a toolbox."""

from dataclasses import dataclass, fields
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.plain_arguments import require_values


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Limits on sizes, counts and times. Pass them as `limits=` to a `SkillsAgent` or a `Toolbox`.

    Each must be a positive number. A limit whose default is None is off unless you set it.
    """

    argument_bytes: int = 1024 * 1024
    """A call with larger arguments is refused."""
    argument_depth: int = 64
    """A call whose arguments nest deeper is refused."""
    calls_per_reply: int = 128
    """The most calls that run from one reply. The further calls are dropped, and the model is told so."""
    result_chars: int = 100_000
    """A longer result is truncated, with a notice."""
    file_bytes: int = 20 * 1024 * 1024
    """A larger file, from a user or a tool, is refused."""
    nesting: int = 8
    """How deeply agents and toolboxes may call one another. A deeper call fails."""
    output_attempts: int = 3
    """How many answers the model may give to fit `output=`, before the turn raises `OutputError`."""
    history_messages: int | None = None
    """Send the model only the latest turns that fit in this many messages. All are still stored."""
    history_chars: int | None = None
    """Send the model only the latest turns that fit in this many characters. All are still stored."""
    turn_tokens: int | None = None
    """A turn that has used this many tokens raises `LimitExceeded` in place of making another request.

    The tokens of the agents that the turn calls count too.
    """
    handoffs_per_turn: int = 8
    """A turn with more handoffs raises `LimitExceeded`."""
    approval_seconds: float | None = None
    """A request for approval or review that has waited longer is denied as expired."""
    held_sessions: int = 10_000
    """How many idle stored sessions keep their in-memory state. Past that, the least recently used is closed."""
    held_identities: int = 1000
    """How many values each `@lifetime("identity")` loader keeps. Past that, the least recently used closes when idle.
    """
    threads_per_identity: int = 64
    """How many sync calls one identity may run at once. Its further calls wait.

    A call that timed out counts until its thread ends. With no identity, the limit applies to each session.
    """
    sandboxes_per_identity: int = 16
    """How many code tools one identity may run at once. Its further calls wait."""
    queries_per_identity: int = 4
    """How many calls of one identity may hold a `query_slot` at once, as `Tables`, `Database` and `Memory` do."""
    drain_seconds: float = 10.0
    """How long `agent.close()` waits for running turns before it interrupts them.

    Closing and the interpreter's exit also wait this long for a sync write that was cancelled.
    """
    lease_seconds: float = 30.0
    """How long after its writer crashes a stored session stays locked against other writers. At most 86,400."""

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
