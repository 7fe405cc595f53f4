"""Serving MCP over streamable HTTP."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from skills_di.errors import DeclarationError, ScopeMismatch, UsageError
from skills_di.injection.implicit import Implicit
from skills_di.injection.running.threads import finish
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.integrations.mcp.server import build_server
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import ScopesHook, Toolbox, ask_hook, checked_hook, view_of

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
SCOPES = "skills_di.scopes"


class MCPApp:
    """An ASGI app that serves a toolbox over MCP, at whatever path it is given.

    Run it with any ASGI server, or inside FastAPI or Starlette. Those do not start the apps in them, so pass on its
    lifespan: `app = FastAPI(lifespan=mcp.lifespan)`, then `app.add_route("/mcp", mcp)` or `app.mount("/mcp", mcp)`.

    Args:
        identify: Called with every HTTP request, sync or async. It verifies the caller's credentials and returns scopes
            that bind an `Implicit(identity=True)`; or it returns None, and the request gets a 401. Without it, whoever
            can connect is served under the toolbox's own scopes.
        name: What the server calls itself.
        allowed_hosts: Host headers to accept besides loopback's, as `example.com` or `example.com:8000`. Others are
            refused, which stops DNS rebinding.
        allowed_origins: The same for the Origin headers of browsers, as `https://example.com`.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        *,
        identify: ScopesHook[Request] | None = None,
        name: str = "skills-di",
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
    ) -> None:
        require_values(name=name, allowed_hosts=allowed_hosts, allowed_origins=allowed_origins)
        if isinstance(allowed_hosts, str) or isinstance(allowed_origins, str):
            raise DeclarationError('allowed_hosts= and allowed_origins= take lists, as in ["example.com"].')
        self._toolbox, self._view = toolbox, view_of(toolbox)
        self._identify = checked_hook(identify, "identify")
        self._name = name
        self._security = TransportSecuritySettings(
            allowed_hosts=_on_any_port(*LOOPBACK, *allowed_hosts),
            allowed_origins=[*_on_any_port(*(f"http://{host}" for host in LOOPBACK)), *allowed_origins],
        )
        self._sessions: StreamableHTTPSessionManager | None = None

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Open the toolbox and serve for the length of the block, then close it."""
        async with self._toolbox:
            server = build_server(self._toolbox, self._name, _scopes_of)
            sessions = StreamableHTTPSessionManager(server, security_settings=self._security)
            async with sessions.run():
                self._sessions = sessions
                try:
                    yield
                finally:
                    self._sessions = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await Router(lifespan=self.lifespan)(scope, receive, send)
        if (sessions := self._sessions) is None:
            raise UsageError(
                "this MCPApp has not been started. Give its lifespan to the app around it, as in "
                "FastAPI(lifespan=mcp.lifespan), or enter `async with mcp.lifespan():` in that app's own."
            )
        request = Request(scope)
        # The SDK checks this too, but only after the hook would have run.
        if refusal := await TransportSecurityMiddleware(self._security).validate_request(request):
            return await refusal(scope, receive, send)
        try:
            identified = await self._identified(request)
        except HTTPException as error:
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": str(error.detail)}}
            return await JSONResponse(body, error.status_code, error.headers)(scope, receive, send)
        return await sessions.handle_request(identified, receive, send)

    async def _identified(self, request: Request) -> Scope:
        """The request's ASGI scope, with its scopes in it. They go with the request, and no MCP session keeps them."""
        if self._identify is None:
            return {**request.scope, SCOPES: ()}
        if not (overrides := read_scopes(await ask_hook(self._identify, request))):
            raise HTTPException(401, "This server needs to know who is asking.", {"WWW-Authenticate": "Bearer"})
        if not any(isinstance(override.key, Implicit) and override.key.identity for override in overrides):
            raise DeclarationError(
                "identify= returned scopes that bind no identity, so one caller's MCP sessions and approvals cannot be "
                'told from another\'s. Bind one, as in Implicit[str]("user", identity=True).bind(...).'
            )
        try:
            owner = (await self._view.under(overrides).identity()).as_text()
        except ScopeMismatch:
            raise HTTPException(403, "This server is bound to another identity.") from None
        # The SDK gives a session only to the `user` who opened it, so nobody else can read its stream or answer for it.
        user = AuthenticatedUser(AccessToken(token="", client_id=owner, scopes=[]))
        return {**request.scope, SCOPES: overrides, "user": user}


async def serve_http(
    toolbox: Toolbox,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    identify: ScopesHook[Request] | None = None,
    name: str = "skills-di",
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
) -> None:
    """Open the toolbox and serve it at `http://host:port/mcp` until interrupted or cancelled. See `MCPApp`.

    Clients that reach it by a name other than loopback's need that name in `allowed_hosts`. Raises `UsageError` if the
    address cannot be listened on.
    """
    require_values(host=host, port=port)
    app = MCPApp(toolbox, identify=identify, name=name, allowed_hosts=allowed_hosts, allowed_origins=allowed_origins)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error}. Choose another host or port.") from None
    routed = Starlette(routes=[Route("/mcp", app)], lifespan=app.lifespan)
    # Event streams stay open for as long as their clients like, so shutdown cannot wait for them all.
    config = uvicorn.Config(routed, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    with listener:
        # Opened here too, so that a failed set-up is the caller's exception and not a line in uvicorn's log.
        async with toolbox:
            await _serve(uvicorn.Server(config), listener)


async def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    # If uvicorn itself is cancelled, it leaves its connections and the app's lifespan running.
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await finish(serving)


def _scopes_of(context: ServerRequestContext) -> Scopes:
    assert context.request is not None
    scopes: Scopes = context.request.scope[SCOPES]
    return scopes


def _on_any_port(*hosts: str) -> list[str]:
    return [*hosts, *(f"{host}:*" for host in hosts)]
