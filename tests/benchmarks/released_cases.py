"""The work that `released` measures: python -m tests.benchmarks.released_cases URL

For each line `[case, times]` of its input it prints the CPU seconds for one call. It runs on a release's code too, so
it may use only what the latest release has.
"""

import asyncio
import gc
import json
import sys
from contextlib import contextmanager
from functools import partial
from itertools import count

from skills_di import Implicit, SkillsAgent, Toolbox, inject, scope
from skills_di.messages import ModelCall, ModelReply
from skills_di.stores import MemoryStore
from tests.benchmarks.contestants import PATIENT, Work, our_tools, skills_di
from tests.benchmarks.injection import find, tenant
from tests.benchmarks.method import checked_cost

WORK = Work()
ARGUMENTS = json.dumps({"topic": "t0", "limit": 3})
patient = Implicit[int]("patient", identity=True)


class ScriptedSearch:
    """A scripted model: one call, then its result. ScriptedModel copies every request, which would dilute the ratio."""

    name = "scripted"

    async def reply(self, request, on_text=None):
        last = request.messages[-1]
        if last["role"] == "tool":
            return ModelReply(text=last["content"])
        return ModelReply(calls=(ModelCall("call_1", "search_0", ARGUMENTS),))


@contextmanager
def over_http(url):
    yield skills_di(url, WORK), WORK.expected


@contextmanager
def without_http(url, *, stored):
    agent = SkillsAgent(model=ScriptedSearch(), tools=our_tools(WORK, patient), store=MemoryStore() if stored else None)
    ids = map(str, count())

    async def turn():
        return [await agent.session(next(ids) if stored else None, scopes=[patient.bind(PATIENT)]).answer("Search.")]

    yield turn, WORK.expected


@contextmanager
def injected_call(url):
    with scope({tenant: lambda: 42}):
        yield partial(inject(find), "text"), ("text", ("db", 42), 42)


@contextmanager
def toolbox_call(url):
    toolbox = Toolbox(tools=our_tools(WORK, patient), scopes=[patient.bind(PATIENT)])

    async def call():
        return [(await toolbox.call("search_0", ARGUMENTS)).content]

    yield call, WORK.expected


CASES = {
    "Turn, scripted server on loopback": over_http,
    "Turn, scripted model in the process": partial(without_http, stored=False),
    "  stored in memory": partial(without_http, stored=True),
    "Injected call in an open scope": injected_call,
    "Toolbox.call": toolbox_call,
}


async def serve(url):
    for line in sys.stdin:
        case, times = json.loads(line)
        # Each batch starts afresh, so that none pays for the sessions that earlier ones stored.
        with CASES[case](url) as (run, expected):
            await checked_cost(case, run, expected, 3)
            gc.collect()
            gc.freeze()
            print(await checked_cost(case, run, expected, times), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
