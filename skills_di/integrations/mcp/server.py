"""A `Toolbox` as an MCP server, on any transport."""

from functools import lru_cache
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from skills_di.integrations.mcp.elicitation import Elicitor
from skills_di.integrations.mcp.outputs import OutputSchema
from skills_di.tools.hosting import Blueprint, ScopesHook, Toolbox, ToolResult, for_request, view_of


def build_server(toolbox: Toolbox, name: str, scopes: ScopesHook[ServerRequestContext] | None = None) -> Server[Any]:
    """The caller opens and closes the toolbox. With `scopes`, each call is a conversation of its own."""
    view, elicitor = view_of(toolbox), Elicitor()

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in view.catalog.declared().tools.values()])

    async def call_tool(
        context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        outcome = await elicitor.call(await for_request(toolbox, scopes, context), context, params)
        if not isinstance(outcome, ToolResult):
            return outcome
        return _output_schema(view.catalog.declared().get(params.name)).of(outcome)

    def input_schema(name: str) -> Any:
        tool = view.catalog.declared().tools.get(name)
        return tool and tool.definition.parameters

    return Server(
        name,
        instructions=view.catalog.declared().instructions or None,
        get_tool_input_schema=input_schema,  # Or the SDK lists every tool for each call.
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _describe(tool: Blueprint) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.definition.description,
        input_schema=tool.copy_of_schema(),
        output_schema=_output_schema(tool).schema,
        annotations=types.ToolAnnotations(read_only_hint=not tool.writes, idempotent_hint=tool.options.repeatable),
    )


@lru_cache(maxsize=4096)
def _output_schema(tool: Blueprint | None) -> OutputSchema:
    return OutputSchema(tool.returns if tool else Any)
