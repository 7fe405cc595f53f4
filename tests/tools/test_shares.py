"""One tenant's calls, however many hang, leave the others what they need."""

import asyncio
import threading

import pytest

from skills_di import IgnoreDepends, Implicit, Limits, Tool, Toolbox, inject, lifetime, tool_method, view_action
from skills_di.authoring import query_slot
from skills_di.injection.running import shares
from skills_di.stores import MemoryStore

renter = Implicit[str]("renter", identity=True)
ONE = Limits(threads_per_identity=1, sandboxes_per_identity=1, queries_per_identity=1)


class Backend:
    """It hangs until it is released, and counts who waits for it."""

    def __init__(self):
        self.entered, self.released = [], threading.Event()

    def hang(self):
        self.entered.append(1)
        self.released.wait(60)
        return True

    async def has(self, callers):
        async with asyncio.timeout(30):
            while len(self.entered) < callers:
                await asyncio.sleep(0.001)


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.setattr("skills_di.injection.running.supervision.GRACE_SECONDS", 0.01)
    yield (made := Backend())
    made.released.set()


async def nothing(): ...


@view_action
def ping():
    return "pong"


def hanging_in(where, backend):
    """The arguments of a toolbox whose tool `work` hangs there."""
    blocking = IgnoreDepends(backend.hang, blocking=True)
    kept = IgnoreDepends(lifetime("session")(lambda: backend.hang()), blocking=True)

    async def loading(_=blocking): ...

    async def keeping(_=kept): ...

    tool = {
        "body": view_action(name="work")(lambda: backend.hang()),
        "body with an async loader": view_action(name="work")(lambda _=IgnoreDepends(nothing): backend.hang()),
        "loader": view_action(loading, name="work"),
        "session's loader": view_action(keeping, name="work"),
        "predicate": view_action(nothing, name="work", approval=lambda _=blocking: False),
        "when": view_action(nothing, name="work", when=blocking),
        "policy": view_action(nothing, name="work"),
    }[where]

    def policy(call, _=IgnoreDepends(lambda: renter.get() == "quiet" or backend.hang(), blocking=True)):
        return True

    return {"tools": [tool, ping], "policy": policy if where == "policy" else None}


@pytest.mark.parametrize(
    "where", ["body", "body with an async loader", "loader", "session's loader", "predicate", "when", "policy"]
)
async def test_an_identity_has_one_share_of_threads_for_all_its_sessions(where, backend):
    box = Toolbox(**hanging_in(where, backend), limits=Limits(threads_per_identity=2), log=MemoryStore())
    noisy = [asyncio.create_task(box.scoped([renter.bind("noisy")]).call("work")) for _ in range(6)]
    await backend.has(2)
    assert (await box.scoped([renter.bind("quiet")]).call("ping")).value == "pong"
    assert len(backend.entered) == 2
    backend.released.set()
    assert [result.is_error for result in await asyncio.gather(*noisy)] == [False] * 6


async def test_with_no_identity_each_session_has_a_share_in_which_timed_out_calls_stay(backend):
    box = Toolbox(tools=[view_action(name="work", timeout=0.05)(lambda: backend.hang()), ping], limits=ONE)
    noisy = box.scoped()
    while not backend.entered:
        assert "timed out" in (await noisy.call("work")).content
    assert "timed out" in (await noisy.call("work")).content
    assert (await box.scoped().call("ping")).value == "pong"
    backend.released.set()
    assert (await noisy.call("ping")).value == "pong" and len(backend.entered) == 1


@pytest.mark.parametrize("ending", ["timed out", "interrupted"])
@pytest.mark.parametrize("waits_for", ["thread", "pinned thread", "query"])
async def test_a_write_that_is_stopped_while_it_waits_never_runs_and_is_not_unknown(waits_for, ending, backend):
    written, log = [], MemoryStore()
    loader = {"thread": dict, "pinned thread": nothing, "query": query_slot}[waits_for]

    @tool_method(timeout=0.02 if ending == "timed out" else None)
    def write(_=IgnoreDepends(loader)):
        written.append(1)

    work = view_action(name="work")(lambda _=IgnoreDepends(query_slot): backend.hang())
    limits = Limits(queries_per_identity=1) if waits_for == "query" else ONE
    view = Toolbox(tools=[work, write], limits=limits, log=log).scoped()
    first = asyncio.create_task(view.call("work"))
    await backend.has(1)
    second = asyncio.create_task(view.call("write"))
    if ending == "interrupted":
        await asyncio.sleep(0.02)
        second.cancel()
    await asyncio.wait([second])
    (entry,) = log.logs(tool="write")
    assert ending in str(entry) and "unknown" not in str(entry)
    backend.released.set()
    await first
    assert (await view.call("work")).value is True and not written


@pytest.mark.parametrize("identity", [[], [renter.bind("a")]])
async def test_nested_calls_do_not_wait_for_the_places_that_their_callers_hold(identity):
    loop = asyncio.get_running_loop()

    @inject
    async def injected(value=IgnoreDepends(lambda: 1, blocking=True)):
        return value

    @view_action
    def descend(depth: int, _=IgnoreDepends(query_slot)):
        further = box.call("descend", {"depth": depth - 1}) if depth else injected()
        result = asyncio.run_coroutine_threadsafe(further, loop).result()
        return result.value + 1 if depth else result

    box = Toolbox(tools=[descend], limits=ONE, scopes=identity)
    results = await asyncio.gather(*(box.call("descend", {"depth": 3}) for _ in range(4)))
    assert [result.value for result in results] == [4] * 4


async def test_a_loader_of_tools_that_stays_open_leaves_its_place_to_them():
    def tools():
        yield ping

    box = Toolbox(tools=[IgnoreDepends(tools, blocking=True)], limits=ONE)
    assert [result.value for result in await asyncio.gather(box.call("ping"), box.call("ping"))] == ["pong"] * 2


async def test_many_calls_queue_in_order_and_leave_nothing_behind():
    order = []

    @view_action
    def note(number: int):
        order.append(number)

    box = Toolbox(tools=[note], limits=ONE, scopes=[renter.bind("orderly")])
    await asyncio.gather(*(box.call("note", {"number": number}) for number in range(200)))
    assert order == list(range(200))
    assert not [tenant for (_, tenant), *_ in shares._lines if getattr(tenant, "values", None) == {renter: "orderly"}]


async def test_calls_queue_for_the_threads_that_exist_when_the_system_gives_no_more(monkeypatch):
    box = Toolbox(tools=[ping])
    await box.call("ping")

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    results = await asyncio.gather(*(box.scoped().call("ping") for _ in range(300)))
    assert {result.value for result in results} == {"pong"}


@pytest.mark.slow
async def test_sandboxes_are_shared_out_and_nested_code_has_its_own():
    entered, release = asyncio.Event(), asyncio.Event()

    @tool_method
    async def hold():
        if renter.get() == "noisy":
            entered.set()
            await release.wait()

    inner = Tool.from_code('def inner():\n    """Inner."""\n    hold()\n    return 1', tools=[hold], timeout=60)
    outer = Tool.from_code('def outer():\n    """Outer."""\n    return inner()', tools=[inner], timeout=60)
    hasty = Tool.from_code('def hasty():\n    """Hasty."""\n    hold()', tools=[hold], timeout=0.05)
    box = Toolbox(tools=[outer, hasty], limits=ONE)
    first = asyncio.create_task(box.scoped([renter.bind("noisy")]).call("outer"))
    await entered.wait()
    queued = await box.scoped([renter.bind("noisy")]).call("hasty")
    assert "timed out" in queued.content and "unknown" not in queued.content
    assert (await box.scoped([renter.bind("quiet")]).call("outer")).value == 1
    release.set()
    assert (await first).value == 1


async def test_a_query_is_interrupted_until_its_block_ends_and_never_after():
    interruptions, twice, ended = [], threading.Event(), threading.Event()

    def interrupt():
        interruptions.append(ended.is_set())
        if len(interruptions) == 2:
            twice.set()

    @view_action
    def query(on_stop=IgnoreDepends(query_slot)):
        with on_stop(interrupt):
            loop.call_soon_threadsafe(call.cancel)
            twice.wait(60)
        ended.set()

    loop = asyncio.get_running_loop()
    call = asyncio.create_task(Toolbox(tools=[query]).call("query"))
    assert await asyncio.to_thread(ended.wait, 30)
    await asyncio.sleep(0.06)
    assert call.cancelled() and len(interruptions) >= 2 and not any(interruptions)
