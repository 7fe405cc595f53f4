"""Finding every log that may have entries of a session, so that they can be deleted with it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state.conversation import AgentConversation
from skills_di.errors import StoreError
from skills_di.injection.running.supervision import in_context
from skills_di.injection.state import Override
from skills_di.tools.audit.logs import Log, active_log, report
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.frame import Active, Frame
from skills_di.tools.calling.identity import Identity
from skills_di.tools.offer import Offer

_Visit = tuple[AgentRuntime, Frame, tuple[AgentRuntime, ...]]
"""An agent, its frame, and the agents that led to it."""


@asynccontextmanager
async def logs_of(
    agent: AgentRuntime, conversation: AgentConversation, identity: Identity, overrides: tuple[Override, ...]
) -> AsyncIterator[list[Log | None]]:
    """The agent's log, and those of the agents that it calls, which record their calls under its sessions' ids.

    Loaders of tools run as they would for a turn, and what they give stays open until the block ends.
    """
    async with AsyncExitStack() as stack:
        agents = _with_callees(agent)
        if conversation.id is not None and any(each.catalog.loaders for each in agents):
            # A loader may need an implicit that a tool has set, and must not run for anyone but the owner.
            with suppress(StoreError):
                await conversation.refresh()
            first = await stack.enter_async_context(Frame(conversation, identity, overrides))
            search = _Search(first, overrides, stack)
            await search.run(agent)
            agents += search.found
        logs = (active_log.get(), *(each.tool_runtime.log for each in agents))
        yield [log for log in logs if log is not agent.store]


class _Search:
    """For the agents that loaders give. A failure costs only what lies behind it, and never stops the deletion."""

    def __init__(self, first: Frame, overrides: tuple[Override, ...], stack: AsyncExitStack) -> None:
        self.found: list[AgentRuntime] = []
        self._first, self._overrides, self._stack = first, overrides, stack
        self._handed_to: set[AgentRuntime] = set()

    async def run(self, agent: AgentRuntime) -> None:
        # Nearest first, so that the one visit to an agent has the most depth left.
        visits: list[_Visit] = [(agent, self._first, (agent,))]
        for visit in visits:
            visits += await self._after(*visit)

    async def _after(self, agent: AgentRuntime, frame: Frame, path: tuple[AgentRuntime, ...]) -> list[_Visit]:
        visits: list[_Visit] = []
        offer = agent.catalog.declared()
        if agent.catalog.loaders:
            try:
                await frame.load_secrets()
                offer = (await agent.catalog.candidates(frame)).whole
            except Exception as error:
                self._report(agent, error, frame)
        for tool in _agent_tools(offer):
            self.found += (behind := _with_callees(tool.agent))
            # A loader may make a new agent each time, so that no path ever meets one twice.
            may_go_on = tool.agent not in path and len(path) <= frame.limits.nesting
            if may_go_on and any(each.catalog.loaders for each in behind):
                # A handoff gives the same scope by any route, and eight agents have thousands of routes.
                if tool.options.hands_off:
                    if tool.agent in self._handed_to:
                        continue
                    self._handed_to.add(tool.agent)
                try:
                    inner = await self._frame_for(tool, frame)
                except Exception as error:
                    self._report(tool.agent, error, frame)
                else:
                    visits.append((tool.agent, inner, (*path, tool.agent)))
        return visits

    async def _frame_for(self, tool: Blueprint, caller: Frame) -> Frame:
        """With the scope that a call to the tool would give its agent."""
        outer, overrides = (self._first, self._overrides) if tool.options.hands_off else (caller, ())
        runtime, context = tool.agent.tool_runtime, outer.new_context(Active(outer, is_body=True))
        identity = await in_context(context, context.run(runtime.identity, overrides))
        conversation = Conversation(runtime)
        self._stack.push_async_callback(conversation.close_soon)
        return await self._stack.enter_async_context(context.run(Frame, conversation, identity, overrides))

    def _report(self, agent: AgentRuntime, error: Exception, frame: Frame) -> None:
        report(
            f"session {frame.session_id!r} is being deleted, but the tools of the agent {agent.name} could not be "
            "loaded. An agent among them that has its own log keeps its entries",
            error,
            frame.secrets,
        )


def _with_callees(agent: AgentRuntime) -> list[AgentRuntime]:
    """Itself, and the agents behind its declared tools at any depth."""
    agents = [agent]
    for each in agents:
        callees = dict.fromkeys(tool.agent for tool in _agent_tools(each.catalog.declared()))
        agents += [callee for callee in callees if callee not in agents]
    return agents


def _agent_tools(offer: Offer) -> Iterator[Blueprint]:
    tools = list(offer.tools.values())
    for tool in tools:
        tools += tool.calls
        if tool.agent is not None:
            yield tool
