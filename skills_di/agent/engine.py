"""What all the sessions of one agent share."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from skills_di.agent.state.conversation import Ledger, StoredLedger
from skills_di.agent.state.queue import TurnQueue
from skills_di.models import Model, OpenAIChat, OpenAIResponses
from skills_di.prompts.template import Template
from skills_di.stores import Store
from skills_di.tools.calling.identity import Identity, owner_text
from skills_di.tools.calling.runtime import Conversation, Runtime
from skills_di.tools.catalog import Offer


class Live:
    """A session's state in this process, which every `Session` object with its id and owner shares."""

    __slots__ = ("__weakref__", "conversation", "ledger", "queue")

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.conversation = ledger.conversation
        self.queue = TurnQueue()

    def __del__(self) -> None:
        self.conversation.abandon()


@dataclass(kw_only=True, eq=False)
class Engine:
    name: str
    runtime: Runtime
    model: Model
    store: Store
    prompts: tuple[str | Template, ...]
    variables: Mapping[str, Any]
    max_steps: int
    recorded: WeakSet[Offer] = field(default_factory=WeakSet)
    """The offers whose versions are in the store."""
    held: dict[Live, None] = field(default_factory=dict)
    """Stored sessions that also have state which no store can keep, the least recently used first."""
    _live: WeakValueDictionary[tuple[str, str], Live] = field(default_factory=WeakValueDictionary)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def vendor(self) -> str:
        """Whose API the model speaks, for traces."""
        return "openai" if isinstance(self.model, OpenAIChat | OpenAIResponses) else type(self.model).__name__

    def hold(self, live: Live) -> None:
        """Keep a stored session in memory if it needs that, until it is closed or too many newer ones do."""
        with self._lock:
            self.held.pop(live, None)
            if live.conversation.outlives_rows:
                self.held[live] = None
            if len(self.held) > self.runtime.limits.held_sessions:
                del self.held[next(iter(self.held))]

    def stored(self, session_id: str, identity: Identity) -> Live:
        # Keyed by owner too, so that asking for someone else's id touches nothing of theirs before the store refuses.
        key = (session_id, owner_text(identity))
        with self._lock:
            if (live := self._live.get(key)) is None:
                live = self._live[key] = Live(StoredLedger(Conversation(self.runtime, session_id), self.store, *key))
        return live
