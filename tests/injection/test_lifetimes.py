import asyncio
import functools
import gc
import threading
import time

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Toolbox, current_call, inject, lifetime, scope, view_action
from skills_di.errors import DeclarationError, UnboundError
from skills_di.testing import ScriptedModel

tenant = Implicit[int]("tenant", identity=True)
region = Implicit[str]("region", default="default")


def tools_using(loader):
    @view_action
    async def awaits(value=IgnoreDepends(loader)):
        return value

    @view_action
    def blocks(value=IgnoreDepends(loader)):
        return value

    return [awaits, blocks]


async def value(box, tool="awaits"):
    result = await box.call(tool)
    assert not result.is_error, result.exception
    return result.value


@pytest.mark.parametrize("first", ["awaits", "blocks"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_built_once_under_concurrency_and_closed_with_its_owner(is_async, first):
    log = []

    def sync_pool():
        time.sleep(0.01)
        log.append("open")
        yield "pool"
        log.append("close")

    async def async_pool():
        task = asyncio.current_task()
        await asyncio.sleep(0.01)
        log.append("open")
        yield "pool"
        log.append("close" if asyncio.current_task() is task else "closed by another task")

    async with Toolbox(tools=tools_using(lifetime("agent")(async_pool if is_async else sync_pool))) as box:
        assert await asyncio.gather(*(value(box, tool) for tool in [first, "awaits", "blocks"] * 5)) == ["pool"] * 15
        assert log == ["open"]
    assert log == ["open", "close"]


async def test_it_sees_only_its_owners_bindings():
    @lifetime("agent")
    def shared(where=IgnoreDepends(region)):
        return where, region.get()

    @lifetime("session")
    def own(where=IgnoreDepends(region), who=IgnoreDepends(tenant), below=IgnoreDepends(shared)):
        return where, who, below

    box = Toolbox(tools=tools_using(own), scopes=[region.bind("agent")])
    with scope([tenant.bind(1), region.bind("caller")]):
        assert await value(box.scoped([region.bind("session")])) == ("session", 1, ("agent", "agent"))
    assert await value(box.scoped([tenant.bind(2)])) == ("agent", 2, ("agent", "agent"))


async def test_needing_a_narrower_binding_is_an_error_before_any_request():
    @lifetime("agent")
    def client(who=IgnoreDepends(tenant)): ...

    agent = SkillsAgent(model=ScriptedModel(), tools=tools_using(client))
    with pytest.raises(UnboundError, match=r"(?s)\(value\).*client\(who\).*`tenant`.*agent lifetime"):
        await agent.session(scopes=[tenant.bind(1)]).answer("hello")


@pytest.mark.parametrize(
    "loader",
    [
        lambda value: value,
        lambda call=IgnoreDepends(current_call): call,
        lambda narrower=IgnoreDepends(lifetime("session")(lambda: 1)): narrower,
    ],
)
def test_needing_something_narrower_is_a_declaration_error(loader):
    with pytest.raises(DeclarationError, match="agent lifetime needs"):
        Toolbox(tools=tools_using(lifetime("agent")(loader)))


async def test_only_the_owners_own_override_enters_its_cache():
    built = []

    @lifetime("agent")
    def pool():
        return "original"

    def replacement(name):
        return lambda beneath=IgnoreDepends(pool): built.append(name) or f"{name}/{beneath}"

    box = Toolbox(tools=tools_using(pool), scopes={pool: replacement("agent")})
    view = box.scoped({pool: replacement("session")})
    assert [await value(each) for each in (view, box, view)] == [
        "session/agent/original",
        "agent/original",
        "session/agent/original",
    ]
    assert built == ["agent", "session", "session"]

    plain = Toolbox(tools=tools_using(pool))
    with scope({pool: lambda: "caller"}):
        assert await value(plain) == "caller"
    assert await value(plain.scoped({pool: lifetime("agent")(lambda: "session")})) == "session"
    assert await value(plain) == "original"
    assert len(plain._view.runtime.keeper._cells) == 1


async def test_sessions_close_before_the_agent_and_dependants_before_what_they_use():
    closed = []

    def resource(name, owner, below=lambda: None):
        @lifetime(owner)
        def loader(_=IgnoreDepends(below)):
            yield name
            closed.append(name)

        return loader

    async with Toolbox(
        tools=tools_using(resource("c", "session", resource("b", "agent", resource("a", "agent"))))
    ) as box:
        view = box.scoped()
        await value(view)
    assert closed == ["c", "b", "a"]


async def test_a_dropped_view_closes_its_values_and_a_bare_call_keeps_none():
    closed = threading.Semaphore(0)

    @lifetime("session")
    async def client():
        yield object().__hash__()
        closed.release()

    box = Toolbox(tools=tools_using(client))
    await value(box)
    assert closed.acquire(blocking=False)
    view = box.scoped()
    assert await value(view) == await value(view, "blocks") and not closed.acquire(blocking=False)
    del view
    gc.collect()
    assert await asyncio.to_thread(closed.acquire, timeout=30)


async def test_a_failed_build_is_tried_again_and_a_cancelled_caller_fails_nobody():
    attempts, started, go = [], asyncio.Event(), asyncio.Event()

    @lifetime("agent")
    async def pool():
        attempts.append(1)
        if len(attempts) == 1:
            raise OSError
        started.set()
        await go.wait()
        return "pool"

    box = Toolbox(tools=tools_using(pool))
    assert isinstance((await box.call("awaits")).exception, OSError)
    first = asyncio.create_task(box.call("awaits"))
    await started.wait()
    first.cancel()
    await asyncio.wait([first])
    go.set()
    assert await value(box) == "pool" and len(attempts) == 2


def test_an_async_value_ends_with_its_event_loop():
    log = []

    @lifetime("agent")
    async def client():
        log.append("open")
        yield len(log)
        log.append("close")

    box = Toolbox(tools=tools_using(client))
    assert [asyncio.run(value(box)), asyncio.run(value(box))] == [1, 3]
    asyncio.run(box.close())
    assert log == ["open", "close"] * 2


def test_with_no_owner_it_lasts_for_the_call():
    log = []

    @lifetime("agent")
    def pool():
        yield
        log.append("close")

    inject(lambda _=IgnoreDepends(pool): None)()
    assert log == ["close"]


async def test_an_identitys_default_does_not_stand_in_for_every_tenant():
    org = Implicit[str]("org", default="main", identity=True)
    box = Toolbox(tools=tools_using(lifetime("agent")(lambda name=IgnoreDepends(org): name)))
    assert isinstance((await box.scoped([org.bind("acme")]).call("awaits")).exception, UnboundError)


async def test_a_partial_keeps_its_functions_lifetime():
    box = Toolbox(tools=tools_using(functools.partial(lifetime("agent")(lambda size: [size]), size=5)))
    assert await value(box) is await value(box)
