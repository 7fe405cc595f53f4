"""Where a model's requests go, and with which credentials."""

import asyncio
import os
import re
from base64 import b64encode
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from contextvars import Context, ContextVar, copy_context
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from skills_di.errors import ModelError, UsageError
from skills_di.injection.secrets import Secrets
from skills_di.injection.values import causes_of
from skills_di.models.http.encoding import decode
from skills_di.models.http.pool import current_pool

if TYPE_CHECKING:
    from openai import AsyncOpenAI

Receiver = Callable[[bytes], bool]
"""Takes the next chunk of a response, and returns True once it needs no more."""

model_is_scoped: ContextVar[bool] = ContextVar("skills_di.model_is_scoped", default=False)
"""True during the `reply` of a model that a loader gave. Whenever it was made, its URL and key may be a tenant's."""

_HOSTED = "api.openai.com"
HOSTED_URL = f"https://{_HOSTED}/v1"
_ACCOUNT_HEADERS = ("authorization", "openai-organization", "openai-project")
_LONGEST_MESSAGE = 1000
_DRAIN_SECONDS = 1.0
_NO_SCOPED_KEY = "OPENAI_API_KEY is not used where a loader chose the URL or the key: give one with api_key=."


class Endpoint:
    """One path of an OpenAI-compatible API.

    A scoped URL gets none of the environment's headers. A scoped key goes without those that name an account.
    """

    def __init__(
        self,
        path: str,
        base_url: str,
        key: str,
        *,
        client: "AsyncOpenAI | None" = None,
        scoped_url: bool = False,
        scoped_key: bool = False,
    ) -> None:
        self._path, self._client, self._key = path, client, key.strip()
        self._scoped_url, self._scoped_key = scoped_url, scoped_key
        self._base = split_url(base_url)
        # HTTP libraries log and cache URLs, so a user and password travel in a header instead.
        self._where = self._base.netloc.rpartition("@")[2]
        self._url = self._base._replace(netloc=self._where, path=self._base.path.rstrip("/") + path).geturl()
        user, password = self._base.username or "", self._base.password or ""
        self._login = b64encode(unquote(f"{user}:{password}").encode()).decode() if user or password else ""
        self.url_secrets = (password or user, unquote(password or user), self._login)
        self.host = self._base.hostname or ""
        self.hosted = f".{self.host}".endswith(f".{_HOSTED}")

    async def post(self, body: bytes, stream: bool, receive: Receiver) -> None:
        """Send a request and pass its response to `receive`, whose exceptions come out unchanged."""
        if self._client is not None:
            from skills_di.models.http import sdk

            # As a mapping, because some clients (Azure's) route by what the body says.
            await _pump(sdk.post(self._client, self._path, stream, body=decode(body)), receive)
            return
        caller = copy_context()
        # Sockets and timers keep the context that they were made in, and shared ones outlive this caller.
        exchange = self._post_pooled(self._headers, body, stream, lambda chunk: caller.run(receive, chunk))
        await asyncio.create_task(exchange, context=Context())

    async def _post_pooled(self, headers: dict[str, str], body: bytes, stream: bool, receive: Receiver) -> None:
        async with (await current_pool()).transport(self._url) as transport:
            await _pump(transport.post(self._url, headers, body, stream), receive)

    def explain(self, model: str, error: ModelError) -> ModelError:
        """The error with where it happened, on one short line, and with no credentials in it or its causes."""
        secrets = Secrets()
        secrets.add([self._key, self.url_secrets, self._client.api_key if self._client else None])
        message, cause = secrets.hide(str(error)), error.__cause__
        if cause is not None and any(_shows(each, secrets) for each in (cause, *causes_of(cause))):
            cause = None
        message = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", message[:_LONGEST_MESSAGE]).strip()
        if error.status == 401 and self._scoped_url and not (self._key or self._login):
            message += f" {_NO_SCOPED_KEY}"
        explained = ModelError(f"model `{model}` at {self._where}: {message}", error.status)
        explained.__cause__ = cause
        return explained

    @cached_property
    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "skills-di"}
        if self._login or self._key:
            headers["Authorization"] = f"Basic {self._login}" if self._login else f"Bearer {self._key}"
        elif self.hosted and (self._scoped_url or self._scoped_key):
            raise ModelError(f"there is no API key. {_NO_SCOPED_KEY}")
        elif self.hosted:
            raise ModelError(
                "there is no API key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server that needs none."
            )
        for name, value in () if self._scoped_url else _environment_headers():
            if not (self._scoped_key and name.lower() in _ACCOUNT_HEADERS):
                headers.setdefault(name, value)
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ModelError(f"the value for the {name} header has a line break or a character outside ASCII.")
        return headers


def _environment_headers() -> Iterator[tuple[str, str]]:
    for name, variable in (("OpenAI-Organization", "OPENAI_ORG_ID"), ("OpenAI-Project", "OPENAI_PROJECT_ID")):
        if value := os.environ.get(variable):
            yield name, value
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            yield name.strip().title(), value.strip()


def split_url(base_url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    # The URL is left out, since it may hold a password.
    raise UsageError("base_url (or OPENAI_BASE_URL) must be an http or https URL, such as http://localhost:8080/v1.")


async def _pump(chunks: AsyncGenerator[bytes], receive: Receiver) -> None:
    async with aclosing(chunks):
        async for chunk in chunks:
            if receive(chunk):
                # Only a response read to its end frees its connection for reuse, but the reply does not depend on it.
                with suppress(TimeoutError, ModelError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        async for _ in chunks:
                            pass
                return


def _shows(error: BaseException, secrets: Secrets) -> bool:
    text = f"{error} {error!r}"
    return secrets.hide(text) != text
