"""`AgentRuntime`: what all the sessions of one agent share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from skills_di.agent.choice import ModelChoice
from skills_di.agent.prompts import Prompt
from skills_di.agent.reviewers import Inbox
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.leases import Leases
from skills_di.agent.state.running import CLEAN_UP_SECONDS, RunningTurn, drain
from skills_di.agent.state.stored import StoredConversation
from skills_di.errors import UnboundError
from skills_di.injection.keepers.session import SessionKeeper
from skills_di.injection.plans.uses import Requirements, Use
from skills_di.injection.running.threads import lock
from skills_di.injection.settings import Setting
from skills_di.injection.state import Override, Scope
from skills_di.prompts.rendering import CompiledTemplate
from skills_di.stores import Store
from skills_di.stores.adapting import backend_of
from skills_di.stores.backend import Backend
from skills_di.tools.calling.frame import open_frames
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.catalog import Catalog
from skills_di.tools.offer import Offer


@dataclass(kw_only=True, eq=False, repr=False)
class AgentRuntime:
    name: str
    catalog: Catalog
    model: ModelChoice
    store: Store
    opened: list[Store]
    """The stores that the agent opened from URLs, and so has to close."""
    prompts: tuple[Prompt, ...]
    variables: Mapping[str, Any]
    max_steps: int
    on_usage: Use | None = None
    summarize: ModelChoice | bool = False
    """True stands for the agent's own model."""
    inbox: Inbox | None = None
    running: set[RunningTurn] = field(default_factory=set)
    held: dict[AgentConversation, None] = field(default_factory=dict)
    """Stored sessions that also have state which no store can keep, the least recently used first."""
    _in_use: WeakValueDictionary[tuple[str, str], StoredConversation] = field(default_factory=WeakValueDictionary)
    _recorded: WeakSet[Offer] = field(default_factory=WeakSet)

    @property
    def tool_runtime(self) -> Runtime:
        return self.catalog.runtime

    @cached_property
    def leases(self) -> Leases:
        return Leases(backend_of(self.store), self.tool_runtime.limits.lease_seconds)

    @property
    def backend(self) -> Backend:
        return self.leases.backend

    @property
    def summarizer(self) -> ModelChoice | None:
        return self.model if self.summarize is True else self.summarize or None

    @property
    def templates(self) -> list[CompiledTemplate]:
        return [prompt for prompt in self.prompts if isinstance(prompt, CompiledTemplate)]

    @property
    def prompt_loaders(self) -> list[Setting]:
        return [prompt for prompt in self.prompts if isinstance(prompt, Setting)]

    def declare_implicits(self, model: ModelChoice) -> None:
        """Make known those that the model's and the prompts' loaders need. Raises if one of their graphs is unsound."""
        prompts = (implicit for setting in self.prompt_loaders for implicit in setting.use.implicits())
        self.tool_runtime.declare((*model.implicits(), *prompts))
        self.tool_runtime.declare(self.on_usage.implicits() if self.on_usage else ())
        self.tool_runtime.declare(self.summarize.implicits() if isinstance(self.summarize, ModelChoice) else ())

    def check(self, offer: Offer, scope: Scope, read_only: bool, callers: tuple["AgentRuntime", ...] = ()) -> None:
        """Raise if a loader of the model, a prompt or a tool needs what cannot be supplied. No loader runs.

        The agents behind `as_tool` are checked too, each under the scope that it would get.
        """
        self.model.check(scope)
        if self.prompts or self.on_usage:
            self._own_requirements.check(scope)
        if isinstance(self.summarize, ModelChoice):
            self.summarize.check(scope)
        offer.check(scope)
        for callee in offer.agents:
            if callee is self or callee in callers:
                continue
            try:
                callee.check_as_tool(scope, read_only, (*callers, self))
            except UnboundError:
                # What an earlier call will set, as a login does, need not be bound yet.
                if not (later := [Override(each, None) for each in offer.settable if each not in scope.entries]):
                    raise
                callee.check_as_tool(scope.under(later, "tool"), read_only, (*callers, self))

    def check_as_tool(self, caller: Scope, read_only: bool, callers: tuple["AgentRuntime", ...]) -> None:
        keeper, read_only = self.tool_runtime.keeper, read_only or self.tool_runtime.read_only
        self.tool_runtime.check_required(caller)
        assert caller.secrets is not None
        scope = keeper.over(caller).kept_by(keeper, SessionKeeper(keeper), caller.secrets)
        scope.note_bound_secrets()  # The caller's user may paste one that only this agent binds.
        self.check(self.catalog.declared(read_only=read_only), scope, read_only, callers)

    @cached_property
    def fixed_prompts(self) -> list[str] | None:
        """Its prompts, if they are all plain text."""
        texts = [prompt for prompt in self.prompts if isinstance(prompt, str)]
        return texts if len(texts) == len(self.prompts) else None

    @cached_property
    def _own_requirements(self) -> Requirements:
        return Requirements([*(setting.use for setting in self.prompt_loaders), *filter(None, [self.on_usage])])

    def conversation(self, session_id: str, identity: Identity) -> StoredConversation:
        # Keyed by owner too, so that asking for someone else's id touches nothing of theirs before the store refuses.
        key = (session_id, identity.as_text())
        with lock:
            if (conversation := self._in_use.get(key)) is None:
                conversation = self._in_use[key] = StoredConversation(self.tool_runtime, self.leases, *key)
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
            await self.backend.record_versions(offer.versions)
            self._recorded.add(offer)

    def move_to(self, store: Store) -> None:
        """Before its first turn: keep sessions in a store that it then has to close, and logs if they go with those."""
        if self.tool_runtime.log is self.store:
            self.tool_runtime.log = store
        self.store = store
        vars(self).pop("leases", None)
        self.opened.append(store)

    async def drain(self) -> None:
        """End the running turns, except one that this is called from, and free their leases."""
        own = [
            frame.conversation.latest for frame in open_frames() if isinstance(frame.conversation, AgentConversation)
        ]
        await drain(self.running, self.tool_runtime.limits.drain_seconds, own)
        await self.leases.close(CLEAN_UP_SECONDS)

    async def close(self) -> None:
        self.held.clear()
        for store in self.opened:
            await backend_of(store).close()
