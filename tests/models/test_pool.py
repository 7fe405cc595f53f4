import asyncio
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from skills_di.messages import ModelRequest
from skills_di.models import OpenAIChat
from skills_di.models.http import pool
from tests.models.asking import ask, user
from tests.support.fake_openai import HANG, FakeOpenAI, Raw, allow_many_sockets, in_process, sse
from tests.support.services import unavailable

tenant = ContextVar("tenant")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


async def test_tenants_share_a_connection_but_no_key_or_cookie(fake, transport, stream):
    # aiohttp keeps no cookie from a bare address in any case.
    url = fake.url.replace("127.0.0.1", "localhost")
    fake.inject(Raw({"choices": [{"message": {"content": "ok"}}]}, headers={"set-cookie": "tenant=a; Path=/"}))
    for key in "abc":
        await ask(OpenAIChat("m", base_url=url, api_key=key), stream=stream)
    assert [request.headers["authorization"] for request in fake.requests] == ["Bearer a", "Bearer b", "Bearer c"]
    assert not any("cookie" in request.headers for request in fake.requests)
    assert len({request.port for request in fake.requests}) == 1


def test_one_model_serves_many_loops_and_each_closes_its_connections(fake, transport):
    model, loops = OpenAIChat("m", base_url=fake.url), []

    async def converse(text):
        loops.append(asyncio.get_running_loop())
        return (await ask(model, text)).text

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda text: asyncio.run(converse(text))[-1], "abcd")) == list("abcd")
    assert not pool._pools.keys() & loops
    asyncio.run(until(lambda: not fake.connections))


@pytest.mark.slow
def test_a_process_ends_with_no_warning(fake, transport):
    code = f"""
import asyncio, gc, sys
from skills_di.messages import ModelRequest
from skills_di.models import OpenAIChat
if {transport == "sdk"}:
    sys.modules["skills_di.models.http.pool"]._goes_direct = lambda url: False
model = OpenAIChat("m", base_url={fake.url!r})
for on_text in (None, print):
    asyncio.run(model.reply(ModelRequest(messages=[{user("")}]), on_text), debug=False)
    gc.collect()
"""
    ended = subprocess.run([sys.executable, "-X", "dev", "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr, len(fake.requests)) == (0, "", 2)


async def test_on_text_sees_the_callers_context_and_connections_do_not_keep_it(fake, transport):
    class Tenant:
        pass

    seen = weakref.WeakSet()

    async def converse():
        tenant.set(Tenant())
        request = ModelRequest(messages=[user("hi")])
        await OpenAIChat("m", base_url=fake.url).reply(request, lambda text: seen.add(tenant.get()))
        assert len(seen) == 1

    await asyncio.create_task(converse())
    await asyncio.sleep(0)
    if seen:
        gc.collect()
    assert not seen
    assert fake.connections


@pytest.mark.parametrize("fault", [HANG, sse({"choices": [{"delta": {"content": "Hal"}}]}, end="hang")])
async def test_cancelling_closes_the_connection_and_leaves_no_task(fake, transport, fault, monkeypatch):
    monkeypatch.setattr(pool, "_socket_budget", lambda: 1)
    model, before, pieces = OpenAIChat("m", base_url=fake.url), asyncio.all_tasks(), []
    fake.inject(fault)
    request = asyncio.create_task(model.reply(ModelRequest(messages=[user("hi")]), pieces.append))
    await until(lambda: fake.requests if fault is HANG else pieces)
    request.cancel()
    with pytest.raises(asyncio.CancelledError):
        await request
    assert asyncio.all_tasks() == before
    await until(lambda: not fake.connections)
    assert (await ask(model)).text == "You said: hi"


async def test_requests_beyond_the_socket_budget_wait_their_turn(transport, monkeypatch):
    monkeypatch.setattr(pool, "_socket_budget", lambda: 20)
    with FakeOpenAI(gather=20) as fake:
        replies = await asyncio.gather(*(ask(OpenAIChat("m", base_url=fake.url), str(n)) for n in range(50)))
    assert [reply.text for reply in replies] == [f"You said: {n}" for n in range(50)]
    assert len({request.port for request in fake.requests}) == 20


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_ten_thousand_requests_are_in_flight_at_once(transport, monkeypatch):
    if allow_many_sockets() < 20_000:
        unavailable("this needs a limit of 20,000 open files")
    monkeypatch.setattr("skills_di.models.http.policy.RETRIES", 0)
    # On a busy machine, merely starting this many can keep the loop from the first for longer than it may take.
    monkeypatch.setattr("skills_di.models.http.policy.CONNECT_SECONDS", 300)
    with in_process(gather=10_000) as url:
        asked = (ask(OpenAIChat("m", base_url=url, api_key=f"key-{n}"), str(n)) for n in range(10_000))
        replies = await asyncio.gather(*asked)
    assert [reply.text for reply in replies] == [f"You said: {n}" for n in range(10_000)]
