"""A turn as a service runs it: opened by its id in PostgreSQL, streamed, and stored as it goes."""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import count

import aiohttp
import asyncpg

from skills_di import Implicit, Limits, SkillsAgent
from skills_di.events import TextDelta
from skills_di.models import OpenAIChat
from tests.benchmarks.contestants import PATIENT, Work, our_tools
from tests.benchmarks.method import Figure
from tests.stores.relay import relaying
from tests.support.fake_openai import in_process, script
from tests.support.postgres import new_database

ANSWER = "a piece " * 200
"""The server streams it in 200 pieces."""
QUESTION = script([("search_0", {"topic": "t", "limit": 3})], ANSWER)
AT_ONCE, ROUNDS = 8, 7
patient, serial = Implicit[int]("patient", identity=True), count()


async def by_hand(url, database, window, stack):
    """aiohttp and asyncpg: one read, and one insert for each message. No owner, lease or validation."""
    client = await stack.enter_async_context(aiohttp.ClientSession(headers={"content-type": "application/json"}))
    pool = await stack.enter_async_context(asyncpg.create_pool(database, reset=lambda _: asyncio.sleep(0)))
    await pool.execute(
        "CREATE TABLE IF NOT EXISTS said (chat text, at bigserial, message text, PRIMARY KEY (chat, at))"
    )
    schema = {"type": "object", "properties": {"topic": {"type": "string"}, "limit": {"type": "integer"}}}
    declared = Work().declare(lambda: (lambda: None,) * 2)
    functions = [{"name": f.__name__, "description": f.__doc__, "parameters": schema} for f in declared]
    head = json.dumps({"model": "m", "stream": True, "tools": [{"type": "function", "function": f} for f in functions]})
    insert = "INSERT INTO said (chat, message) VALUES ($1, $2)"

    async def seed(chat, past):
        await pool.executemany(insert, [(chat, json.dumps(message)) for message in past])

    async def ask(messages):
        text, call = [], None
        async with client.post(
            f"{url}/chat/completions", data=f'{head[:-1]}, "messages": [{",".join(messages)}]}}'
        ) as reply:
            async for line in reply.content:
                for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                    text.append(choice["delta"].get("content") or "")
                    for part in choice["delta"].get("tool_calls", ()):
                        if call is None:
                            call = {key: part[key] for key in ("id", "type", "function")}
                        else:
                            call["function"]["arguments"] += part["function"]["arguments"]
        return {"role": "assistant", "content": "".join(text)} | ({"tool_calls": [call]} if call else {})

    async def turn(chat):
        latest = await pool.fetch("SELECT message FROM said WHERE chat = $1 ORDER BY at DESC LIMIT $2", chat, window)
        messages, new = [row[0] for row in latest][::-1], {"role": "user", "content": QUESTION}
        while True:
            messages.append(json.dumps(new))
            await pool.execute(insert, chat, messages[-1])
            if new["role"] != "assistant":
                new = await ask(messages)
            elif calls := new.get("tool_calls"):
                result = "{}:{topic}:{limit}".format(PATIENT, **json.loads(calls[0]["function"]["arguments"]))
                new = {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}
            else:
                return new["content"]

    return seed, turn


async def skills_di(url, database, window, stack):
    """One agent seeds and another serves, so that nothing of a conversation is in memory."""
    options = {"model": OpenAIChat("m", base_url=url), "store": database, "limits": Limits(history_messages=window)}
    seeder, server = [
        await stack.enter_async_context(SkillsAgent(tools=our_tools(Work(), patient), **options)) for _ in range(2)
    ]

    async def seed(chat, past):
        await seeder.session(chat, scopes=[patient.bind(PATIENT)], history=past[:-2]).answer(past[-2]["content"])

    async def turn(chat):
        async with server.session(chat, scopes=[patient.bind(PATIENT)]).stream(QUESTION) as events:
            return "".join([event.text async for event in events if isinstance(event, TextDelta)])

    return seed, turn


async def openai_agents(url, database, window, stack):
    from agents import (
        Agent,
        OpenAIChatCompletionsModel,
        RunConfig,
        RunContextWrapper,
        Runner,
        SessionSettings,
        function_tool,
    )
    from agents.extensions.memory import SQLAlchemySession
    from openai import AsyncOpenAI
    from sqlalchemy.ext.asyncio import create_async_engine

    def make():
        async def search(wrapper: RunContextWrapper[int], topic: str, limit: int = 5) -> str:
            return f"{wrapper.context}:{topic}:{limit}"

        return search, search

    model = OpenAIChatCompletionsModel(
        "m", await stack.enter_async_context(AsyncOpenAI(base_url=url, api_key="unused"))
    )
    agent = Agent("peer", model=model, tools=list(map(function_tool, Work().declare(make))))
    engine = create_async_engine(database.replace("://", "+asyncpg://"), pool_size=AT_ONCE)
    stack.push_async_callback(engine.dispose)
    options = {"context": PATIENT, "run_config": RunConfig(session_settings=SessionSettings(limit=window))}

    async def seed(chat, past):
        await SQLAlchemySession(chat, engine=engine, create_tables=True).add_items(past)

    async def turn(chat):
        run = Runner.run_streamed(agent, QUESTION, session=SQLAlchemySession(chat, engine=engine), **options)
        async for _ in run.stream_events():
            pass
        return run.final_output

    return seed, turn


async def langchain(url, database, window, stack):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    def make():
        async def search(runtime: ToolRuntime[dict], topic: str, limit: int = 5) -> str:
            return f"{runtime.context['patient']}:{topic}:{limit}"

        return search, search

    await (saver := await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(database))).setup()
    model = ChatOpenAI(model="m", base_url=url, api_key="unused", use_responses_api=False)
    agent = create_agent(model, list(map(tool, Work().declare(make))), context_schema=dict, checkpointer=saver)

    def options(chat):
        return {"config": {"configurable": {"thread_id": chat}}, "context": {"patient": PATIENT}}

    async def seed(chat, past):
        await agent.ainvoke({"messages": past[:-1]}, **options(chat))

    async def turn(chat):
        chunks = agent.astream({"messages": [("user", QUESTION)]}, stream_mode="messages", **options(chat))
        return "".join([chunk.content async for chunk, at in chunks if at["langgraph_node"] == "model"])

    return seed, turn


async def seeded(seed, history, how_many=AT_ONCE):
    chats = [f"chat-{next(serial)}" for _ in range(how_many)]
    for chat in chats:
        await seed(chat, Work(history=history).past)
    return chats


async def costs(entries, rounds=ROUNDS):
    """The median CPU seconds of a turn, for each `(seed, turn)` and length of history. No chat is used twice."""
    samples = {name: [] for name in entries}
    for _ in range(rounds + 1):
        for name, ((seed, turn), history) in entries.items():
            chats = await seeded(seed, history)
            began = time.process_time()
            answers = await asyncio.gather(*map(turn, chats))
            samples[name].append((time.process_time() - began) / AT_ONCE)
            assert answers == [ANSWER] * AT_ONCE, (name, answers[0][:200])
    return {name: statistics.median(taken[1:]) for name, taken in samples.items()}


async def round_trips(contestant, url, database):
    """The fewest of several turns, since the first ones also connect and prepare statements."""
    with relaying(database) as relay:
        async with AsyncExitStack() as stack:
            seed, turn = await contestant(url, relay.url, None, stack)
            trips = []
            for chat in await seeded(seed, 20):
                relay.trips = 0
                await turn(chat)
                trips.append(relay.trips)
    return min(trips)


async def side_by_side(url, database, history, window, target, peers):
    async with AsyncExitStack() as stack:
        contestants = {"by hand": by_hand, "skills-di": skills_di} | peers
        found = await costs(
            {name: (await each(url, database, window, stack), history) for name, each in contestants.items()}
        )
    ratios = {name: cost / found["by hand"] for name, cost in found.items()}
    result = "; ".join(f"{name} {found[name] * 1e3:.1f} ms, {ratio:.2f}x" for name, ratio in ratios.items())
    label = f"A served turn, {history:,} past messages" + (f", at most {window} sent" if window else "")
    return Figure(label, result, f"{target}x", ratios["skills-di"] <= target)


async def growth(url, database, kind):
    async with AsyncExitStack() as stack:
        ours = await skills_di(url, database, 40, stack)
        found = await costs({history: (ours, history) for history in (200, 20_000)}, rounds=5)
    ratio = found[20_000] / found[200]
    result = f"{ratio:.2f}x, at {found[20_000] * 1e3:.1f} ms"
    return Figure(f"20,000 past messages against 200, on {kind}", result, "1.3x", ratio <= 1.3)


async def measure():
    peers = {"openai-agents": openai_agents, "LangChain": langchain}
    with in_process() as url, new_database() as database, tempfile.TemporaryDirectory() as folder:
        yield await side_by_side(url, database, 20, None, 1.8, peers)
        # LangChain's checkpoints hold the whole conversation, so it has no window to compare.
        yield await side_by_side(url, database, 2000, 40, 2.0, {"openai-agents": openai_agents})
        contestants = {"by hand": by_hand, "skills-di": skills_di} | peers
        trips = {name: await round_trips(each, url, database) for name, each in contestants.items()}
        yield Figure("Round trips", "; ".join(f"{name} {n}" for name, n in trips.items()), "7", trips["skills-di"] <= 7)
        yield await growth(url, database, "PostgreSQL")
        yield await growth(url, f"sqlite:///{folder}/sessions.db", "SQLite")
