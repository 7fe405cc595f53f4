"""The connections of an event loop, shared by every model on it and closed with it."""

import asyncio
import os
from collections.abc import AsyncGenerator
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from skills_di.models.http.direct import DirectTransport
    from skills_di.models.http.sdk import SdkTransport

_BURST = 64

_pools: dict[asyncio.AbstractEventLoop, "Pool"] = {}


async def current_pool() -> "Pool":
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        for other in list(_pools):
            if other.is_closed():  # by hand, without shutdown_asyncgens()
                _pools.pop(other, None)
        pool = _pools[loop] = Pool()
        await anext(pool.lifetime)
    return pool


class Pool:
    """Admits requests and gives each its transport. Keys travel with requests, so tenants add nothing here."""

    def __init__(self) -> None:
        self._direct: DirectTransport | None = None
        self._sdk: SdkTransport | None = None
        self._goes_direct = lru_cache(maxsize=256)(_goes_direct)
        self._sockets = asyncio.Semaphore(_socket_budget())
        self._turnstile = asyncio.Lock()
        self._active = 0
        self.lifetime = self._live(asyncio.get_running_loop())

    async def __aenter__(self) -> None:
        """Wait, with no time limit, until one more request may start."""
        await self._sockets.acquire()
        try:
            if self._active >= _BURST:
                # Thousands of requests started in one pass of the loop would use up each other's connect timeouts.
                async with self._turnstile:
                    await asyncio.sleep(0)
        except BaseException:
            self._sockets.release()
            raise
        self._active += 1

    async def __aexit__(self, *exception: object) -> None:
        self._active -= 1
        self._sockets.release()

    def transport(self, url: str) -> "DirectTransport | SdkTransport":
        if self._goes_direct(url):
            if self._direct is None:
                from skills_di.models.http.direct import DirectTransport

                self._direct = DirectTransport()
            return self._direct
        if self._sdk is None:
            from skills_di.models.http.sdk import SdkTransport

            self._sdk = SdkTransport()
        return self._sdk

    async def _live(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        # A loop has no shutdown hook, but asyncio.run closes every suspended async generator while it still runs.
        try:
            yield
        finally:
            _pools.pop(loop, None)
            for transport in (self._direct, self._sdk):
                if transport is not None:
                    await transport.close()


def _goes_direct(url: str) -> bool:
    """True if aiohttp would do just as the SDK does. They differ on proxies."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxied = {parts.scheme, "all"} & getproxies().keys() and not proxy_bypass(parts.netloc)
    return not proxied


def _socket_budget() -> int:
    """Half of the files that the process may open: the rest are the application's."""
    most = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return most // 2 if most > 1 else 1000
