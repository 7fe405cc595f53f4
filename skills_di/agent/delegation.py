"""An agent as another agent's tool: to ask it a question, or to hand it the session."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.inner import InnerConversation
from skills_di.agent.state.journal import CallState
from skills_di.agent.state.rows import REQUESTS
from skills_di.agent.turns.gates import CallingTurn, JournalGate, UnattendedGate
from skills_di.agent.turns.outputs import output_for
from skills_di.agent.turns.turn import Turn
from skills_di.errors import ApprovalRequired, LimitExceeded, ToolError
from skills_di.injection.callables.signatures import EMPTY, Parameter
from skills_di.injection.plans.injector import Injector
from skills_di.json_values import to_json_text
from skills_di.messages import ToolDefinition
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.current import random_call_id
from skills_di.tools.calling.frame import Active, active
from skills_di.tools.calling.gates import Gate
from skills_di.tools.options import Options, legal_name, wire_name
from skills_di.tools.results import UNKNOWN
from skills_di.tools.schemas.typed import TypedParameters


def agent_blueprint(agent: AgentRuntime, options: Options, output: Any) -> Blueprint:
    name = legal_name(options.name or agent.name)
    wanted = {variable for template in agent.templates for variable in template.variables}
    variables = sorted(wanted - agent.variables.keys())

    async def delegate(arguments: dict[str, Any], /) -> Any:
        call = active.get()
        assert call is not None
        conversation, gate = _place_for(agent, call, may_pause=options.resumes)
        call.earlier_calls = len(conversation.journal.transcript.model_ids)
        question, given = (to_json_text(arguments), arguments) if variables else (arguments["question"], {})
        try:
            identity = await agent.tool_runtime.identity(())
            turn = Turn(agent, conversation, identity, (), variables=given, output=output_for(output), gate=gate)
            async with turn:
                return await turn.run(None if conversation.journal.messages else question)
        except ApprovalRequired:
            raise  # The caller's gate sees the open question, and leaves the call open too.
        except Exception as error:
            if call.has_written or (options.resumes and conversation.journal.has_written):
                raise ToolError(f"The agent failed after it had started a write. {UNKNOWN}") from error
            if isinstance(error, LimitExceeded):
                raise ToolError(f"The agent gave up: {error}") from error
            raise
        finally:
            if not isinstance(conversation, InnerConversation):
                call.effects[-1].usage.append(conversation.journal.usage)
                call.effects[-1].requests += [row.data for _, row in await conversation.search([REQUESTS])]
            await conversation.close_soon()

    keywords = tuple(variables) or ("question",)
    parameters = TypedParameters(
        name, [Parameter(key, None, False, str, EMPTY, None, "", False) for key in keywords], {}
    )
    return Blueprint(
        definition=ToolDefinition(name, options.description or f"Ask the {name} agent.", parameters.schema),
        parameters=parameters,
        options=options,
        injector=Injector(delegate, subject=f"tool `{name}`"),
        positional=1,
        keywords=keywords,
        takes_dict=True,
        returns=output or str,
        declared_in=f"the agent {agent.name}",
        agent=agent,
    ).checked()


def _place_for(
    agent: AgentRuntime, call: Active, *, may_pause: bool
) -> tuple[AgentConversation, Callable[[CallState, CallingTurn, bool], JournalGate]]:
    """Where the callee's rows go, and what its calls do if they need approval."""
    gate = call.gate
    if may_pause and isinstance(gate, JournalGate) and gate.can_pause:
        gate.attempt, outer = random_call_id(), gate.turn.recorder
        return InnerConversation(
            agent.tool_runtime, outer.conversation, gate.call, gate.attempt, outer.commit
        ), JournalGate
    approver = gate.approver if may_pause and isinstance(gate, Gate) else None
    return AgentConversation(agent.tool_runtime), partial(UnattendedGate, approver)


def handoff_blueprint(agent: AgentRuntime, options: Options) -> Blueprint:
    name = legal_name(options.name) if options.name else wire_name(f"transfer_to_{agent.name}")

    async def hand_off(arguments: dict[str, Any], /) -> str:
        call = active.get()
        assert call is not None and call.blueprint is not None
        gate = call.gate
        assert isinstance(gate, JournalGate)
        if gate.turn.recorder.journal.route != gate.call.route:
            raise ToolError("An earlier call of this reply has already handed the conversation to another agent.")
        call.effects[-1].handoff = await gate.turn.route_through(gate.call.route, call.blueprint), agent.name
        return f"The {agent.name} agent has the conversation now, and answers the user from here on."

    parameters = TypedParameters(name, [], {})
    description = options.description or f"Hand the conversation to the {agent.name} agent."
    return Blueprint(
        definition=ToolDefinition(name, description, parameters.schema),
        parameters=parameters,
        options=options,
        injector=Injector(hand_off, subject=f"tool `{name}`"),
        positional=1,
        takes_dict=True,
        returns=str,
        declared_in=f"the agent {agent.name}",
        agent=agent,
    ).checked()
