"""Turns under random cancellations, timeouts, server errors and malformed replies, over a real socket."""

import asyncio
import random
import time
from collections import Counter

import pytest

from skills_di import ApprovalRequired, IgnoreDepends, SkillsAgent, lifetime, tool_method, view_action
from skills_di.errors import LimitExceeded, ModelError
from skills_di.models import OpenAIChat, OpenAIResponses
from tests.agent.scripts import assert_valid, tenant
from tests.support.fake_openai import DROP, FakeOpenAI, Raw, failure, script, sse

FAULTS = [
    [failure(500)] * 3,
    [failure(429)],
    [failure(400)],
    [DROP],
    [Raw("<html>Bad gateway</html>", headers={"content-type": "text/html"})],
    [Raw({"choices": [], "output": 3})],
    [Raw('{"choices": [{"mess', end="drop")],
    [sse({"choices": [{"index": 0, "delta": {"content": "par"}}]})],
]
NAMES = ["read", "slow_read", "write", "slow_write", "blocking_write", "guarded", "fails", "no such tool"]
ARGUMENTS = [{}, {}, {}, {}, "", '{"bro', {"who": 0}, "[1]"]


def make_tools(counts):
    def resource(name):
        def blocking():
            counts.append((name, +1))
            try:
                yield
            finally:
                counts.append((name, -1))

        async def awaiting(_=IgnoreDepends(blocking)):
            counts.append((name, +1))
            try:
                yield
            finally:
                await asyncio.sleep(0.001)
                counts.append((name, -1))

        return blocking, awaiting

    blocking, awaiting = resource("call")
    kept = lifetime("session")(resource("session")[1])

    async def quick(who=IgnoreDepends(tenant), _=IgnoreDepends(awaiting), __=IgnoreDepends(kept)):
        await asyncio.sleep(0.002)
        return f"tenant {who}"

    async def slow(_=IgnoreDepends(awaiting)):
        await asyncio.sleep(60)

    def sleeps(_=IgnoreDepends(blocking)):
        time.sleep(0.01)

    def fails(_=IgnoreDepends(awaiting)):
        raise ValueError

    return [
        view_action(name="read")(quick),
        view_action(name="slow_read", timeout=0.005)(slow),
        tool_method(name="write")(quick),
        tool_method(name="slow_write", timeout=0.005)(slow),
        tool_method(name="blocking_write", timeout=0.005)(sleeps),
        tool_method(name="guarded", approval=True)(quick),
        fails,
    ]


async def one_turn(session, rng):
    question = script(
        *(
            [(rng.choice(NAMES), rng.choice(ARGUMENTS)) for _ in range(rng.randint(1, 4))]
            for _ in range(rng.randint(0, 3))
        )
    )
    if rng.random() < 0.4:
        async with session.stream(question) as events:
            async for _ in events:
                if rng.random() < 0.1:
                    return "left"
        return "streamed"
    try:
        await session.answer(question)
    except ApprovalRequired as pause:
        for call in pause.pending:
            await (session.approve if rng.random() < 0.7 else session.deny)(call.id)
        await session.resume()
    return "answered"


async def converse(agent, fake, number, turns, outcomes):
    rng = random.Random(number)
    session = agent.session(f"s{number}" if number % 2 else None, scopes=[tenant.bind(number)])
    for _ in range(turns):
        if rng.random() < 0.15:
            fake.inject(*rng.choice(FAULTS))
        turn = asyncio.create_task(one_turn(session, rng))
        if rng.random() < 0.3:
            await asyncio.wait([turn], timeout=rng.random() ** 2 * 0.1)
            for _ in range(rng.randint(1, 5)):
                turn.cancel()
                await asyncio.sleep(0)
        await asyncio.wait([turn])
        error = None if turn.cancelled() else turn.exception()
        assert error is None or isinstance(error, ModelError | LimitExceeded | ApprovalRequired), error
        outcomes["cancelled" if turn.cancelled() else type(error).__name__ if error else turn.result()] += 1
        messages = await session.read("messages")
        if not await session.pending() and not turn.cancelled():
            assert_valid(messages)
        assert {m["content"] for m in messages if str(m["content"]).startswith("tenant ")} <= {f"tenant {number}"}
    return session


@pytest.mark.parametrize(
    ("api", "store", "sessions", "turns"),
    [
        (OpenAIChat, None, 10, 8),
        pytest.param(OpenAIChat, None, 60, 25, marks=pytest.mark.slow),
        pytest.param(OpenAIResponses, None, 60, 25, marks=pytest.mark.slow),
        pytest.param(OpenAIChat, "sqlite", 12, 25, marks=pytest.mark.slow),
    ],
)
def test_every_history_stays_valid_and_nothing_is_left_behind(api, store, sessions, turns, tmp_path):
    counts, outcomes, loop_errors = [], Counter(), []

    async def main(fake):
        asyncio.get_running_loop().set_exception_handler(lambda _, context: loop_errors.append(context))
        options = {"store": f"sqlite:///{tmp_path}/s.db", "log": True} if store else {}
        async with SkillsAgent(
            model=api("any", base_url=fake.url), tools=make_tools(counts), max_steps=3, **options
        ) as agent:
            ended = await asyncio.gather(*(converse(agent, fake, n, turns, outcomes) for n in range(sessions)))
            # The server refuses an invalid history, so an answer shows that each session can go on.
            for session in ended:
                for _ in range(1000):
                    try:
                        assert await session.answer("last") == "You said: last"
                        break
                    except ModelError:  # One of the faults that were still queued.
                        assert_valid(session.messages)
                else:
                    pytest.fail("the session cannot go on")
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with FakeOpenAI(record=False) as fake:
        asyncio.run(main(fake))
    assert counts and sum(change for _, change in counts) == 0 and loop_errors == []
    assert sum(outcomes.values()) == sessions * turns
    assert {"answered", "streamed", "cancelled", "ModelError"} <= set(outcomes)
