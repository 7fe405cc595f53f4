"""Running a step as an activity: opening its session as `Session` would, heartbeating, and reporting failure."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from temporalio import activity

from skills_di.agent.hosting import AgentRuntime, RunningTurn, StoredConversation, Turn
from skills_di.errors import UsageError
from skills_di.injection.blocks import scope
from skills_di.integrations.temporal import steps
from skills_di.integrations.temporal.bindings import to_override
from skills_di.integrations.temporal.failures import to_failure
from skills_di.integrations.temporal.outputs import SchemaOutput
from skills_di.integrations.temporal.wire import Activity, Payload, Report, Request, Step, pack, unpack

Input = TypeVar("Input", Request, Step)


class Activities:
    """Those of one worker. Nothing of a session stays in the worker from one step to the next."""

    def __init__(self, agents: Mapping[str, AgentRuntime]) -> None:
        self._agents = agents
        self.heartbeat_seconds = min(5.0, *(agent.tool_runtime.limits.lease_seconds / 4 for agent in agents.values()))

    def definitions(self) -> list[Callable[[Payload], Awaitable[Payload]]]:
        return [
            self._define(Activity.OPEN, Request, steps.open_request),
            self._define(Activity.PROGRESS, Step, steps.progress),
            self._define(Activity.CHAT, Step, steps.chat),
            self._define(Activity.CALL, Step, steps.call),
            self._define(Activity.FINISH, Step, steps.finish),
            self._define(Activity.ABORT, Step, steps.abort),
        ]

    def _define(
        self, name: Activity, kind: type[Input], step: Callable[[Turn, StoredConversation, Input], Awaitable[Report]]
    ) -> Callable[[Payload], Awaitable[Payload]]:
        @activity.defn(name=name.value)
        async def run(payload: dict[str, Any]) -> dict[str, Any]:
            heartbeat = asyncio.create_task(self._heartbeat())
            retry_after = None
            failure: BaseException
            try:
                given = unpack(kind, payload)
                agent = self._agent(given.address.agent)
                if name in (Activity.OPEN, Activity.CHAT):
                    # These take a lease of their own. One in their way may be a dead attempt's, and expire soon.
                    retry_after = agent.tool_runtime.limits.lease_seconds / 4
                async with _opened(agent, given) as (turn, conversation):
                    return pack(await _stoppable(conversation, step(turn, conversation, given), name))
            except asyncio.CancelledError:
                failure = asyncio.CancelledError()  # Without the traceback, which quotes the tool's source.
            except Exception as error:
                failure = to_failure(error, retry_after)
            finally:
                heartbeat.cancel()
            raise failure

        return run

    def _agent(self, name: str) -> AgentRuntime:
        if name not in self._agents:
            raise UsageError(f"this task queue has no agent named {name!r}. It has: {', '.join(self._agents)}.")
        return self._agents[name]

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(self.heartbeat_seconds)
            activity.heartbeat()


async def _stoppable(conversation: StoredConversation, step: Awaitable[Report], name: Activity) -> Report:
    """A plain `Session` on the same store may cancel the turn, by leaving word on its lease."""
    if name not in (Activity.CHAT, Activity.CALL):
        return await step
    # Not among the agent's running turns: a worker that closes leaves its steps to other workers.
    with RunningTurn(set()) as conversation.latest:
        return await step


@asynccontextmanager
async def _opened(agent: AgentRuntime, given: Request | Step) -> AsyncIterator[tuple[Turn, StoredConversation]]:
    """The session, up to date. Raises `ScopeMismatch`, with nothing read or run, if it has another owner."""
    address = given.address
    overrides = tuple(to_override(binding, agent.tool_runtime) for binding in address.bindings if not binding.ambient)
    with scope([to_override(binding, agent.tool_runtime) for binding in address.bindings if binding.ambient]):
        identity = await agent.tool_runtime.identity(overrides)
        conversation = StoredConversation(
            agent.tool_runtime, agent.leases, address.session, identity.as_text(), is_one_step=True
        )
        await conversation.refresh()
        turn = Turn(
            agent,
            conversation,
            identity,
            overrides,
            variables=address.variables,
            output=None if given.output is None else SchemaOutput(given.output),
            gate=partial(steps.StepGate, conversation),
            request_id=given.id if isinstance(given, Request) else None,
        )
        if isinstance(given, Step) and given.hold.trace and turn.frame.tracing is not None:
            turn.frame.tracing.join(given.hold.trace, turn.frame.context)
        async with turn:
            try:
                yield turn, conversation
            finally:
                try:
                    await turn.frame.release()  # First, as its scoped skills may use the session's values.
                finally:
                    await conversation.close_soon()
