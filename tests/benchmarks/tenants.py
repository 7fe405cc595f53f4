"""What it costs to take the model and the tools from the scope."""

import gc
import json
import sys
from functools import partial

from skills_di import IgnoreDepends, Implicit, Limits, SkillsAgent, SkillSet, lifetime, view_action
from skills_di.models import OpenAIChat
from tests.benchmarks.contestants import PATIENT, Work, our_tools, skills_di
from tests.benchmarks.method import Figure, checked_cost, close_ratio
from tests.support.fake_openai import in_process, script

patient, plan = Implicit[int]("patient", identity=True), Implicit[str]("plan")
WORK = Work(tools=120)


def is_paid(name: str = IgnoreDepends(plan)) -> bool:
    return name != "free"


def is_known(who: int = IgnoreDepends(patient)) -> bool:
    return who > 0


async def is_open(name: str = IgnoreDepends(plan)) -> bool:
    return name != "closed"


def scoped_turn(url):
    """All three conditions hold, so its requests are as large as the plain turn's."""
    models, conditions = {"pro": OpenAIChat("m", base_url=url)}, (is_paid, is_known, is_open)

    def model(name: str = IgnoreDepends(plan)):
        return models[name]

    tools = our_tools(WORK, patient, lambda number: {"when": conditions[number % 3]} if number < 60 else {})
    agent, question = SkillsAgent(model=model, tools=tools), WORK.question

    async def turn():
        return json.loads(await agent.session(scopes=[patient.bind(PATIENT), plan.bind("pro")]).answer(question))

    return turn


def allocated():
    gc.collect()
    return sys.getallocatedblocks()


async def many_tenants(url, count):
    """Each has its own key, model, skill and tool. Memory is compared from the point where the limit is reached."""
    limit, opened = Limits().held_identities, set()

    class Own(SkillSet):
        def __init__(self, who):
            self.who = who

        async def setup(self):
            self.client = bytearray(10_000)
            opened.add(self.who)

        async def teardown(self):
            opened.remove(self.who)

        def extra_tools(self):
            return [view_action(name=f"tool_{self.who}")(lambda: self.who)]

    @lifetime("identity")
    def skill(who: int = IgnoreDepends(patient)):
        return Own(who)

    @lifetime("identity")
    def model(who: int = IgnoreDepends(patient)):
        return OpenAIChat("m", base_url=f"{url}/{who}", api_key=f"key-of-{who:08}")

    async def serve(numbers):
        for who in numbers:
            answer = await agent.session(scopes=[patient.bind(who)]).answer(script([(f"tool_{who}", {})]))
            assert json.loads(answer) == [str(who)]

    async with SkillsAgent(model=model, skills=[IgnoreDepends(skill)]) as agent:
        before = allocated()
        await serve(range(2 * limit))
        early = allocated() - before
        await serve(range(2 * limit, count))
        late, still_open = allocated() - before, len(opened)
    return Figure(
        f"{count:,} tenants, each with its own tool and client",
        f"{late / early:.2f}x the memory blocks that Python held after {2 * limit:,}; {still_open:,} still open",
        "1.1x",
        late / early <= 1.1 and not opened,
    )


async def measure():
    with in_process() as url:
        scoped = partial(checked_cost, "scoped", scoped_turn(url), WORK.expected)
        cost, ratio = await close_ratio(scoped, partial(checked_cost, "plain", skills_di(url, WORK), WORK.expected))
        label = "120 tools, 60 of them behind three conditions, and a model from a loader"
        yield Figure(label, f"{cost * 1e3:.2f} ms, {ratio:.2f}x the plain turn", "1.2x", ratio <= 1.2)
        yield await many_tenants(url, 10_000)
