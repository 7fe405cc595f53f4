"""`Speakers`: the agents that a turn's session has been handed to."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any
from weakref import ref

from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.journal import Route
from skills_di.agent.turns.speaker import Speaker
from skills_di.errors import ScopeMismatch
from skills_di.injection.running.supervision import in_context
from skills_di.injection.state import Override
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.frame import Active, Frame


class Speakers:
    """Each one's frame lies inside the first agent's, whose policy, read-only mode and log therefore still hold."""

    def __init__(
        self,
        first: Speaker,
        conversation: AgentConversation,
        overrides: tuple[Override, ...],
        variables: Mapping[str, Any],
    ) -> None:
        self.frames = AsyncExitStack()
        """Those of all but the first, for the turn to leave."""
        self._first, self._conversation, self._overrides, self._variables = first, conversation, overrides, variables
        self._by_agent = {first.agent: first}
        self._by_route: dict[Route, Speaker | None] = {(): first}
        self._one_at_a_time = asyncio.Lock()

    async def at(self, route: Route) -> Speaker | None:
        """None if a handoff on the way is gone, or is not offered under this scope."""
        if route not in self._by_route:
            earlier = await self.at(route[:-1])
            async with self._one_at_a_time:
                if route not in self._by_route:
                    self._by_route[route] = earlier and await self._behind(earlier, route[-1])
        return self._by_route[route]

    async def route_through(self, route: Route, handoff: Blueprint) -> Route:
        """Where a handoff by the agent at `route` leads. One back to an earlier agent shortens the route."""
        for length in range(len(route) + 1):
            if (speaker := await self.at(route[:length])) is not None and speaker.agent is handoff.agent:
                return route[:length]
        self._by_route[*route, handoff.name] = await self._speaker_for(handoff.agent)
        return *route, handoff.name

    def share_secrets(self) -> None:
        """Whatever one agent has seen must stay out of the history that they all write."""
        secrets = self._conversation.all_secrets()
        for speaker in self._by_agent.values():
            speaker.frame.secrets.update(secrets)

    async def _behind(self, speaker: Speaker, name: str) -> Speaker | None:
        frame = speaker.frame
        frame.conversation.claim(frame.identity)
        await frame.load_secrets()
        tool = (await speaker.agent.catalog.candidates(frame, name)).get(name)
        if tool is None or not tool.options.hands_off:
            return None
        if (condition := tool.options.condition) is not None and not await frame.holds(condition):
            return None
        try:
            return await self._speaker_for(tool.agent)
        except ScopeMismatch:
            return None

    async def _speaker_for(self, agent: AgentRuntime) -> Speaker:
        if agent not in self._by_agent:
            outer = self._first.frame
            # What its tools set is stored by name, and another process would give that to the first agent's implicit.
            outer.runtime.check_names(agent.catalog.declared().settable)
            context = outer.new_context(Active(outer, is_body=True))
            identity = await in_context(context, context.run(agent.tool_runtime.identity, self._overrides))
            if identity != outer.identity:
                raise ScopeMismatch(f"the agent {agent.name} binds an identity that this session's owner lacks.")
            await self._conversation.drop_lost_guests()
            frame = context.run(Frame, self._guest(agent), identity, self._overrides)
            await self.frames.enter_async_context(frame)
            self._by_agent[agent] = Speaker(agent, frame, self._conversation, self._variables)
        return self._by_agent[agent]

    def _guest(self, agent: AgentRuntime) -> Conversation:
        """The session as another agent's tools see it: only its long-lived values are that agent's own."""
        host = self._conversation
        if (guest := host.guests.get(ref(agent))) is None:
            guest = host.guests[ref(agent)] = Conversation(agent.tool_runtime, host.id)
            guest.tables, guest.implicits, guest.keeper.variables = host.tables, host.implicits, host.keeper.variables
        return guest
