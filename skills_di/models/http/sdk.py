"""Requests through the openai SDK, without its costly typed layer."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from heapq import heappop, heappush
from http.cookiejar import CookieJar, DefaultCookiePolicy
from itertools import count
from typing import Any

import httpx2
import openai

from skills_di.errors import ModelError
from skills_di.models.http import policy
from skills_di.models.http.bodies import Receiver, beginning, limited, pump, whole
from skills_di.models.http.failures import connection_error, status_error

_CONNECTIONS_PER_CLIENT = 16
_KEEP_ALIVE_CLIENTS = 8


async def post(client: Any, url: str, stream: bool, **request: Any) -> AsyncGenerator[bytes]:
    """Yield the response's body: whole, or with `stream` as it comes. The client is OpenAI's or Anthropic's."""
    for attempt in count():
        response = None
        try:
            # Otherwise the SDK would read the body itself, however large.
            response = await client.post(url, cast_to=httpx2.Response, stream=True, **request)
            async with aclosing(response), aclosing(response.aiter_bytes()) as source:
                if not stream:
                    yield await whole(source)
                    return
                async with aclosing(limited(source)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            return
        except ModelError:
            raise
        # Once a response has begun the SDK wraps nothing, and a caller's client may be on any HTTP library.
        except Exception as error:
            if isinstance(status := getattr(error, "status_code", None), int):
                raise status_error(status, _body(error)) from error
            if response is None or stream or attempt >= client.max_retries:
                cause = error.__cause__ or error
                timed_out = any("Timeout" in type(each).__name__ for each in (error, cause))
                raise connection_error(cause, timed_out=timed_out) from error
        await asyncio.sleep(policy.backoff(attempt))


def _body(error: Any) -> bytes:
    try:
        return bytes(error.response.content[: policy.ERROR_BYTES])
    except (RuntimeError, AttributeError):  # The SDK does not wait for the body of every 429.
        return b""


async def _guard(response: Any) -> None:
    """Runs before the SDK reads the whole of an error's body, and before httpx reads and follows a redirect."""
    if response.is_success:
        return
    source = response.aiter_bytes

    async def only_the_beginning() -> AsyncGenerator[bytes]:
        async with aclosing(response), aclosing(source()) as chunks:
            body = await beginning(chunks)
        yield body

    response.aiter_bytes = only_the_beginning
    if response.has_redirect_location:
        here = response.request.url
        there = here.join(response.headers["location"])
        if (there.scheme, there.netloc) != (here.scheme, here.netloc):
            response.request.headers.pop(policy.KEY_HEADER, None)


class SdkTransport:
    """One event loop's SDK clients, which hold no key or URL of their own.

    A client's pool scans all of its connections and waiters for each request. So there are as many small clients as
    the load needs, and a request takes the first that has room.
    """

    def __init__(self) -> None:
        self._clients: list[openai.AsyncOpenAI] = []
        self._room: list[int] = []
        """A heap that holds a client's index once for each further request that it can take."""

    async def post(self, url: str, headers: Mapping[str, str], body: bytes, stream: bool, receive: Receiver) -> None:
        """Pass on the response's body: whole, or with `stream` as it comes."""
        if not self._room:
            self._clients.append(_new_client(keep_alive=len(self._clients) < _KEEP_ALIVE_CLIENTS))
            self._room = [len(self._clients) - 1] * _CONNECTIONS_PER_CLIENT
        index = heappop(self._room)
        options = {"headers": _only(headers, self._clients[index])}
        try:
            await pump(post(self._clients[index], url, stream, content=body, options=options), receive)
        finally:
            heappush(self._room, index)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()


def _only(headers: Mapping[str, str], client: openai.AsyncOpenAI) -> dict[str, str | openai.Omit]:
    """These headers, and none that the client took from the environment: it would send those to any URL."""
    own = {name for name in map(str.lower, client.default_headers) if not name.startswith("x-stainless-")}
    unwanted = {"authorization", *own}.difference(map(str.lower, headers))
    return {**dict.fromkeys(unwanted, openai.omit), **headers}


def _new_client(*, keep_alive: bool) -> openai.AsyncOpenAI:
    # Idle connections expire only when their client is next used, so the clients of a rare burst keep none.
    limits = httpx2.Limits(
        max_connections=_CONNECTIONS_PER_CLIENT,
        max_keepalive_connections=_CONNECTIONS_PER_CLIENT if keep_alive else 0,
        keepalive_expiry=policy.KEEP_ALIVE_SECONDS,
    )
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return openai.AsyncOpenAI(
        api_key="sent with each request",
        timeout=httpx2.Timeout(policy.READ_SECONDS, connect=policy.CONNECT_SECONDS),
        max_retries=policy.RETRIES,
        http_client=openai.DefaultAsyncHttpxClient(
            limits=limits, cookies=no_cookies, verify=policy.tls_context(), event_hooks={"response": [_guard]}
        ),
    )
