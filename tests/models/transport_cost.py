"""Client CPU for one model request with 20 tools, by transport: `python -m tests.models.transport_cost`."""

import asyncio
import json
import statistics
import time
from unittest.mock import patch

import openai

from skills_di.messages import ModelRequest, ToolDefinition
from skills_di.models import OpenAIChat
from skills_di.models.http import pool
from tests.models.asking import CLOSED, user
from tests.support.fake_openai import in_process

ROUNDS, REQUESTS = 15, 40
TOOLS = [ToolDefinition(f"tool_{n}", "Look a topic up in the patient's record.", CLOSED) for n in range(20)]
REQUEST = ModelRequest(messages=[user("hi")], tools=TOOLS)
BODY = {"model": "m", "messages": [user("hi")], "tools": [{"type": "function", "function": vars(t)} for t in TOOLS]}


def bare(client):
    async def ask():
        reply = json.loads(await client.post("/chat/completions", body=BODY, cast_to=bytes))
        return reply["choices"][0]["message"]["content"]

    return ask


def ours(make, on_text=None):
    async def ask():
        return (await make().reply(REQUEST, on_text)).text

    return ask


async def measure(url):
    plain = openai.AsyncOpenAI(base_url=url, api_key="none")
    on_aiohttp = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient())
    direct, through_sdk = OpenAIChat("m", base_url=url), OpenAIChat("m", base_url=f"{url}/sdk")
    # The choice of transport is remembered for each URL.
    with patch.object(pool, "_goes_direct", lambda url: "/sdk" not in url):
        await through_sdk.reply(REQUEST)
    runs = {
        "bare SDK": bare(plain),
        "bare SDK on its aiohttp transport": bare(on_aiohttp),
        "OpenAIChat, SDK": ours(lambda: through_sdk),
        "OpenAIChat, aiohttp": ours(lambda: direct),
        "OpenAIChat, aiohttp, streamed": ours(lambda: direct, len),
        "OpenAIChat, aiohttp, a new model each time": ours(lambda: OpenAIChat("m", base_url=url)),
    }
    costs = {name: [] for name in runs}
    async with plain, on_aiohttp:
        for _ in range(ROUNDS):
            for name, ask in runs.items():
                start = time.process_time()
                for _ in range(REQUESTS):
                    assert await ask() == "You said: hi"
                costs[name].append((time.process_time() - start) / REQUESTS)
    return {name: statistics.median(seconds) for name, seconds in costs.items()}


if __name__ == "__main__":
    with in_process() as url:
        results = asyncio.run(measure(url))
    for name, seconds in results.items():
        print(f"{name:44} {seconds * 1e6:6.0f} µs  {seconds / results['bare SDK']:.2f}x")
