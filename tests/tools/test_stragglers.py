"""A call that was given up but still runs holds up neither closing nor exit, and nothing closes under it."""

import asyncio
import subprocess
import sys
import threading

import pytest

from skills_di import IgnoreDepends, Limits, SkillSet, Toolbox, lifetime, tool_method, view_action


@pytest.fixture
def release(monkeypatch):
    monkeypatch.setattr("skills_di.injection.running.supervision.GRACE_SECONDS", 0.01)
    monkeypatch.setattr("skills_di.tools.calling.runtime.BRIEF_SECONDS", 0.01)
    yield (event := threading.Event())
    event.set()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


def kept(name, events, level="agent", needs=dict):
    @lifetime(level)
    def loader(_=IgnoreDepends(needs)):
        yield name
        events.append(name)

    return loader


async def given_up(view, tool, events):
    call = asyncio.create_task(view.call(tool))
    await until(lambda: "began" in events)
    call.cancel()
    await asyncio.wait([call])
    events.clear()


async def nothing(): ...


@pytest.mark.parametrize("other", [dict, nothing])
async def test_close_leaves_open_only_what_a_straggler_uses(other, release):
    events = []
    connection = kept("connection", events, "session", needs=kept("pool", events))

    class Skill(SkillSet):
        async def teardown(self):
            events.append("teardown")

        @view_action
        def stuck(self, _=IgnoreDepends(connection), __=IgnoreDepends(other)):
            events.append("began")
            release.wait(60)
            events.append("ended")

        @view_action
        def fine(self, _=IgnoreDepends(kept("cache", events))): ...

    view = (box := Toolbox(skills=[Skill])).scoped()
    await view.call("fine")
    await given_up(view, "stuck", events)
    await box.close()
    assert events == ["cache"]
    release.set()
    await until(lambda: len(events) == 5)
    assert events == ["cache", "ended", "connection", "pool", "teardown"]


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_close_waits_for_a_cancelled_write_unless_it_is_cancelled_itself(is_cancelled, release):
    events = []

    @tool_method
    def write(_=IgnoreDepends(kept("pool", events))):
        events.append("began")
        release.wait(60)

    box = Toolbox(tools=[write], limits=Limits(drain_seconds=60))
    await given_up(box, "write", events)
    closing = asyncio.create_task(box.close())
    await asyncio.sleep(0.05)
    assert not closing.done()
    if is_cancelled:
        closing.cancel()
        await asyncio.wait([closing])
        assert closing.cancelled() and not events
    release.set()
    await until(lambda: closing.done() and events == ["pool"])


async def test_close_does_not_wait_for_a_value_whose_loader_hangs(release):
    events = []

    @lifetime("agent")
    def pool():
        events.append("began")
        release.wait(60)
        yield
        events.append("pool")

    @view_action
    async def read(_=IgnoreDepends(pool, blocking=True)): ...

    box = Toolbox(tools=[read])
    await given_up(box, "read", events)
    await box.close()
    release.set()
    await until(lambda: events == ["pool"])


PROGRAM = """
import asyncio, threading, time
from skills_di import IgnoreDepends, Toolbox, lifetime, tool_method, view_action

async def nothing(): ...
def hang(): threading.Event().wait()
def used():
    try:
        yield
    finally:
        print("closed under it")
@lifetime("agent")
async def built(_=IgnoreDepends(hang, blocking=True)): ...

@tool_method(timeout=0.2)
def plain(_=IgnoreDepends(used)): hang()
@tool_method(timeout=0.2)
def pinned(_=IgnoreDepends(nothing), __=IgnoreDepends(used)): hang()
@view_action(timeout=0.2)
async def building(_=IgnoreDepends(built)): ...

began = threading.Semaphore(0)
def write(name):
    began.release()
    time.sleep(3)
    print(name, flush=True)

@tool_method
def left_running(): write("plain write")
@tool_method
def left_pinned(_=IgnoreDepends(nothing)): write("pinned write")
@view_action
def left_reading(_=IgnoreDepends(nothing)):
    began.release()
    hang()

async def main():
    async with Toolbox(tools=[plain, pinned, building]) as box:
        for result in await asyncio.gather(*(box.scoped().call(name) for name in box.tools)):
            assert "timed out" in result.content
    box = Toolbox(tools=[LEFT])
    calls = [asyncio.create_task(box.call(name)) for name in box.tools]
    for _ in calls:
        await asyncio.to_thread(began.acquire)

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left", "printed"), [("left_running", "plain write\n"), ("left_pinned, left_reading", "pinned write\n")]
)
def test_exit_waits_for_a_running_write_and_for_nothing_that_hangs(left, printed):
    command = [sys.executable, "-c", PROGRAM.replace("LEFT", left)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (0, printed), ended.stderr
    assert "Traceback" not in ended.stderr
