"""A turn through `ChatApp`, against the same turn through `session.stream`. Both are on PostgreSQL."""

import json
from contextlib import AsyncExitStack
from itertools import count

from skills_di import SkillsAgent
from skills_di.events import TextDelta
from skills_di.integrations.web import ChatApp
from skills_di.models import OpenAIChat
from tests.benchmarks.contestants import PATIENT, Work, our_tools
from tests.benchmarks.method import Figure
from tests.benchmarks.served import ANSWER, QUESTION, costs, patient
from tests.support.fake_openai import in_process
from tests.support.postgres import new_database

HEADERS = [(b"host", b"localhost"), (b"content-type", b"application/json")]
SCOPES, serial = [patient.bind(PATIENT)], count()


def request(protocol, chat, past):
    """With the whole history, as the clients send it."""
    said = [*past, {"role": "user", "content": QUESTION}]
    if protocol == "vercel":
        said = [{"role": each["role"], "parts": [{"type": "text", "text": each["content"]}]} for each in said]
    messages = [message | {"id": f"m{number}"} for number, message in enumerate(said)]
    return json.dumps({"id": chat, "threadId": chat, "runId": f"r{next(serial)}", "messages": messages}).encode()


def contestant(protocol, seeder, server):
    """The app is called as an ASGI server would call it. That server's own work is left out, on both sides."""
    seeding, app = (
        ChatApp(each, identify=lambda _: SCOPES, protocol=protocol or "vercel") for each in (seeder, server)
    )
    ids, bodies = {}, {}

    async def seed(chat, past):
        ids[chat], bodies[chat] = (await seeding.session(chat, scopes=SCOPES)).id, request(protocol, chat, past)
        await seeder.session(ids[chat], scopes=SCOPES, history=past[:-2]).answer(past[-2]["content"])

    async def directly(chat):
        async with server.session(ids[chat], scopes=SCOPES).stream(QUESTION) as events:
            return "".join([event.text async for event in events if isinstance(event, TextDelta)])

    async def through_the_app(chat):
        sent = []

        async def receive():
            return {"type": "http.request", "body": bodies[chat]}

        async def send(message):
            sent.append(message.get("body", b""))

        await app({"type": "http", "method": "POST", "path": "/", "headers": HEADERS}, receive, send)
        pieces = b"".join(sent).split(b'"delta":"')[1:]
        return b"".join([piece[: piece.index(b'"')] for piece in pieces if piece[:1] != b"{"]).decode()

    return seed, through_the_app if protocol else directly


async def measure():
    with in_process() as url, new_database() as database:
        async with AsyncExitStack() as stack:
            options = {"model": OpenAIChat("m", base_url=url), "store": database}
            agents = [SkillsAgent(tools=our_tools(Work(), patient), **options) for _ in range(2)]
            agents = [await stack.enter_async_context(agent) for agent in agents]
            found = await costs(
                {name: (contestant(name, *agents), 20) for name in (None, "vercel", "ag-ui")}, rounds=15
            )
    for protocol in ("vercel", "ag-ui"):
        ratio = found[protocol] / found[None]
        result = f"{ratio:.2f}x, at {found[protocol] * 1e3:.1f} ms, for an answer of {len(ANSWER.split()) // 2} pieces"
        yield Figure(f"A turn through ChatApp ({protocol})", result, "1.5x", ratio <= 1.5)
