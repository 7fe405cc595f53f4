"""`Connection`: one session with an MCP server, from its handshake to its end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from skills_di.integrations.mcp.address import Address, talking_to
from skills_di.integrations.mcp.listing import RawTool, ToolLister
from skills_di.integrations.mcp.results import repair_result
from skills_di.models.http.policy import tls_context

MESSAGE_BYTES = 64 * 1024 * 1024
_ACKNOWLEDGEMENT_SECONDS = 1.0
_LONGEST_PAUSE = 60.0


class SessionLost(Exception):
    """The server no longer knows this connection, so it cannot have acted on the request."""


class Unreached(Exception):
    """The request was never sent."""


class Refused(Exception):
    """The server, or something in front of it, turned the request away before it was read."""


class Unreadable(httpx2.DecodingError):
    pass


@dataclass(slots=True)
class _Exchange:
    """What HTTP said of one request. The SDK tells its caller neither."""

    status: int = 0
    had_session: bool = False


_exchange: ContextVar[_Exchange | None] = ContextVar("skills_di.mcp_exchange", default=None)


_UNKNOWN_SESSION = (400, 404)
"""The specification has 404. Many servers answer 400 after a restart."""


async def _is_forgotten(client: Client) -> bool:
    """A server may also give those statuses to a call that it has run, so the session is asked about by itself."""
    token = _exchange.set(exchange := _Exchange())
    try:
        with suppress(MCPError, ValidationError):
            await client.session.send_ping()
    finally:
        _exchange.reset(token)
    return exchange.status in _UNKNOWN_SESSION


class Connection:
    """It has a task of its own, because the SDK's task groups must be left by the task that entered them.

    Args:
        on_change: Called when the server says that its tools have changed, or may have said so unheard.
    """

    def __init__(self, address: Address, on_change: Callable[[], None]) -> None:
        self._address = address
        self._on_change = on_change
        self._lister = ToolLister()
        self._client: Client | None = None
        self._is_lost: Callable[[], bool] = lambda: False
        self._failure: BaseException | None = None
        self._ready = asyncio.Event()
        self._life = anyio.CancelScope()
        self._requests = 0
        self._is_retired = False
        # In an empty context, so that it keeps nothing of the tenant who happened to need it first.
        self.task = asyncio.create_task(self._run(), context=Context())

    @property
    def is_usable(self) -> bool:
        return self._client is not None and not (self._is_retired or self._is_lost())

    async def opened(self) -> None:
        await self._ready.wait()
        if self._client is None:
            raise self._failure or ConnectionError("the connection was closed")

    def retire(self) -> None:
        """Close it once the requests that are under way have ended."""
        self._is_retired = True
        if not self._requests:
            self.close()

    def close(self) -> None:
        self._is_retired = True
        self._life.cancel()

    async def list_tools(self) -> list[RawTool]:
        tools: list[RawTool] = await self._request(self._lister.read)
        return tools

    async def call(self, name: str, arguments: dict[str, Any], on_progress: Any) -> types.CallToolResult:
        result: types.CallToolResult = await self._request(
            lambda client: client.call_tool(name, arguments, progress_callback=on_progress)
        )
        return result

    async def _request(self, send: Callable[[Client], Any]) -> Any:
        if self._client is None or not self.is_usable:
            raise SessionLost("Connection closed")
        exchange = _Exchange()
        tokens = _exchange.set(exchange), talking_to.set(self._address)
        self._requests += 1
        try:
            return await send(self._client)
        except MCPError as error:
            if exchange.had_session and exchange.status in _UNKNOWN_SESSION and await _is_forgotten(self._client):
                self._is_retired = True
                raise SessionLost(error.message) from None
            if exchange.status in (401, 403, 413, 429):
                said = "" if error.code == types.INTERNAL_ERROR else f": {error.message}"
                raise Refused(f"HTTP {exchange.status}{said}") from None
            cause = error.__cause__ if isinstance(error, ConnectionClosedError) else None
            if isinstance(cause, Unreadable):
                raise cause from None
            # With a status, it is an attempt to resume the answer that failed, and the request itself has arrived.
            if isinstance(cause, httpx2.ConnectError) and not exchange.status:
                raise Unreached(error.message) from None
            raise
        finally:
            _exchange.reset(tokens[0])
            talking_to.reset(tokens[1])
            self._requests -= 1
            if self._is_retired:
                self.retire()

    async def _run(self) -> None:
        talking_to.set(self._address)
        try:
            with self._life:
                async with AsyncExitStack() as stack:
                    client = Client(
                        nullcontext(await self._open_transport(stack)),
                        message_handler=self._hear,
                        middleware=[self._lister.intercept, repair_result],
                        validate_tool_results=False,
                    )
                    self._client = await stack.enter_async_context(client)
                    await self._listen(client)
        except Exception as error:
            self._failure = error
            while isinstance(self._failure, BaseExceptionGroup):
                self._failure = self._failure.exceptions[0]
        finally:
            self._client = None
            self._ready.set()

    async def _open_transport(self, stack: AsyncExitStack) -> Any:
        server, settings = self._address.server, dict(self._address.settings)
        if not isinstance(server, str):
            parameters = StdioServerParameters(command=server[0], args=list(server[1:]), env=settings)
            streams: Any = await stack.enter_async_context(stdio_client(parameters))
            self._is_lost = lambda: not streams[0].statistics().open_send_streams  # The process's output has ended.
            return streams
        headers = httpx2.Headers(settings)
        headers["accept-encoding"] = "identity"  # A compressed answer could unpack to any size.
        # Timeouts are per call, and an event stream may be silent for as long as it likes.
        http = httpx2.AsyncClient(headers=headers, timeout=None, verify=tls_context(), event_hooks={"response": [_see]})
        await stack.enter_async_context(http)
        return await stack.enter_async_context(
            streamable_http_client(
                server, http_client=http, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
            )
        )

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _listen(self, client: Client) -> None:
        """From 2026-07-28 changes come only on a stream that the client opens. It never returns."""
        tools = client.server_capabilities.tools
        if not (client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed):
            self._ready.set()
            await anyio.sleep_forever()
        # The first listing waits for the stream, so that no change falls between the two.
        asyncio.get_running_loop().call_later(_ACKNOWLEDGEMENT_SECONDS, self._ready.set)
        pause = 1.0
        while True:
            with suppress(Exception):  # Without the stream, the list is still read again from time to time.
                async with client.listen(tools_list_changed=True) as changes:
                    if self._ready.is_set():
                        self._on_change()
                    self._ready.set()
                    async for _ in changes:
                        pause = 1.0
                        self._on_change()
            self._ready.set()
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


async def _see(response: httpx2.Response) -> None:
    if (exchange := _exchange.get()) is not None and response.request.method == "POST" and not exchange.status:
        # Only the first counts. A later one is about something else, such as our answer to a ping during the call.
        exchange.status = 0 if response.is_redirect else response.status_code
        exchange.had_session = "mcp-session-id" in response.request.headers
    if "event-stream" not in response.headers.get("content-type", ""):  # The SDK bounds each event.
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream)
    if response.headers.get("content-encoding", "identity") != "identity":
        raise Unreadable("it is compressed, although the request said not to")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MESSAGE_BYTES:
                raise Unreadable(f"it has more than {MESSAGE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
