"""`Protocol`: all that differs between front ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from skills_di.agent.hosting import Exchange
from skills_di.integrations.web.submissions import Submission
from skills_di.integrations.web.writers import Address, Chunk, Writer


@dataclass(frozen=True, slots=True, kw_only=True)
class Protocol:
    read: Callable[[dict[str, Any]], Submission]
    writer: Callable[[Exchange, Address], Writer]
    messages: Callable[[Sequence[Exchange], Address], list[Chunk]]
    """The history, but for a reply that is still being made: its stream gives all of that."""
    headers: Sequence[tuple[bytes, bytes]] = ()
    """Of a stream."""
    farewell: bytes = b""
    """What follows a stream's last chunk."""
    sends_snapshots: bool = False
    """True if a client that returns is sent the history in the stream, and learns only there what is pending."""
