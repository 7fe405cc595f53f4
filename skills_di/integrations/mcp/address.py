"""`Address`: where an MCP server is, with one set of credentials, and which parts of those are secret."""

import hashlib
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from skills_di.errors import DeclarationError
from skills_di.injection.secrets import Secrets

SHAPES = (
    'an MCP server is an http(s) URL, which may have headers=, or a list such as ["python", "server.py"], '
    "which may have env=."
)
_PLAIN_HEADER = re.compile(r"accept(-.*)?|content-.*|user-agent|host|origin|(x-)?mcp-.*", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"auth|token|key|secret|pass|pwd|cred|cookie|session|bearer|jwt|dsn|private|(^|[_-])(pat|sig|signature|code)$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_SHORTEST_KEY_IN_PATH = 16


@dataclass(frozen=True, repr=False)
class Address:
    server: str | tuple[str, ...]
    """A URL, or a command and its arguments."""
    settings: tuple[tuple[str, str], ...]
    """Its headers, or its environment."""
    marked: tuple[str, ...] = ()
    """The values that were given as `SecretStr`."""

    @cached_property
    def digest(self) -> bytes:
        """For remembering something about it without its credentials."""
        return hashlib.sha256(ascii((self.server, self.settings)).encode()).digest()

    @property
    def label(self) -> str:
        """Without the arguments, the path or the user, any of which may hold a key."""
        if isinstance(self.server, str):
            return f"at {urlsplit(self.server).netloc.rpartition('@')[2]!s:.200}"
        return f"`{self.server[0]}`"

    @cached_property
    def everything(self) -> Secrets:
        """All that might be a credential. It is hidden in logs and errors, where hiding too much costs nothing."""
        secrets = Secrets()
        secrets.add([*self._credentials, *(value for _, value in self.settings)])
        if isinstance(self.server, str):
            secrets.add([value for _, value in parse_qsl(urlsplit(self.server).query)])
        return secrets

    def credentials(self, public: Collection[object] = ()) -> list[str]:
        """What is hidden in results. A tenant's own id, which is `public`, is no credential even in a header."""
        return [text for text in self._credentials if text not in public or text in self.marked]

    @cached_property
    def _credentials(self) -> list[str]:
        headers = self.settings if isinstance(self.server, str) else ()
        presumed = (_parts_of(name, value) for name, value in headers if not _PLAIN_HEADER.fullmatch(name))
        return [*self.sure_credentials, *chain.from_iterable(presumed)]

    @cached_property
    def sure_credentials(self) -> list[str]:
        """Without the headers whose names do not say that they are one."""
        found = list(self.marked)
        for name, value in self.settings:
            if _CREDENTIAL.search(name):
                found += _parts_of(name, value)
            found += _PASSWORD_IN_URL.findall(value)
        if isinstance(self.server, str):
            url = urlsplit(self.server)
            found += (unquote(part) for part in (url.password or url.username,) if part)
            found += (value for name, value in parse_qsl(url.query) if _CREDENTIAL.search(name))
            found += (unquote(part) for part in url.path.split("/") if len(part) >= _SHORTEST_KEY_IN_PATH)
        return found


def _parts_of(name: str, value: str) -> Iterator[str]:
    """A server may quote the token without `Bearer`, or one cookie of several."""
    yield value
    if name.lower() == "cookie":
        yield from (cookie.partition("=")[2] for cookie in value.split(";"))
    elif len(words := value.split()) == 2:
        yield words[1]


def read_address(server: Any, headers: Any, env: Any) -> Address:
    """Its errors never quote a value."""
    marked: list[str] = []

    def text(value: Any) -> Any:
        if hasattr(value, "get_secret_value"):
            marked.append(value := value.get_secret_value())
        return value

    server = text(server)
    if isinstance(server, str) and _is_url(server := server.strip()) and env is None:
        what, settings = "headers", headers
    elif isinstance(server, list | tuple) and server and headers is None:
        what, settings, server = "env", env, tuple(map(str, server))
    else:
        raise DeclarationError(SHAPES)
    if not isinstance(settings, Mapping | None):
        raise DeclarationError(f"{what}= takes a dict, or a loader of one, not a {type(settings).__name__}.")
    pairs = {}
    for name, given in (settings or {}).items():
        if not (isinstance(name, str) and isinstance(value := text(given), str)):
            raise DeclarationError(f"{what}= maps names to text, and the value of {name!r:.100} is none.")
        # A key that was read from a file often ends with a newline.
        pairs[name] = value.strip() if what == "headers" else value
        if what == "headers" and not (pairs[name].isascii() and pairs[name].replace("\t", "").isprintable()):
            raise DeclarationError(f"the header {name!r:.100} has a line break or another character that is not ASCII.")
    return Address(server, tuple(sorted(pairs.items())), tuple(marked))


def _is_url(text: str) -> bool:
    try:
        return text.startswith(("http://", "https://")) and bool(urlsplit(text).hostname) and text.isprintable()
    except ValueError:
        return False


talking_to: ContextVar[Address | None] = ContextVar("skills_di.mcp_address", default=None)


def _hide_credentials(record: logging.LogRecord) -> bool:
    """The HTTP client logs each URL, and the SDK each message. Other users of those libraries are left alone."""
    if (address := talking_to.get()) is not None:
        record.msg, record.args = address.everything.hide(record.getMessage()), None
        if record.exc_info:
            record.exc_text = address.everything.hide(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
    return True


for _library in ("httpx2", "httpcore2.http11", "client", "mcp.client.streamable_http", "mcp.client.stdio"):
    logging.getLogger(_library).addFilter(_hide_credentials)
