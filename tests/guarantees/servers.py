"""Servers and clients that take long to start, and hold nothing of one test for the next."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

from skills_di.stores import open_store
from tests.integrations.hosts import openai_client
from tests.integrations.mcp_peers import listening
from tests.support.fake_openai import FakeOpenAI


@asynccontextmanager
async def in_own_task(manager):
    """Enter and leave `manager` in one task, as anyio requires, whichever tasks enter and leave this block."""
    entered, leaving = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():
        async with manager as value:
            entered.set_result(value)
            await leaving.wait()

    holding = asyncio.create_task(hold())
    await asyncio.wait([entered, holding], return_when=asyncio.FIRST_COMPLETED)
    try:
        yield entered.result() if entered.done() else holding.result()
    finally:
        leaving.set()
        await holding


class Servers:
    """Each one starts when a test first needs it."""

    def __init__(self, folder):
        self.folder = folder
        self._stack = AsyncExitStack()
        self._started = {}
        self._apps, self._numbers = {}, count()

    async def close(self):
        await self._stack.aclose()

    async def _once(self, start):
        if start.__name__ not in self._started:
            self._started[start.__name__] = asyncio.create_task(start())
        return await self._started[start.__name__]

    async def openai(self):
        """The scripted model's server, and the official client of it."""

        async def openai():
            fake = self._stack.enter_context(FakeOpenAI())
            return fake, await self._stack.enter_async_context(openai_client(fake))

        return await self._once(openai)

    async def database(self):
        """A store in a SQLite file."""

        async def database():
            store = open_store(f"sqlite:///{self.folder / 'sessions.db'}")
            self._stack.callback(store.close)
            return store

        return await self._once(database)

    async def temporal(self, address):
        async def temporal():
            from temporalio.client import Client

            return await Client.connect(address)

        return await self._once(temporal)

    @asynccontextmanager
    async def mounted(self, app, lifespan):
        """Serve an MCP app for the length of the block, and yield its URL."""

        async def http():
            return await self._stack.enter_async_context(in_own_task(listening(self._route())))

        url, number = await self._once(http), str(next(self._numbers))
        self._apps[f"/mcp/{number}"] = app
        async with in_own_task(lifespan):
            yield f"{url}/{number}"

    def _route(self):
        async def route(scope, receive, send):
            if scope["type"] == "http":
                await self._apps[scope["path"]](scope | {"path": "/mcp", "raw_path": b"/mcp"}, receive, send)

        return route
