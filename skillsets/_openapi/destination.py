"""Where requests go and with which headers: values or loaders, checked with errors that never quote them."""

import base64
import binascii
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
from fast_depends.dependencies import Dependant

from skills_di import IgnoreDepends, Implicit, scope
from skills_di.errors import DeclarationError
from skillsets._openapi.connections import Connections, api_connections
from skillsets._plain_arguments import require_values

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]*")
_PUBLIC_HEADER = re.compile(r"accept(-.*)?|content-type|user-agent|.*version", re.IGNORECASE)
"""Their values, such as a date, turn up in replies, where hiding them would spoil the data."""
_CONNECTIONS = IgnoreDepends(api_connections)
_secrets = Implicit[list[str]]("openapi_credentials", secret=True)


class Destination(NamedTuple):
    url: httpx2.URL | None
    """None leaves it to the document."""
    headers: dict[str, str]
    connections: Connections


def destination_loader(base_url: Any, headers: Any) -> Callable[..., Destination]:
    """One loader for both options, so that whatever they depend on is checked and scoped as a tool's own would be."""
    url_varies = _is_loader(base_url)
    if not url_varies and base_url is not None:
        checked_url(base_url)
    if not _is_loader(headers) and headers is not None:
        headers = checked_headers(headers)
    its_url, its_headers = _marker(base_url), _marker(headers)

    def destination(base_url: Any = its_url, headers: Any = its_headers, pool: Any = _CONNECTIONS) -> Destination:
        if url_varies and base_url is None:
            raise DeclarationError("the loader of `base_url` gave None. Give a URL, or raise a ToolError.")
        url = None if base_url is None else checked_url(base_url)
        checked = checked_headers({} if headers is None else headers)
        secrets = [str(_revealed(base_url)).strip().rstrip("/"), str(url).rstrip("/")] if url_varies else []
        if url is not None:
            secrets += [url.password or url.username, *url.params.values()]
            if url.userinfo and "authorization" not in map(str.lower, checked):
                checked["Authorization"] = (
                    "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
                )
            url = url.copy_with(userinfo=b"")
        keep_secret([*secrets, *header_secrets(checked)])
        return Destination(url, checked, pool)

    return destination


def keep_secret(texts: list[str]) -> None:
    # A secret implicit that has been bound during a call is hidden from then on, wherever the framework hides any.
    if texts:
        with scope([_secrets.bind(texts)]):
            pass


def _is_loader(given: Any) -> bool:
    return callable(given) or isinstance(given, Dependant) or hasattr(given, "dependency")  # FastAPI's marker too.


def _marker(given: Any) -> Any:
    """A plain value stays as it is, and becomes the parameter's default."""
    return IgnoreDepends(given) if callable(given) else given


def _revealed(value: Any) -> Any:
    return value.get_secret_value() if hasattr(value, "get_secret_value") else value


def absolute_url(given: Any) -> httpx2.URL | None:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(said := str(_revealed(given)).strip())
        if (
            url.scheme in ("http", "https")
            and url.host
            and not re.search(r"[{}\s]", said)
            and 0 < (url.port or 1) < 2**16
        ):
            return url.copy_with(fragment=None)
    return None


def checked_url(given: Any) -> httpx2.URL:
    if (url := absolute_url(given)) is None:
        raise DeclarationError("`base_url` must be http:// or https://, a host and perhaps a path.")
    return url


def checked_headers(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise DeclarationError(f"`headers` maps names to text, or is a loader of that. It is a {type(given).__name__}.")
    headers = {}
    for name, value in given.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise DeclarationError("a name in `headers` has characters that no header's name has.")
        require_values(**{f"headers[{name!r}]": value})
        if (value := _revealed(value)) is None:
            continue
        # A key that was read from a file often ends in a newline.
        if not isinstance(value, str | int) or not _HEADER_VALUE.fullmatch(said := str(value).strip()):
            raise DeclarationError(f"the header `{name}` must be text on one line.")
        headers[name] = said
    return headers


def header_secrets(headers: Mapping[str, str]) -> Iterator[str]:
    """A server that quotes a credential seldom quotes the whole header."""
    for name, value in headers.items():
        if _PUBLIC_HEADER.fullmatch(name):
            continue
        scheme, _, token = value.partition(" ")
        yield from (value, token.strip())
        yield from (part.partition("=")[2].strip(' "') for part in re.split("[;,]", value))
        if scheme.lower() == "basic":
            with suppress(binascii.Error, ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                yield password or user
