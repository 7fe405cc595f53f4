"""Client CPU on PostgreSQL: for one statement through each driver, and for all that a served turn asks of its store."""

import asyncio
import json
import tempfile
from contextlib import AsyncExitStack

import asyncpg
import psycopg

from skills_di.stores import Row, open_store
from skills_di.stores.backend import Checkpoint
from skills_di.stores.sql.pipeline import Pipeline, Statement
from tests.benchmarks.method import Figure, compare
from tests.support.postgres import new_database

AT_ONCE, WINDOW = 8, 20
MESSAGE = {"role": "user", "content": "A sentence of about the length that people write in a chat. " * 2}


async def one_statement(url, stack):
    """Each driver gets a connection of its own, and a prepared statement."""
    plain = await stack.enter_async_context(await psycopg.AsyncConnection.connect(url, autocommit=True))
    fast = await asyncpg.connect(url)
    stack.push_async_callback(fast.close)
    ours, statement = Pipeline(psycopg.connect(url), 10), Statement(b"echo", b"SELECT $1", [25], [0])
    stack.callback(ours.close)

    async def through_psycopg():
        return (await (await plain.execute("SELECT %s::text", ["x"], prepare=True)).fetchone())[0]

    async def through_pq():
        ours.send([(statement, [b"x"], True)], 10)
        return (await ours.finished())[0][0][0]

    contestants = {
        "psycopg": through_psycopg,
        "asyncpg": lambda: fast.fetchval("SELECT $1::text", "x"),
        "pq": through_pq,
    }
    return await compare(contestants, "x")


async def by_hand(url, stack):
    """One read and four inserts, with no owner, lease or decoding."""
    pool = await stack.enter_async_context(asyncpg.create_pool(url, reset=lambda _: asyncio.sleep(0)))
    await pool.execute("CREATE TABLE chats (chat text, n bigserial, data text, PRIMARY KEY (chat, n))")
    add = "INSERT INTO chats (chat, data) VALUES ($1, $2)"
    await pool.executemany(add, [(str(chat), json.dumps(MESSAGE)) for chat in range(AT_ONCE)] * WINDOW)

    async def turn(chat):
        found = await pool.fetch("SELECT data FROM chats WHERE chat = $1 ORDER BY n DESC LIMIT $2", chat, WINDOW)
        for _ in range(4):
            await pool.execute(add, chat, json.dumps(MESSAGE))
        return len(found)

    return turn


async def by_store(url, stack):
    """A read, the lease, and four commits of two rows, the last with a checkpoint."""
    backend, rows = open_store(url).backend, [Row("messages", MESSAGE), Row("progress", {"event": "turn"})]
    stack.push_async_callback(backend.close)
    for chat in range(AT_ONCE):
        lease, _ = await backend.acquire(str(chat), "{}", 30, None, 0)
        await backend.append(lease, rows * WINDOW, checkpoint=Checkpoint(2 * WINDOW, {}), release=True)

    async def turn(chat):
        tail = await backend.read(chat, "{}", None, WINDOW)
        lease, _ = await backend.acquire(chat, "{}", 30, tail.cursor, WINDOW)
        for _ in range(3):
            end = await backend.append(lease, rows, patience=30)
        await backend.append(lease, rows, checkpoint=Checkpoint(end.position + 2, {}), release=True, patience=30)
        return len(tail.messages)

    return turn


def together(turn):
    async def run():
        return await asyncio.gather(*(turn(str(chat)) for chat in range(AT_ONCE)))

    return run


async def measure():
    with new_database() as url, tempfile.TemporaryDirectory() as folder:
        async with AsyncExitStack() as stack:
            costs = await one_statement(url, stack)
            yield Figure("One statement", ", ".join(f"{name} {cost * 1e6:.0f} µs" for name, cost in costs.items()))
            turns = {
                "asyncpg by hand": await by_hand(url, stack),
                "PostgreSQL store": await by_store(url, stack),
                "SQLite store": await by_store(f"sqlite:///{folder}/store.db", stack),
            }
            costs = await compare({name: together(turn) for name, turn in turns.items()}, [WINDOW] * AT_ONCE)
            result = ", ".join(f"{name} {cost / AT_ONCE * 1e3:.2f} ms" for name, cost in costs.items())
            yield Figure("A served turn's storage", result)
