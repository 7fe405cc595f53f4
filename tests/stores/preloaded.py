"""A WSGI application that uses its store when it is imported, and so before a preloading server forks."""

import asyncio
import os

from skills_di.stores import Row, open_store

OWNER = "{}"
store = open_store(os.environ["STORE_URL"])


async def turn(name):
    lease, _ = await store.backend.acquire(name, OWNER, 600, None, None)
    await store.backend.append(lease, [Row("messages", {"content": name})], release=True)
    return [row.data["content"] for row in store.read(name, OWNER).rows]


asyncio.run(turn("master"))


def app(environ, start_response):
    start_response("200 OK", [])
    return [" ".join([str(os.getpid()), *asyncio.run(turn(environ["PATH_INFO"][1:]))]).encode()]
