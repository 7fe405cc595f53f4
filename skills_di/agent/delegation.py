"""An agent as another agent's tool."""

from typing import Any

from skills_di.agent.engine import Engine
from skills_di.agent.session import Session
from skills_di.errors import LimitExceeded, ToolError
from skills_di.injection.callables.signatures import EMPTY, Parameter
from skills_di.injection.plans.injector import Injector
from skills_di.messages import ToolDefinition
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.door import UNKNOWN
from skills_di.tools.calling.frame import running_frame
from skills_di.tools.options import Options, legal_name
from skills_di.tools.results import to_json_text
from skills_di.tools.schemas.typed import TypedParameters
from skills_di.tools.tool import Tool


def agent_tool(engine: Engine, options: Options, output: Any) -> Tool:
    name = legal_name(options.name or engine.name)
    wanted = {variable for p in engine.prompts if not isinstance(p, str) for variable in p._variables()}
    variables = sorted(wanted - engine.variables.keys())

    async def delegate(arguments: dict[str, Any], /) -> Any:
        caller = running_frame()
        assert caller is not None
        session = Session(engine, None, None, (), arguments if variables else None)
        # The caller's turn cannot pause for the callee's, so a call that needs approval is refused.
        session._can_pause = False
        live = session._live
        assert live is not None
        try:
            return await session.answer(to_json_text(arguments) if variables else arguments["question"], output=output)
        except Exception as error:
            if live.conversation.has_written:
                raise ToolError(f"The agent failed after it had started a write. {UNKNOWN}") from error
            if isinstance(error, LimitExceeded):
                raise ToolError(f"The agent gave up: {error}") from error
            raise
        finally:
            caller.callee_usage.append(live.ledger.journal.usage)
            await live.conversation.close_soon()

    keywords = tuple(variables) or ("question",)
    parameters = TypedParameters(
        name, [Parameter(key, None, False, str, EMPTY, None, "", False) for key in keywords], {}
    )
    blueprint = Blueprint(
        definition=ToolDefinition(name, options.description or f"Ask the {name} agent.", parameters.schema),
        parameters=parameters,
        options=options,
        injector=Injector(delegate, subject=f"tool `{name}`"),
        positional=1,
        keywords=keywords,
        takes_dict=True,
        returns=output or str,
        declared_in=f"the agent {engine.name}",
    )
    return Tool(blueprint.checked())
