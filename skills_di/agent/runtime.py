"""`AgentRuntime`: what all the sessions of one agent share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.stored import StoredConversation, in_store
from skills_di.injection.running.threads import lock
from skills_di.models import Model, OpenAIChat, OpenAIResponses
from skills_di.prompts.rendering import CompiledTemplate
from skills_di.stores import Store
from skills_di.tools.audit.logs import Log
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.catalog import Catalog
from skills_di.tools.offer import Offer


@dataclass(kw_only=True, eq=False)
class AgentRuntime:
    name: str
    catalog: Catalog
    model: Model
    store: Store
    opened: list[Store]
    """The stores that the agent opened from URLs, and so has to close."""
    prompts: tuple[str | CompiledTemplate, ...]
    variables: Mapping[str, Any]
    max_steps: int
    held: dict[AgentConversation, None] = field(default_factory=dict)
    """Stored sessions that also have state which no store can keep, the least recently used first."""
    _in_use: WeakValueDictionary[tuple[str, str], StoredConversation] = field(default_factory=WeakValueDictionary)
    _recorded: WeakSet[Offer] = field(default_factory=WeakSet)

    @property
    def tool_runtime(self) -> Runtime:
        return self.catalog.runtime

    @property
    def vendor(self) -> str:
        """Whose API the model speaks, for traces."""
        return "openai" if isinstance(self.model, OpenAIChat | OpenAIResponses) else type(self.model).__name__

    def conversation(self, session_id: str, identity: Identity) -> StoredConversation:
        # Keyed by owner too, so that asking for someone else's id touches nothing of theirs before the store refuses.
        key = (session_id, identity.as_text())
        with lock:
            if (conversation := self._in_use.get(key)) is None:
                conversation = self._in_use[key] = StoredConversation(self.tool_runtime, self.store, *key)
        return conversation

    def hold(self, conversation: AgentConversation) -> None:
        """Keep a stored session in memory if it needs that, until it is closed or too many newer ones do."""
        if not isinstance(conversation, StoredConversation):
            return
        with lock:
            self.held.pop(conversation, None)
            if conversation.outlives_rows:
                self.held[conversation] = None
            if len(self.held) > self.tool_runtime.limits.held_sessions:
                del self.held[next(iter(self.held))]

    async def record_versions(self, offer: Offer) -> None:
        if offer not in self._recorded:
            await in_store(self.store, lambda: self.store.record_versions(offer.versions))
            self._recorded.add(offer)

    def logs(self) -> Iterator[Log]:
        """Its own log, and those of the agents that it calls, which record their calls under its sessions' ids."""
        agents = [self]
        for agent in agents:
            if agent.tool_runtime.log is not None:
                yield agent.tool_runtime.log
            tools = list(agent.catalog.declared().tools.values())
            for tool in tools:
                tools += tool.calls
                if tool.agent is not None and tool.agent not in agents:
                    agents.append(tool.agent)

    def move_to(self, store: Store) -> None:
        """Before its first turn: keep sessions in a store that it then has to close, and logs if they go with those."""
        if self.tool_runtime.log is self.store:
            self.tool_runtime.log = store
        self.store = store
        self.opened.append(store)

    async def close(self) -> None:
        self.held.clear()
        for store in self.opened:
            await in_store(store, store.close)
