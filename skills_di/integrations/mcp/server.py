"""A `Toolbox` as an MCP server, on any transport."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from skills_di.errors import ToolError
from skills_di.integrations.mcp.elicitation import Elicitor
from skills_di.integrations.mcp.outputs import output_schema
from skills_di.integrations.offers import depends_on_caller, offer_for
from skills_di.tools.hosting import Blueprint, Offer, ScopesHook, Toolbox, for_request, logger, view_of

FAILED = "The server could not serve this request. Its log has the reason."
_GREETINGS = ("initialize", "server/discover")
"""The requests whose results carry the instructions."""


def build_server(toolbox: Toolbox, name: str, scopes: ScopesHook[ServerRequestContext] | None = None) -> Server[Any]:
    """The caller opens and closes the toolbox. With `scopes`, each request is a conversation of its own."""
    view, elicitor = view_of(toolbox), Elicitor()

    async def offer_to(context: ServerRequestContext) -> Offer:
        with _keeping_failures_inside():
            return await offer_for(toolbox, scopes, context, whole=False)

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        tools = [_describe(tool) for tool in (await offer_to(context)).tools.values()]
        return types.ListToolsResult(tools=tools, ttl_ms=0, cache_scope="private")

    async def call_tool(
        context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        with _keeping_failures_inside():
            return await elicitor.call(view_of(await for_request(toolbox, scopes, context)), context, params)

    async def instruct(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if ctx.method in _GREETINGS and isinstance(result, dict) and depends_on_caller(view):
            result.pop("instructions", None)
            if instructions := (await offer_to(ctx)).instructions:
                result["instructions"] = instructions
        return result

    def input_schema(name: str) -> Any:
        # The SDK does not say who is asking, so this must not tell of a tool with `when` that was added later.
        tool = view.catalog.declared().tools.get(name)
        return tool.definition.parameters if tool and tool.options.condition is None else None

    is_fixed = not depends_on_caller(view)
    server = Server(
        name,
        instructions=(view.catalog.declared().instructions or None) if is_fixed else None,
        # Without this, the SDK lists the caller's tools to check a call's headers.
        get_tool_input_schema=input_schema if is_fixed else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.append(instruct)
    return server


@contextmanager
def _keeping_failures_inside() -> Iterator[None]:
    """The SDK may send the client an exception's text, and always sends that of another server's `MCPError`."""
    try:
        yield
    except Exception as error:
        # Its frame has already taken any secret out of it.
        logger.error("an MCP request failed", exc_info=error)
        raise MCPError(types.INTERNAL_ERROR, str(error) if isinstance(error, ToolError) else FAILED) from None


def _describe(tool: Blueprint) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.definition.description,
        input_schema=tool.copy_of_schema(),
        output_schema=output_schema(tool).schema,
        annotations=types.ToolAnnotations(read_only_hint=not tool.writes, idempotent_hint=tool.options.repeatable),
    )
