"""A write runs at most once, and only when it is allowed to."""

import asyncio
import re

from skills_di import Decision, view_action
from tests.guarantees.cells import can_write, cells
from tests.guarantees.clock import TIMEOUT, Stall
from tests.guarantees.paths import ONLY_READING
from tests.guarantees.probe import OWNER


@cells(can_write, lambda kind, path: path.asks and not path.pauses)
async def test_a_write_that_is_approved_during_the_call_runs_once(cell):
    async with cell.serving(approval=True) as client:
        assert (await client.call_and_decide(cell.arguments, approve=True)).endswith("Done.")
    assert [run.who for run in cell.probe.runs] == [OWNER]


@cells(can_write, lambda kind, path: path.pauses)
async def test_an_approval_that_is_sent_three_times_runs_once_though_none_is_needed_any_more(cell):
    async with cell.serving(approval=lambda: not cell.probe.runs) as client:
        paused = await client.pause(cell.arguments)
        assert cell.probe.runs == []
        first, *repeats = [await client.answer(paused, approve=True) for _ in range(3)]
    assert [run.who for run in cell.probe.runs] == [OWNER]
    assert first.endswith("Done.")
    for repeat in repeats:
        assert re.search(cell.path.repeated, repeat)


@cells(can_write, lambda kind, path: path.asks)
async def test_a_denied_write_never_runs(cell):
    async with cell.serving(approval=True) as client:
        assert re.search(cell.path.denied, await client.call_and_decide(cell.arguments, approve=False))
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(can_write, lambda kind, path: path.survives)
async def test_a_denial_holds_in_another_process_though_no_approval_is_needed_any_more(cell):
    needed = True
    async with cell.serving(approval=lambda: needed) as client:
        paused = await client.pause(cell.arguments)
        needed = False
        result = await (await cell.another_process()).answer(paused, approve=False)
    assert cell.probe.runs == []
    assert re.search(cell.path.denied, result)


@cells(lambda kind, path: not path.has_sessions)
async def test_a_call_that_nobody_can_approve_never_runs(cell):
    def policy(call):
        return Decision.ask() if call.tool == cell.kind.name else Decision.allow()

    # Only a write is sure to take `approval=`. A policy can ask about any call.
    needs_approval = {"approval": True} if can_write(cell.kind, cell.path) else {"rules": {"policy": policy}}
    async with cell.serving(**needs_approval) as client:
        assert "nobody can be asked here. It did not run." in await client.call(cell.arguments)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(can_write)
async def test_a_write_that_times_out_has_an_unknown_outcome(cell):
    stall = Stall(TIMEOUT)
    async with cell.serving(stall, timeout=TIMEOUT) as client:
        result = await cell.call_until_timeout(client, stall)
    assert "timed out" in result
    assert "outcome unknown" in result
    assert len(cell.probe.runs) == 1


@cells(can_write)
async def test_a_write_whose_own_request_gets_no_reply_has_an_unknown_outcome(cell):
    failures = [TimeoutError(), ConnectionResetError()]

    async def send(run):
        raise failures.pop()

    async with cell.serving(send) as client:
        lost, timed_out = await client.call(cell.arguments), await client.call(cell.arguments)
    assert "outcome unknown" in lost
    assert "outcome unknown" in timed_out
    assert len(cell.probe.runs) == 2


@cells(can_write, lambda kind, path: path.has_sessions and not kind.delegates)
async def test_the_writes_of_one_reply_run_one_after_another(cell):
    steps = []

    async def write(run):
        steps.append("start")
        await asyncio.sleep(0.002)  # A write that did not wait its turn would start now.
        steps.append("end")
        return "Done."

    async with cell.serving(write) as client:
        assert await client.call_together(cell.arguments, cell.arguments) == ["Done.", "Done."]
    assert steps == ["start", "end", "start", "end"]


@cells()
async def test_a_policy_sees_the_innermost_call_and_can_stop_it(cell):
    def policy(call):
        innermost = cell.kind.inner or cell.kind.name
        return Decision.deny("Not on Sundays.") if call.tool == innermost else Decision.allow()

    async with cell.serving(rules={"policy": policy}) as client:
        assert "was denied, and did not run. Not on Sundays." in await client.call(cell.arguments)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(can_write)
async def test_no_write_runs_in_read_only_mode(cell):
    @view_action
    def look() -> None:
        """With no tool at all on offer, LangChain would not answer a call."""

    async with cell.serving(rules={"read_only": True}, beside=[look]) as client:
        result = await client.call(cell.arguments)
    # An agent is still offered, so it is the write behind it that is refused.
    assert re.search(ONLY_READING if cell.kind.delegates else cell.path.read_only, result)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(exists=lambda kind, path: kind.can_write and not path.can_write)
async def test_a_path_that_only_reads_refuses_a_write(cell):
    async with cell.serving(writes=True) as client:
        assert f"view actions only, and `{cell.name}` may write" in await client.call(cell.arguments)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])
