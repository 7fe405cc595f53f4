"""An agent as another agent's tool."""

from typing import Any

from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.turns.gates import UnattendedGate
from skills_di.agent.turns.outputs import output_for
from skills_di.agent.turns.turn import Turn
from skills_di.errors import LimitExceeded, ToolError
from skills_di.injection.callables.signatures import EMPTY, Parameter
from skills_di.injection.plans.injector import Injector
from skills_di.json_values import to_json_text
from skills_di.messages import ToolDefinition
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import active
from skills_di.tools.options import Options, legal_name
from skills_di.tools.results import UNKNOWN
from skills_di.tools.schemas.typed import TypedParameters


def agent_blueprint(agent: AgentRuntime, options: Options, output: Any) -> Blueprint:
    name = legal_name(options.name or agent.name)
    wanted = {variable for template in agent.templates for variable in template.variables}
    variables = sorted(wanted - agent.variables.keys())

    async def delegate(arguments: dict[str, Any], /) -> Any:
        call, conversation = active.get(), AgentConversation(agent.tool_runtime)
        assert call is not None
        question, given = (to_json_text(arguments), arguments) if variables else (arguments["question"], {})
        try:
            identity = await agent.tool_runtime.identity(())
            turn = Turn(
                agent, conversation, identity, (), variables=given, output=output_for(output), gate=UnattendedGate
            )
            async with turn:
                return await turn.run(question)
        except Exception as error:
            if call.has_written:
                raise ToolError(f"The agent failed after it had started a write. {UNKNOWN}") from error
            if isinstance(error, LimitExceeded):
                raise ToolError(f"The agent gave up: {error}") from error
            raise
        finally:
            call.effects[-1].usage.append(conversation.journal.usage)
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
