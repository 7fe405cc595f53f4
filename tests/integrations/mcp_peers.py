"""Real MCP servers on loopback, and the official client."""

import asyncio
import inspect
import socket
from contextlib import asynccontextmanager

from tests.integrations.clinic import patient


def identify(request):
    """The token `t7` is patient 7's."""
    token = request.headers.get("authorization", "").removeprefix("Bearer t")
    return [patient.bind(int(token))] if token.isdigit() else None


def bearer(tenant):
    return {"authorization": f"Bearer t{tenant}"}


def http_client(headers=None):
    import httpx2

    # No TLS is spoken here, and loading the trust store for each of many clients takes seconds.
    return httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False)


@asynccontextmanager
async def listening(app):
    """Serve an ASGI app with uvicorn, and yield its MCP URL."""
    import uvicorn
    from sse_starlette.sse import AppStatus

    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms for an ACK.
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=5))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not (server.started or serving.done()):
                await asyncio.sleep(0.01)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            await serving
            AppStatus.should_exit = False  # It is process-wide, and would end the next server's streams.


@asynccontextmanager
async def connected(url, tenant=None, **options):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        http_client(None if tenant is None else bearer(tenant)) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


def answering(action, content=None, asked=None):
    """An elicitation callback that always gives this answer."""
    from mcp.types import ElicitResult

    async def answer(context, params):
        if asked is not None:
            asked.append(params.message)
        return ElicitResult(action=action, content=content)

    return answer


def text_of(result):
    (block,) = result.content
    return block.text


async def eventually(condition):
    """Wait for something that happens in the background. The test's own timeout ends a wait in vain."""
    while not ((await held) if inspect.isawaitable(held := condition()) else held):
        await asyncio.sleep(0.02)


class RawServer:
    """A server of 2025-11-25 with no library behind it, so that it can say what no SDK would let it."""

    def __init__(self, tools=({"name": "t", "inputSchema": {"type": "object"}},), result=None):
        self.tools, self.result = list(tools), result or {"content": [{"type": "text", "text": "fine"}]}
        self.sessions, self.opened, self.calls = set(), 0, 0
        self.unknown_session, self.refusal = 404, None

    async def __call__(self, scope, receive, send):
        from starlette.requests import Request

        if scope["type"] == "http":
            await (await self.respond(Request(scope, receive)))(scope, receive, send)

    async def respond(self, request):
        from starlette.responses import JSONResponse, Response

        if request.method != "POST":
            return Response(status_code=405)
        message, session = await request.json(), request.headers.get("mcp-session-id")
        if message["method"] == "initialize":
            self.opened += 1
            self.sessions.add(session := str(self.opened))
            result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "r", "version": "1"}}
        elif session not in self.sessions:
            return Response(status_code=self.unknown_session if session else 400)
        elif message["method"] == "tools/call":
            self.calls += 1
            if self.refusal is not None:
                return self.refusal
            result = self.result
        else:
            result = {"tools": self.tools}
        if "id" not in message:
            return Response(status_code=202)
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return JSONResponse(reply, headers={"mcp-session-id": session})
