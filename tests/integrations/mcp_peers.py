"""Real MCP servers on loopback, and the official client."""

import asyncio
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
