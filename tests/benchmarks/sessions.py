"""What sessions and agents cost to make, to hold and to drop."""

import asyncio
import gc
import json
import tempfile
import tracemalloc
from uuid import uuid4

from skills_di import IgnoreDepends, Implicit, SkillsAgent, SkillSet, view_action
from skills_di.messages import ModelCall, ModelReply
from skills_di.models import OpenAIChat
from tests.benchmarks.contestants import PATIENT, Work, floor, our_tools
from tests.benchmarks.method import Figure, compare
from tests.support.fake_openai import allow_many_sockets, in_process

patient = Implicit[int]("patient", identity=True)
WORK = Work()


class OneCall:
    """A scripted model with no I/O: one call, and then its result as the answer."""

    name = "scripted"

    async def reply(self, request, on_text=None):
        last = request.messages[-1]
        if last["role"] == "tool":
            return ModelReply(text=last["content"])
        return ModelReply(calls=[ModelCall("", request.tools[0].name, '{"topic": "t"}')])


def allocated():
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


async def creation(url):
    skill = type("Declared", (SkillSet,), {tool.__name__: staticmethod(tool) for tool in our_tools(WORK, patient)})
    agent, turn = SkillsAgent(skills=[skill]), floor(url, WORK)

    async def new_session():
        return agent.session(scopes=[patient.bind(1)]).id is None

    async def new_agent():
        return len(SkillsAgent(model=OpenAIChat("m", base_url=url), skills=[skill]).toolbox.tools) == WORK.tools

    async def floor_turn():
        return await turn() == WORK.expected

    costs = await compare({"session": new_session, "agent": new_agent, "floor": floor_turn}, True)
    for label, name, limit in (("A new scoped session", "session", 0.05), ("A new agent, 20 tools", "agent", 0.25)):
        share = costs[name] / costs["floor"]
        yield Figure(label, f"{costs[name] * 1e6:.0f} µs, {share:.1%} of a floor turn", f"{limit:.0%}", share < limit)


async def stored(url):
    with tempfile.TemporaryDirectory() as folder:
        options = {"model": OpenAIChat("m", base_url=url), "tools": our_tools(WORK, patient)}
        async with SkillsAgent(store=f"sqlite:///{folder}/s.db", **options) as agent:

            async def turn():
                session = agent.session(uuid4().hex, scopes=[patient.bind(PATIENT)])
                return json.loads(await session.answer(WORK.question))

            costs = await compare({"stored": turn, "floor": floor(url, WORK)}, WORK.expected)
    return Figure("A turn that is stored in SQLite", f"{costs['stored'] / costs['floor']:.2f}x the floor")


async def crowd(url, count):
    """No tool returns until every session is inside one, so all really are concurrent."""
    barrier = asyncio.Barrier(count)

    @view_action
    async def search_0(topic: str, limit: int, who: int = IgnoreDepends(patient)) -> str:
        await barrier.wait()
        return f"{who}:{patient.get()}"

    agent = SkillsAgent(model=OpenAIChat("m", base_url=url), tools=[search_0, *our_tools(WORK, patient)[1:]])
    tracemalloc.start()
    sessions = [agent.session(scopes=[patient.bind(n)]) for n in range(count)]
    answers = await asyncio.gather(*(session.answer(WORK.question) for session in sessions))
    crossed = sum(json.loads(answer) != [f"{n}:{n}"] for n, answer in enumerate(answers))
    holding = allocated()
    sessions.clear()
    each = (holding - allocated()) / count / 1000
    tracemalloc.stop()
    result = f"{crossed} cross-overs; {each:.1f} kB for each when idle after its turn"
    return Figure(f"{count:,} concurrent sessions", result, "0; 20 kB", crossed == 0 and each < 20)


async def churn(count):
    def who():
        return 0

    agent = SkillsAgent(model=OneCall(), tools=our_tools(WORK, who))

    async def serve(numbers):
        for n in numbers:
            assert await agent.session(scopes={who: lambda n=n: n}).answer("go") == f"{n}:t:5"

    await serve(range(10))
    tracemalloc.start()
    await serve(range(count))
    growth = allocated() / 1e6
    tracemalloc.stop()
    return Figure(
        f"{count:,} sessions with fresh lambdas, each used and dropped",
        f"{growth:.3f} MB of growth",
        "5 MB",
        growth < 5,
    )


async def measure():
    allow_many_sockets()
    with in_process() as url:
        async for figure in creation(url):
            yield figure
        yield await stored(url)
        yield await crowd(url, 10_000)
    yield await churn(100_000)
