"""Serving MCP over streamable HTTP."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from skills_di.errors import UsageError
from skills_di.injection.running.threads import finish
from skills_di.injection.scopes import Scopes
from skills_di.integrations.admission import Admission, Caller
from skills_di.integrations.mcp.discovery import WELL_KNOWN, Discovery
from skills_di.integrations.mcp.notifications import Notifier
from skills_di.integrations.mcp.server import build_server
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import ScopesHook, Toolbox, view_of

SCOPES = "skills_di.scopes"
BODY_BYTES = 4 * 1024 * 1024


class MCPApp:
    """An ASGI app that serves a toolbox over MCP, at whatever path it is given.

    Run it with any ASGI server, or inside FastAPI or Starlette. Those two do not start the apps inside them, so pass on
    the lifespan: `app = FastAPI(lifespan=mcp.lifespan)`, then `app.add_route("/mcp", mcp)` or `app.mount("/mcp", mcp)`.

    Args:
        identify: A sync or async function that gets every HTTP request, verifies the caller's credentials, and returns
            scopes that bind an `Implicit(identity=True)`. If it returns None, the request gets a 401. Without it,
            anyone who can connect is served under the toolbox's own scopes.
        name: The server's name, which clients see.
        allowed_hosts: Host headers to accept besides loopback's, as `example.com` or `example.com:8000`. Others are
            refused, which stops DNS rebinding.
        allowed_origins: Browsers' Origin headers to accept besides loopback's, as `https://example.com`. Their pages
            get CORS headers.
        authorization_servers: The OAuth issuers whose tokens `identify` accepts. A 401 leads clients to them.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        *,
        identify: ScopesHook[Request] | None = None,
        name: str = "skills-di",
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
        authorization_servers: Sequence[str] = (),
    ) -> None:
        require_values(name=name)
        self._toolbox = toolbox
        self._name = name
        self._admission = Admission(
            view_of(toolbox),
            identify=identify,
            allowed_hosts=allowed_hosts,
            allowed_origins=allowed_origins,
            body_bytes=BODY_BYTES,
            exposed=["Mcp-Session-Id", "Mcp-Protocol-Version"],
        )
        self._discovery = Discovery(self, authorization_servers)
        self._is_protected = identify is not None
        self._sessions: StreamableHTTPSessionManager | None = None
        self._notifier: Notifier | None = None

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Open the toolbox and serve for the length of the block, then close it."""
        async with self._toolbox:
            self._notifier = Notifier()
            server = build_server(self._toolbox, self._name, _scopes_of, self._notifier)
            sessions = StreamableHTTPSessionManager(server, max_request_body_size=BODY_BYTES)
            async with sessions.run():
                self._sessions = sessions
                try:
                    yield
                finally:
                    self._sessions = None
                    self._end_listening()

    def _end_listening(self) -> None:
        if self._notifier is not None:
            self._notifier.listen.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection. Raises `UsageError` for a request that comes while `lifespan` is not running."""
        if scope["type"] != "http":
            return await Router(lifespan=self.lifespan)(scope, receive, send)
        if (sessions := self._sessions) is None:
            raise UsageError(
                "this MCPApp has not been started. Give its lifespan to the app around it, as in "
                "FastAPI(lifespan=mcp.lifespan), or enter `async with mcp.lifespan():` in that app's own."
            )
        request, admission = Request(scope), self._admission
        try:
            admission.check(request)
            send = admission.sharing(request, send)
            if answer := admission.preflight(request) or (self._is_protected and self._discovery.metadata(request)):
                return await answer(scope, receive, send)
            if request.url.path.startswith("/.well-known/"):
                raise HTTPException(404)
            caller = await admission.identify(request)
            body = await admission.read_body(request, receive)
        except HTTPException as error:
            headers = self._discovery.challenge(request, error.headers) if error.status_code == 401 else error.headers
            refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": str(error.detail)}}
            return await JSONResponse(refusal, error.status_code, headers)(scope, receive, send)
        return await sessions.handle_request(_on_behalf_of(caller, scope), _replaying(body, receive), send)


def _on_behalf_of(caller: Caller, scope: Scope) -> Scope:
    """The request's ASGI scope, with its scopes in it. They go with the request, and no MCP session keeps them."""
    if caller.owner is None:
        return {**scope, SCOPES: ()}
    # The SDK gives a session only to the `user` who opened it, so nobody else can read its stream or answer for it.
    user = AuthenticatedUser(AccessToken(token="", client_id=caller.owner, scopes=[]))
    return {**scope, SCOPES: caller.scopes, "user": user}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def serve_http(
    toolbox: Toolbox,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    identify: ScopesHook[Request] | None = None,
    name: str = "skills-di",
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    authorization_servers: Sequence[str] = (),
) -> None:
    """Open the toolbox and serve it at `http://host:port/mcp` until interrupted or cancelled.

    The other options are those of `MCPApp`. If clients use a host name other than loopback's, put that name in
    `allowed_hosts`.

    Raises:
        UsageError: The server cannot listen on the address.
    """
    require_values(host=host, port=port)
    app = MCPApp(
        toolbox,
        identify=identify,
        name=name,
        allowed_hosts=allowed_hosts,
        allowed_origins=allowed_origins,
        authorization_servers=authorization_servers,
    )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error}. Choose another host or port.") from None
    # Connections inherit this. Without it, a reply that is written in two parts waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    routed = Starlette(routes=[Route("/mcp", app), Route(f"{WELL_KNOWN}/mcp", app)], lifespan=app.lifespan)
    # Event streams stay open for as long as their clients like, so shutdown cannot wait for them all.
    config = uvicorn.Config(routed, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    with listener:
        # Opened here too, so that a failed set-up is the caller's exception and not a line in uvicorn's log.
        async with toolbox:
            await _serve(_WebServer(config, app._end_listening), listener)  # noqa: SLF001


class _WebServer(uvicorn.Server):
    """It ends the streams on which clients listen for changes, for which it would otherwise wait when it stops."""

    def __init__(self, config: uvicorn.Config, end_listening: Callable[[], None]) -> None:
        super().__init__(config)
        self._end_listening = end_listening

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._end_listening()
        await super().shutdown(sockets)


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
