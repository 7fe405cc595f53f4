"""Where a model's requests go, and with which credentials."""

import asyncio
import inspect
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from contextvars import Context, copy_context
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from skills_di.errors import ModelError, UsageError
from skills_di.models.http.encoding import decode
from skills_di.models.http.pool import current_pool

if TYPE_CHECKING:
    from openai import AsyncOpenAI

Receiver = Callable[[bytes], bool]
"""Takes the next chunk of a response, and returns True once it needs no more."""

_HOSTED = "api.openai.com"
_LONGEST_MESSAGE = 1000
_DRAIN_SECONDS = 1.0


class Endpoint:
    """One path of an OpenAI-compatible API. What the arguments leave out is read from the environment at once."""

    def __init__(self, path: str, base_url: str | None, api_key: str | None, client: "AsyncOpenAI | None") -> None:
        if client is not None:
            if not inspect.iscoroutinefunction(getattr(client, "post", None)):
                raise UsageError(f"client= takes an openai.AsyncOpenAI, not a {type(client).__name__}.")
            if base_url is not None or api_key is not None:
                raise UsageError("client= is used as it is: set base_url and api_key on the client.")
            base_url, api_key = str(client.base_url), ""
        self._path, self._client = path, client
        self._key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        self._base = _split(base_url or os.environ.get("OPENAI_BASE_URL") or f"https://{_HOSTED}/v1")
        self._url = self._base._replace(path=self._base.path.rstrip("/") + path).geturl()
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
        secrets = [self._key, self._base.password, self._client.api_key if self._client else None]
        # Placeholder keys such as "none" are no secret, and hiding them would garble the message.
        message, cause = str(error), error.__cause__
        for secret in (each for each in secrets if each and len(each) >= 8):
            message = message.replace(secret, "[hidden]")
            cause = None if _shows(cause, secret) else cause
        message = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", message[:_LONGEST_MESSAGE]).strip()
        where = self._base.netloc.rpartition("@")[2]
        explained = ModelError(f"model `{model}` at {where}: {message}", error.status)
        explained.__cause__ = cause
        return explained

    @cached_property
    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "skills-di"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        elif self.hosted:
            raise ModelError(
                "there is no API key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server that needs none."
            )
        for name, variable in (("OpenAI-Organization", "OPENAI_ORG_ID"), ("OpenAI-Project", "OPENAI_PROJECT_ID")):
            if value := os.environ.get(variable):
                headers[name] = value
        for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                headers.setdefault(name.strip().title(), value.strip())
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ModelError(f"the value for the {name} header has a line break or a character outside ASCII.")
        return headers


def _split(base_url: str) -> SplitResult:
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


def _shows(error: BaseException | None, secret: str) -> bool:
    """True if the secret is in the text of this error or of any that led to it."""
    return error is not None and (
        secret in f"{error} {error!r}" or _shows(error.__cause__ or error.__context__, secret)
    )
