"""An MCP server as a skill."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from skills_di.errors import DeclarationError, ToolError, UsageError
from skills_di.injection.state import Loader
from skills_di.limits import require_positive
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import UNKNOWN, Approval, Keywords, Pins, SkillSet, Tool, logger

MOST_PAGES = 1000
MOST_TOOLS = 10_000


class MCPSkill(SkillSet):
    # No docstring here: a skill's would join the system prompt.

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        pin: Mapping[str, Loader | Mapping[str, Loader | None]] | None = None,
        tools: Sequence[str] | None = None,
        trust_hints: bool = False,
        approval: Approval = False,
        timeout: float = 60,
        connect_timeout: float = 60,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """The tools of an MCP server. An agent or toolbox connects once, for all its sessions, until it is closed.

        Args:
            server: A URL for streamable HTTP, or a command and its arguments for stdio.
            pin: Arguments to hide from the model and fill from loaders: `{argument: loader}` for every tool that has
                the argument, `{tool: {argument: loader}}` for one. Names match whatever their case, `_` and `-`, and a
                pin that matches nothing is an error. A tool whose argument differs from a pin by a final `id` is
                withheld until its own entry gives that argument a loader, or None to leave it to the model.
            tools: Use only these, by the server's names.
            trust_hints: Believe the server when it says that a tool only reads. Otherwise every tool counts as a write.
            approval: As for `tool_method`, on each tool that counts as a write.
            timeout: Seconds for each call.
            connect_timeout: Seconds to start the server or reach it, and list its tools.
            headers: For every HTTP request.
            env: For the command, which otherwise inherits only a few basic variables.
        """
        require_values(server=server, tools=tools, trust_hints=trust_hints, headers=headers, env=env)
        require_positive("timeout", timeout, whole=False)
        require_positive("connect_timeout", connect_timeout, whole=False)
        if isinstance(tools, str):
            raise DeclarationError(f"tools= takes a list, as in [{tools!r}].")
        self._server = _read_server(server, headers, env)
        self._headers = headers
        Pins(pin)
        self._pin = pin
        self._wanted = tools
        self._trust_hints = trust_hints
        self._approval = approval
        self._timeout = timeout
        self._connect_timeout = connect_timeout
        self._tools: list[Tool] = []
        self._connections: dict[object, AsyncExitStack] = {}
        """By task: each toolbox that has this skill sets it up and tears it down in a task of its own."""

    async def setup(self) -> None:
        connection = AsyncExitStack()
        try:
            self._tools = self._adopt(*await self._connect(connection))
        except BaseException:
            await connection.aclose()  # Not given the error, which the SDK's task groups would wrap.
            raise
        self._connections[asyncio.current_task()] = connection

    async def teardown(self) -> None:
        self._tools = []
        await self._connections.pop(asyncio.current_task()).aclose()

    def extra_tools(self) -> list[Tool]:
        return self._tools

    async def _connect(self, connection: AsyncExitStack) -> tuple[Client, list[types.Tool]]:
        try:
            async with asyncio.timeout(self._connect_timeout):
                transport: Any = self._server
                if isinstance(transport, str):
                    # Timeouts are per call, and an event stream may be silent for as long as it likes.
                    http = await connection.enter_async_context(httpx2.AsyncClient(headers=self._headers, timeout=None))
                    transport = streamable_http_client(transport, http_client=http, keep_open_on_network_error=True)
                client = await connection.enter_async_context(Client(transport, validate_tool_results=False))
                return client, await _list_tools(client)
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            why = f"no answer in {self._connect_timeout:g} seconds" if isinstance(cause, TimeoutError) else str(cause)
            raise UsageError(
                f"cannot use the MCP server {self._label}: {why!r:.300}. Check that it runs and lets us in."
            ) from error

    @property
    def _label(self) -> str:
        """Without the arguments, the path or the user, any of which may hold a key."""
        if isinstance(self._server, str):
            return f"at {urlsplit(self._server).netloc.rpartition('@')[2]}"
        return f"`{self._server.command}`"

    def _adopt(self, client: Client, listed: list[types.Tool]) -> list[Tool]:
        if self._wanted is not None:
            names = [remote.name for remote in listed]
            if missing := [name for name in self._wanted if name not in names]:
                raise DeclarationError(f"the MCP server {self._label} has no `{missing[0]}`. It has {names!r:.1000}.")
            listed = [remote for remote in listed if remote.name in self._wanted]
        entries = [self._entry(client, remote) for remote in listed]
        return Tool.from_schemas(entries, pin=self._pin, left_out=self._warn_withheld)

    def _warn_withheld(self, tool: str, error: DeclarationError) -> None:
        logger.warning("%s", f"tool {tool!r:.200} of the MCP server {self._label} is withheld: {error}")

    def _entry(self, client: Client, remote: types.Tool) -> tuple[dict[str, Any], Any, Keywords]:
        definition = {"name": remote.name, "description": remote.description, "parameters": remote.input_schema}
        options: Keywords = {"timeout": self._timeout}
        if self._trust_hints and (hints := remote.annotations) is not None:
            options["writes"], options["idempotent"] = not hints.read_only_hint, bool(hints.idempotent_hint)
        if writes := options.get("writes", True):
            options["approval"] = self._approval
        return definition, partial(_call, client, remote.name, writes), options


def _read_server(server: Any, headers: object, env: Mapping[str, str] | None) -> str | StdioServerParameters:
    if isinstance(server, str) and server.startswith(("http://", "https://")) and env is None:
        return server
    if isinstance(server, list | tuple) and server and headers is None:
        command, *arguments = map(str, server)
        return StdioServerParameters(command=command, args=arguments, env=None if env is None else dict(env))
    raise DeclarationError(
        'an MCP server is an http(s) URL, which may have headers=, or a list such as ["python", "server.py"], '
        "which may have env=."
    )


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MOST_PAGES and len(tools) <= MOST_TOOLS:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if page.next_cursor is None and len(tools) <= MOST_TOOLS:
            return tools
        if page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    raise ValueError(f"its list of tools does not end within {MOST_PAGES:,} pages and {MOST_TOOLS:,} tools")


async def _call(client: Client, name: str, writes: bool, arguments: dict[str, Any]) -> Any:
    try:
        result = await client.call_tool(name, arguments)
    except (ConnectionClosedError, SessionNotFoundError) as error:
        gone = "The MCP server that has this tool has stopped or cannot be reached."
        raise ToolError(f"{gone} {UNKNOWN}" if writes else gone) from error
    except MCPError as error:
        failed = f"The MCP server answered with an error: {error.message}"
        # This is also how the SDK reports a gateway's 502 or 504, behind which the server may have done the work.
        raise ToolError(f"{failed}\n{UNKNOWN}" if writes and error.code == types.INTERNAL_ERROR else failed) from error
    text = "\n".join(map(_as_text, result.content))
    if result.is_error:
        raise ToolError(text.removeprefix("Error: ") or "The MCP server reported a failure.")
    return text if text or result.structured_content is None else result.structured_content


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[resource: {block.uri}]"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type}, not shown]"
