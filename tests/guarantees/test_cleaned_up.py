"""However a call ends, its loaders close and are told how. What a failed call published is not kept."""

import asyncio

import pytest

from skills_di import ToolError
from tests.guarantees.cells import cells
from tests.guarantees.clock import TIMEOUT, Stall, until

LOADERS = ["transaction", "connection"]
"""Those that last for one call, in the order in which they close."""


def closed_with_the_call(cell):
    return [(name, error) for name, error in cell.probe.closed if name in LOADERS]


def assert_closed(cell, seeing):
    """The call's loaders have closed once each, in reverse order, and saw an exception of this type."""
    closed = closed_with_the_call(cell)
    assert [name for name, _ in closed] == LOADERS
    assert all(isinstance(error, seeing) for _, error in closed), closed


def assert_nothing_is_open(cell):
    assert sorted(name for name, _ in cell.probe.closed) == sorted(cell.probe.opened)
    assert ("account", None) in cell.probe.closed, "a session's value sees no call's exception"


@cells()
async def test_loaders_close_after_a_success(cell):
    async with cell.serving() as client:
        assert (await client.call(cell.arguments)).endswith("Done.")
        assert_closed(cell, seeing=type(None))
    assert_nothing_is_open(cell)


@cells()
async def test_loaders_close_after_a_failure_and_see_it(cell):
    async def fail(run):
        raise ZeroDivisionError

    async with cell.serving(fail) as client:
        assert "the tool failed" in await client.call(cell.arguments)
        assert_closed(cell, seeing=ToolError if cell.kind.remote else ZeroDivisionError)
    assert_nothing_is_open(cell)


@cells(lambda kind, path: kind.has_options)
async def test_loaders_close_after_a_timeout_and_see_it(cell):
    stall = Stall(TIMEOUT)
    async with cell.serving(stall, timeout=TIMEOUT) as client:
        assert "timed out" in await cell.call_until_timeout(client, stall)
        await until(lambda: len(closed_with_the_call(cell)) >= len(LOADERS))
        # An async function learns of a timeout by being cancelled.
        assert_closed(cell, seeing=TimeoutError | asyncio.CancelledError)
    assert_nothing_is_open(cell)


@cells()
async def test_loaders_close_after_a_cancellation_and_see_it(cell):
    stall = Stall()
    async with cell.serving(stall) as client:
        with stall:
            calling = asyncio.create_task(client.call(cell.arguments))
            await stall.entered.wait()
            calling.cancel()
            # A client does not wait for its server, so only the log shows that the cancellation has arrived.
            await until(lambda: calling.done() and cell.entries(), skipping=10)
        with pytest.raises(asyncio.CancelledError):
            await calling
        await until(lambda: len(closed_with_the_call(cell)) >= len(LOADERS))
        assert_closed(cell, seeing=asyncio.CancelledError)
    assert_nothing_is_open(cell)
    (entry,) = cell.entries()
    assert "interrupted" in entry.error


def publishes(kind, path):
    return path.keeps_tables and kind.has_tables


@cells(publishes)
async def test_only_a_call_that_succeeds_keeps_its_rows(cell):
    endings = ["succeeds", "raises", "returns what cannot be sent"]

    async def publish(run):
        if not endings:
            return ", ".join(row["call"] for row in run.tables["calls"])
        ending = endings.pop(0)
        run.tables.publish("calls", [{"call": ending}])
        if ending == "raises":
            raise ToolError("No room.")
        return "Done." if ending == "succeeds" else object()

    async with cell.serving(publish) as client:
        succeeded, raised, unsent, kept = [await client.call(cell.arguments) for _ in range(4)]
    assert succeeded == "Done."
    assert "No room." in raised
    assert "cannot be sent" in unsent
    assert kept == "succeeds"


@cells(publishes, lambda kind, path: kind.id == "code")
async def test_code_that_fails_does_not_keep_the_rows_of_a_call_that_it_made(cell):
    async def publish(run):
        if len(cell.probe.runs) > 1:
            return f"Tables: {list(run.tables)}"
        run.tables.publish("calls", [{"call": 1}])
        return 7  # The code expects text.

    async with cell.serving(publish) as client:
        assert "The code failed after it had started a write." in await client.call(cell.arguments)
        assert await client.call(cell.arguments) == "Tables: []"
