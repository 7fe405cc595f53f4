import asyncio
import threading

from skills_di import IgnoreDepends, Toolbox, lifetime, tool_method, view_action
from skills_di.tools.hosting import UNKNOWN, for_request
from tests.integrations.clinic import patient


async def call_as(tenant, toolbox, name):
    return await (await for_request(toolbox, lambda who: [patient.bind(who)], tenant)).call(name)


async def test_a_session_value_that_fails_to_close_fails_the_call_and_the_host_sees_no_exception():
    @lifetime("session")
    def connection():
        yield
        raise ConnectionError("db://me:hunter2222@host")

    def look(_=IgnoreDepends(connection)):
        return "seen"

    toolbox = Toolbox(tools=[view_action(look), tool_method(name="write")(look)])
    assert (await call_as(1, toolbox, "look")).content == "Error: the tool failed."
    assert (await call_as(1, toolbox, "write")).content == f"Error: the tool failed. {UNKNOWN}"


async def test_a_call_that_times_out_returns_at_once_and_its_session_values_close_when_it_ends():
    released, closed = threading.Event(), threading.Event()

    @lifetime("session")
    def connection():
        yield
        closed.set()

    @tool_method(timeout=0.2)
    def stuck(_=IgnoreDepends(connection)):
        released.wait(30)

    assert "outcome unknown" in (await call_as(1, Toolbox(tools=[stuck]), "stuck")).content
    assert not closed.is_set()
    released.set()
    assert await asyncio.to_thread(closed.wait, 30)
