"""Telling a client that has no token where to get one: OAuth's protected resource metadata, RFC 9728."""

from collections.abc import Mapping, Sequence

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skills_di.errors import DeclarationError
from skills_di.plain_arguments import require_values

WELL_KNOWN = "/.well-known/oauth-protected-resource"
_QUERY = "oauth-protected-resource"


class Discovery:
    """The metadata is at its well-known path. Where the app around `app` keeps that path, it is at `?_QUERY`."""

    def __init__(self, app: object, authorization_servers: Sequence[str]) -> None:
        require_values(authorization_servers=authorization_servers)
        if isinstance(authorization_servers, str) or not all(
            isinstance(server, str) and server.startswith(("https://", "http://")) for server in authorization_servers
        ):
            raise DeclarationError('authorization_servers= takes a list of URLs, as in ["https://login.example.com"].')
        self._app = app
        self._servers = list(authorization_servers)

    def metadata(self, request: Request) -> Response | None:
        """The answer, if this request is for the metadata."""
        url = request.url
        if request.method != "GET" or not (url.path.startswith(WELL_KNOWN) or url.query == _QUERY):
            return None
        resource = url.replace(path=url.path.removeprefix(WELL_KNOWN), query="")
        servers = {"authorization_servers": self._servers} if self._servers else {}
        return JSONResponse({"resource": str(resource), **servers, "bearer_methods_supported": ["header"]})

    def challenge(self, request: Request, given: Mapping[str, str] | None) -> dict[str, str]:
        """The headers of a 401, with the metadata's address in a Bearer challenge that lacks one."""
        headers = {name.lower(): value for name, value in (given or {}).items()}
        challenge = headers.setdefault("www-authenticate", "Bearer").strip()
        if challenge.lower().startswith("bearer") and "resource_metadata" not in challenge:
            separator = ", " if " " in challenge else " "
            headers["www-authenticate"] = f'{challenge}{separator}resource_metadata="{self._address(request)}"'
        return headers

    def _address(self, request: Request) -> str:
        path = request.scope.get("raw_path", b"").decode("latin-1") or request.url.path
        url = request.url.replace(path=path.replace('"', "%22").replace("\\", "%5C"), query="", fragment="")
        well_known = WELL_KNOWN + url.path.removesuffix("/" if url.path == "/" else "")
        router = request.scope.get("router")
        if router is None or any(
            getattr(route, "endpoint", None) is self._app and route.path == well_known for route in router.routes
        ):
            return str(url.replace(path=well_known))
        return str(url.replace(query=_QUERY))
