"""Requests straight through aiohttp, for a fraction of the SDK's CPU."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import aclosing
from functools import lru_cache, partial
from io import BytesIO
from itertools import count

import aiohttp
from yarl import URL

from skills_di.errors import ModelError
from skills_di.models.http import policy
from skills_di.models.http.bodies import Receiver, beginning, limited, pump, whole
from skills_di.models.http.failures import connection_error, status_error

_SEND_BUFFER = 60_000
_KEEP_ALIVE_SERVERS = 128
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)
_parse = lru_cache(maxsize=256)(URL)


class DirectTransport:
    """One event loop's aiohttp connections.

    aiohttp has no limit on idle connections, and every tenant may have a server of its own. So only so many servers at
    a time have theirs kept open.
    """

    def __init__(self) -> None:
        self._keeping = _new_session(aiohttp.TCPConnector(limit=0, keepalive_timeout=policy.KEEP_ALIVE_SECONDS))
        self._closing = _new_session(aiohttp.TCPConnector(limit=0, force_close=True))
        self._last_used: OrderedDict[tuple[str, str], float] = OrderedDict()
        """For each server whose connections are kept, oldest first."""

    async def post(self, url: str, headers: Mapping[str, str], body: bytes, stream: bool, receive: Receiver) -> None:
        """Pass on the response's body: whole, or with `stream` as it comes. A stream that has begun is not retried."""
        for attempt in count():
            try:
                response = await self._send(url, headers, body)
                if response.status < 300 and stream:
                    break
                async with response:
                    if response.status < 300:
                        content = await whole(response.content.iter_any())
                        break
                    delay = policy.retry_delay(attempt, response.status, response.headers)
                    if delay is None:
                        raise status_error(response.status, await beginning(response.content.iter_any()))
            except _FAILURES as error:
                if attempt >= policy.RETRIES:
                    raise _explained(error) from error
                delay = policy.backoff(attempt)
            await asyncio.sleep(delay)
        # Outside the `try`, so that the receiver's errors are not taken for the connection's.
        if stream:
            await pump(_streamed(response), receive)
        else:
            receive(content)

    async def _send(self, url: str, headers: Mapping[str, str], body: bytes) -> aiohttp.ClientResponse:
        tls = policy.tls_context() if url.startswith("https") else True
        target = _parse(url)
        session = self._session_for(target)
        guard = (partial(_keep_key_for, target),) if policy.KEY_HEADER in headers else None
        if len(body) < _SEND_BUFFER:
            return await session.post(target, headers=headers, data=body, ssl=tls, middlewares=guard)
        # aiohttp wants a large body as a file, and has no timeout for a server that stops reading it.
        async with asyncio.timeout(policy.CONNECT_SECONDS + policy.READ_SECONDS):
            return await session.post(target, headers=headers, data=BytesIO(body), ssl=tls, middlewares=guard)

    def _session_for(self, url: URL) -> aiohttp.ClientSession:
        server, now = (url.scheme, url.raw_authority), time.monotonic()
        if server not in self._last_used and len(self._last_used) >= _KEEP_ALIVE_SERVERS:
            if now - next(iter(self._last_used.values())) < policy.KEEP_ALIVE_SECONDS:
                return self._closing
            self._last_used.popitem(last=False)
        self._last_used[server] = now
        self._last_used.move_to_end(server)
        return self._keeping

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()


async def _streamed(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
    try:
        async with response, aclosing(limited(response.content.iter_any())) as chunks:
            async for chunk in chunks:
                yield chunk
    except _FAILURES as error:
        raise _explained(error) from error


def _explained(failure: Exception) -> ModelError:
    return connection_error(failure, timed_out=isinstance(failure, TimeoutError))


def _keep_key_for(
    first: URL, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> Awaitable[aiohttp.ClientResponse]:
    if (request.url.scheme, request.url.raw_authority) != (first.scheme, first.raw_authority):
        request.headers.popall(policy.KEY_HEADER, None)
    return handler(request)


def _new_session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=policy.CONNECT_SECONDS, sock_read=policy.READ_SECONDS),
    )
