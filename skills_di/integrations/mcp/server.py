"""A `Toolbox` as an MCP server, on any transport."""

from functools import lru_cache
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from skills_di.integrations.hosting import ScopesHook, view_for
from skills_di.integrations.mcp.elicitation import Elicitor
from skills_di.integrations.mcp.outputs import Output
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.results import ToolResult
from skills_di.tools.tool import Tool
from skills_di.tools.toolbox import Toolbox


def build_server(toolbox: Toolbox, name: str, scopes: ScopesHook[ServerRequestContext] | None = None) -> Server[Any]:
    """The caller opens and closes the toolbox. With `scopes`, each call is a conversation of its own."""
    elicitor = Elicitor()

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in toolbox.tools.values()])

    async def call_tool(
        context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        outcome = await elicitor.call(await view_for(toolbox, scopes, context), context, params)
        if not isinstance(outcome, ToolResult):
            return outcome
        tool = toolbox.tools.get(params.name)
        return _output(tool and tool._blueprint).of(outcome)

    def input_schema(name: str) -> Any:
        tool = toolbox.tools.get(name)
        return tool and tool._blueprint.definition.parameters

    return Server(
        name,
        instructions=toolbox.instructions or None,
        get_tool_input_schema=input_schema,  # Or the SDK lists every tool for each call.
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        output_schema=_output(tool._blueprint).schema,
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.writes, idempotent_hint=tool._blueprint.options.repeatable
        ),
    )


@lru_cache(maxsize=4096)
def _output(blueprint: Blueprint | None) -> Output:
    return Output(blueprint.returns if blueprint else Any)
