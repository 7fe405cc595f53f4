"""A `Toolbox` as an MCP server, on any transport."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from skills_di.errors import ToolError
from skills_di.integrations.mcp.elicitation import Elicitor
from skills_di.integrations.mcp.notifications import Notifier
from skills_di.integrations.mcp.outputs import output_schema
from skills_di.integrations.mcp.sampling import serving
from skills_di.integrations.offers import depends_on_caller, offer_for
from skills_di.tools.hosting import Blueprint, Offer, ScopesHook, Toolbox, for_request, logger, view_of

FAILED = "The server could not serve this request. Its log has the reason."
_GREETINGS = ("initialize", "server/discover")
"""The requests whose results carry the instructions."""


class _Server(Server[Any]):
    def create_initialization_options(self, notification_options: Any = None, *rest: Any, **more: Any) -> Any:
        """The SDK's HTTP transport calls this with no arguments, and has no other way to declare notifications."""
        options = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(options, *rest, **more)


def build_server(
    toolbox: Toolbox,
    name: str,
    scopes: ScopesHook[ServerRequestContext] | None = None,
    notifier: Notifier | None = None,
) -> Server[Any]:
    """The caller opens and closes the toolbox. With `scopes`, each request is a conversation of its own."""
    view, elicitor, notifier = view_of(toolbox), Elicitor(), notifier or Notifier()
    listed: list[dict[str, str]] | None = None
    """What the client last saw, if there is only one."""

    @asynccontextmanager
    async def watching_the_toolbox(_: object) -> AsyncIterator[None]:
        view.catalog.watchers.append(notifier.announce_change)
        try:
            yield
        finally:
            view.catalog.watchers.remove(notifier.announce_change)

    async def offer_to(context: ServerRequestContext) -> Offer:
        with _keeping_failures_inside():
            return await offer_for(toolbox, scopes, context, whole=False)

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        nonlocal listed
        offer = await offer_to(context)
        listed = offer.listing if scopes is None and depends_on_caller(view) else None
        return types.ListToolsResult(tools=list(map(_describe, offer.tools.values())), ttl_ms=0, cache_scope="private")

    async def announce_any_change(context: ServerRequestContext) -> None:
        """In one conversation, a call may change what the next is offered."""
        nonlocal listed
        with suppress(MCPError):  # It is logged, and the call that has run keeps its result.
            if listed is not None and (await offer_to(context)).listing != listed:
                listed = None
                notifier.announce_change()

    async def call_tool(
        context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        with _keeping_failures_inside(), _serving(context):
            async with notifier.relaying(context) as on_progress:
                callers = replace(view_of(await for_request(toolbox, scopes, context)), on_progress=on_progress)
                result = await elicitor.call(callers, context, params)
        await announce_any_change(context)
        return result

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
    server = _Server(
        name,
        instructions=(view.catalog.declared().instructions or None) if is_fixed else None,
        # Without this, the SDK lists the caller's tools to check a call's headers.
        get_tool_input_schema=input_schema if is_fixed else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=notifier.listen,
        lifespan=watching_the_toolbox,
    )
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, notifier.set_level)
    server.add_notification_handler("notifications/initialized", types.NotificationParams, notifier.attend)
    server.middleware.append(instruct)
    return server


@contextmanager
def _serving(context: ServerRequestContext) -> Iterator[None]:
    token = serving.set(context)
    try:
        yield
    finally:
        serving.reset(token)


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
