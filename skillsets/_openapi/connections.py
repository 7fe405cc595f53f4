"""An agent's connections to its APIs. Credentials travel with each request, so tenants leave nothing here."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import httpx2

from skills_di import lifetime

# With a limit on open connections, one tenant's slow server would hold up everyone else.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)


class Connections:
    """Bare transports, not a client: they have no cookies, redirects or .netrc, and log no address."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._proxies = getproxies()
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    @asynccontextmanager
    async def send(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        proxy = self._proxy_for(request.url)
        async with AsyncExitStack() as stack:
            if asyncio.get_running_loop() is not self._loop:  # A connection belongs to the loop that opened it.
                transport = await stack.enter_async_context(self._new_transport(proxy))
            elif (kept := self._transports.get(proxy)) is None:
                transport = self._transports[proxy] = self._new_transport(proxy)
            else:
                transport = kept
            async with aclosing(await transport.handle_async_request(request)) as response:
                response.request = request
                yield response

    async def aclose(self) -> None:
        for transport in list(self._transports.values()):
            await transport.aclose()

    def _proxy_for(self, url: httpx2.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass(url.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _new_transport(self, proxy: str | None) -> httpx2.AsyncHTTPTransport:
        certificates = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        return httpx2.AsyncHTTPTransport(verify=certificates, limits=_LIMITS, proxy=proxy)


@lru_cache(maxsize=1)
def _certificates(*settings: str | None) -> ssl.SSLContext:
    """Slow to load, so they are kept until the environment names others."""
    return httpx2.create_ssl_context()


@lifetime("agent")
async def api_connections() -> AsyncIterator[Connections]:
    """They close with the agent or their event loop. The next loop, or a forked child, gets its own."""
    async with aclosing(Connections()) as connections:
        yield connections
