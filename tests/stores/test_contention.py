"""Several processes want one session. The model is scripted."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial

import pytest

from skills_di import ApprovalRequired, Limits, SkillsAgent, tool_method
from skills_di.errors import SessionConflict, UsageError
from skills_di.testing import ScriptedModel, call
from tests.stores.processes import PATIENCE, Tally, barrier, context, exit_codes, running, when_free
from tests.stores.samples import contents, expire_leases, sql

pytestmark = pytest.mark.slow


def teller(url, effect, *script, approval=False, lease_seconds=30):
    @tool_method(approval=approval)
    def pay() -> str:
        """Pay."""
        effect()
        return "paid"

    limits = Limits(lease_seconds=lease_seconds)
    return SkillsAgent(model=ScriptedModel(*script), tools=[pay], store=f"{url}?timeout={PATIENCE}", limits=limits)


def approve_and_resume(url, call_id, payments, approvals, together):
    async def main():
        async with teller(url, payments.add, "Done.", approval=True) as agent:
            session = agent.session("s")
            assert [pending.id for pending in await session.pending()] == [call_id]
            together.wait()
            with suppress(UsageError):
                await when_free(partial(session.approve, call_id))
                approvals.add()
            assert await when_free(session.resume) == "Done."

    asyncio.run(main())


async def test_eight_processes_that_approve_one_call_run_it_once(url, tmp_path):
    payments, approvals, together = Tally(tmp_path, "payments"), Tally(tmp_path, "approvals"), barrier(8)
    async with teller(url, payments.add, call("pay"), approval=True) as agent:
        session = agent.session("s")
        with pytest.raises(ApprovalRequired) as pause:
            await session.answer("Pay.")
        racer = partial(approve_and_resume, url, pause.value.pending[0].id, payments, approvals, together)
        with running(*[racer] * 8) as processes:
            assert exit_codes(processes) == [0] * 8

        assert (approvals.count, payments.count) == (1, 1)
        assert contents(session) == ["Pay.", None, "paid", "Done."]


def slow_turn(url, lease_seconds, started, may_end):
    def effect():
        started.set()
        assert may_end.wait(PATIENCE)

    teller(url, effect, call("pay"), "Done.", lease_seconds=lease_seconds).session("s").answer_sync("Pay.")


async def test_a_turn_longer_than_its_lease_keeps_it(url):
    lease_seconds, started, may_end = 4, context.Event(), context.Event()
    async with teller(url, None) as rival:
        with running(partial(slow_turn, url, lease_seconds, started, may_end)) as processes:
            assert started.wait(PATIENCE)
            await asyncio.sleep(lease_seconds + 0.5)
            with pytest.raises(SessionConflict):
                await rival.session("s").answer("Me too.")
            may_end.set()
            assert exit_codes(processes) == [0]
        assert contents(rival.session("s")) == ["Pay.", None, "paid", "Done."]


def stalled_turn(url, payments, point, stalled):
    def reach(here):
        if here == point:
            stalled.set()
            # To this very thread. Sent to the process, it lets this one run on, perhaps into the next write.
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)

    def effect():
        payments.add()
        reach("in the tool")

    # No renewal falls due, so the process cannot stop inside one, holding the database's lock.
    agent = teller(url, effect, lambda _: reach("at the model") or call("pay"), "Stale.", lease_seconds=600)
    session = agent.session("s")
    session.subscribe("tool_calls", lambda _: reach("before the tool"))
    try:
        session.answer_sync("Pay.")
    except SessionConflict:
        sys.exit(3)


@pytest.mark.parametrize(("point", "paid"), [("at the model", 0), ("before the tool", 0), ("in the tool", 1)])
async def test_a_stalled_writer_whose_lease_was_taken_writes_nothing(url, tmp_path, point, paid):
    payments, stalled = Tally(tmp_path), context.Event()
    with running(partial(stalled_turn, url, payments, point, stalled)) as [process]:
        assert stalled.wait(PATIENCE)
        expire_leases(url)
        async with teller(url, payments.add, "Here.") as successor:
            assert await successor.session("s").answer("Anyone there?") == "Here."
        before = sql(url, "SELECT * FROM skills_di_rows ORDER BY position")

        while process.is_alive():
            os.kill(process.pid, signal.SIGCONT)
            process.join(0.1)

    assert process.exitcode == 3
    assert sql(url, "SELECT * FROM skills_di_rows ORDER BY position") == before
    assert payments.count == paid
