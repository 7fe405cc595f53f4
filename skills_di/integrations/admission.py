"""What every ASGI app here checks before it serves a request: its host, origin and size, and who sent it."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Send

from skills_di.errors import DeclarationError, ScopeMismatch
from skills_di.injection.implicit import Implicit
from skills_di.injection.scopes import read_scopes
from skills_di.injection.state import Override
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import ScopesHook, View, ask_hook, checked_hook

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Caller(NamedTuple):
    scopes: tuple[Override, ...] = ()
    owner: str | None = None
    """The caller's whole identity, as text. None if the app has no `identify`."""


class Admission:
    """Each check raises Starlette's `HTTPException`, for the app to put in its protocol's form.

    An app calls `check`, wraps its `send` with `sharing`, answers any `preflight`, and then calls `identify`.

    Args:
        view: What is served, whose own identity a caller's must agree with.
        exposed: The headers of responses that a page's scripts may read.
    """

    def __init__(
        self,
        view: View,
        *,
        identify: ScopesHook[Request] | None,
        allowed_hosts: Sequence[str],
        allowed_origins: Sequence[str],
        body_bytes: int,
        exposed: Sequence[str] = (),
    ) -> None:
        require_values(allowed_hosts=allowed_hosts, allowed_origins=allowed_origins)
        if isinstance(allowed_hosts, str) or isinstance(allowed_origins, str):
            raise DeclarationError('allowed_hosts= and allowed_origins= take lists, as in ["example.com"].')
        self._view = view
        self._identify = checked_hook(identify, "identify")
        self._hosts = _on_any_port(*_LOOPBACK, *map(str.lower, allowed_hosts))
        self._origins = _on_any_port(*(f"http://{host}" for host in _LOOPBACK)) | set(map(str.lower, allowed_origins))
        self._body_bytes = body_bytes
        self._exposed = ", ".join(("WWW-Authenticate", *exposed))

    def check(self, request: Request) -> None:
        """Refuse a host that is not ours, which stops DNS rebinding, and a page that may not call us."""
        hosts, origins = request.headers.getlist("host"), request.headers.getlist("origin")
        if len(hosts) != 1 or not _is_among(hosts[0], self._hosts):
            raise HTTPException(421, "Invalid Host header. The server's allowed_hosts= must name it.")
        if len(origins) > 1 or (any(origins) and not self._allows_origin(origins[0])):
            raise HTTPException(403, "Invalid Origin header. The server's allowed_origins= must name it.")

    def _allows_origin(self, origin: str) -> bool:
        scheme = origin.lower().partition("://")[0]
        # `moz-extension://*` allows a browser's extensions. The same for http would allow every site.
        return _is_among(origin, self._origins) or (
            scheme not in ("http", "https") and f"{scheme}://*" in self._origins
        )

    def sharing(self, request: Request, send: Send) -> Send:
        """A `send` that lets the page which made a checked request read the response. Cookies are not invited."""
        if not (origin := request.headers.get("origin")):
            return send

        async def send_shared(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(raw=list(message.get("headers", ())))
                headers["access-control-allow-origin"] = origin
                headers["access-control-expose-headers"] = self._exposed
                headers.add_vary_header("Origin")
                message = {**message, "headers": headers.raw}
            await send(message)

        return send_shared

    def preflight(self, request: Request) -> Response | None:
        """The answer, if a browser is asking what it may send. It sends no credentials with that question."""
        if request.method != "OPTIONS" or "access-control-request-method" not in request.headers:
            return None
        headers = {
            "access-control-allow-methods": "GET, POST, DELETE",
            "access-control-allow-headers": request.headers.get("access-control-request-headers", ""),
            "access-control-max-age": "600",
        }
        return Response(status_code=204, headers=headers)

    async def identify(self, request: Request) -> Caller:
        if self._identify is None:
            return Caller()
        if not (overrides := read_scopes(await ask_hook(self._identify, request))):
            raise HTTPException(401, "This server needs to know who is asking.", {"WWW-Authenticate": "Bearer"})
        if not any(isinstance(override.key, Implicit) and override.key.identity for override in overrides):
            raise DeclarationError(
                "identify= returned scopes that bind no identity, so one caller's sessions and approvals cannot be "
                'told from another\'s. Bind one, as in Implicit[str]("user", identity=True).bind(...).'
            )
        try:
            return Caller(overrides, (await self._view.under(overrides).identity()).as_text())
        except ScopeMismatch:
            raise HTTPException(403, "This server is bound to another identity.") from None

    async def read_body(self, request: Request, receive: Receive) -> bytes:
        """One that is too large is refused as soon as that is known."""
        too_large = HTTPException(413, f"A request may have at most {self._body_bytes:,} bytes.")
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and float(declared) > self._body_bytes:
            raise too_large
        body = bytearray()
        try:
            async for chunk in Request(request.scope, receive).stream():
                body += chunk
                if len(body) > self._body_bytes:
                    raise too_large
        except ClientDisconnect:
            raise HTTPException(400, "The request was not sent in full.") from None
        return bytes(body)


def _on_any_port(*hosts: str) -> set[str]:
    return {*hosts, *(f"{host}:*" for host in hosts)}


def _is_among(given: str, allowed: set[str]) -> bool:
    before, _, port = given.lower().rpartition(":")
    return given.lower() in allowed or (port.isascii() and port.isdigit() and f"{before}:*" in allowed)
