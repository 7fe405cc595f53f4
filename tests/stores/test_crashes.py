"""A process is killed at each point of a turn. The model is scripted."""

import os
import signal
from functools import partial

import pytest

from skills_di import Limits, SkillsAgent, tool_method, view_action
from skills_di.errors import SessionConflict
from skills_di.testing import ScriptedModel, call
from tests.stores.processes import Tally, exit_codes, running, when_free
from tests.stores.samples import contents

pytestmark = pytest.mark.slow

PAY = call("pay", amount=5)


def teller(url, payments, model, reach=lambda point: None, lease_seconds=30, kind=tool_method):
    @kind
    def pay(amount: int) -> str:
        """Pay."""
        reach("in the tool, before its effect")
        payments.add()
        reach("in the tool, after its effect")
        return f"paid {amount}"

    return SkillsAgent(model=model, tools=[pay], store=url, limits=Limits(lease_seconds=lease_seconds))


def doomed_turn(url, payments, last_point, **options):
    def reach(point):
        if point == last_point:
            os.kill(os.getpid(), signal.SIGKILL)

    def committed(message):
        if message["role"] == "tool":
            reach("after the result")
        elif message["content"] == "Done.":
            reach("after the answer")

    model = ScriptedModel("Hello.", lambda _: reach("before the reply") or PAY, "Done.")
    session = teller(url, payments, model, reach, **options).session("s")
    session.subscribe("tool_calls", lambda _: reach("after the reply"))
    session.subscribe("messages", committed)
    session.answer_sync("Hi.")
    session.answer_sync("Pay 5.")


def crash(url, payments, point, lease_seconds=0.2, **options):
    with running(partial(doomed_turn, url, payments, point, lease_seconds=lease_seconds, **options)) as processes:
        assert exit_codes(processes) == [-signal.SIGKILL]


def results(messages):
    """The text of each result, having checked that each call has exactly one."""
    calls = [each["id"] for message in messages for each in message.get("tool_calls", ())]
    found = [message for message in messages if message["role"] == "tool"]
    assert [message["tool_call_id"] for message in found] == calls
    return [message["content"] for message in found]


WHOLE = ["Hi.", "Hello.", "Pay 5.", None, "paid 5", "Done."]


@pytest.mark.parametrize(
    ("point", "kept", "script", "paid", "result"),
    [
        ("before the reply", 3, [PAY, "Done."], 1, "paid 5"),
        ("after the reply", 4, ["Done."], 1, "paid 5"),
        ("in the tool, before its effect", 4, ["Done."], 0, "unknown"),
        ("in the tool, after its effect", 4, ["Done."], 1, "unknown"),
        ("after the result", 5, ["Done."], 1, "paid 5"),
        ("after the answer", 6, [], 1, "paid 5"),
    ],
)
async def test_resume_finishes_the_turn(url, tmp_path, point, kept, script, paid, result):
    payments = Tally(tmp_path)
    crash(url, payments, point)
    with ScriptedModel(*script) as model:
        async with teller(url, payments, model) as agent:
            session = agent.session("s")
            assert contents(session) == WHOLE[:kept]
            assert await when_free(session.resume) == "Done."
            [told] = results(session.messages)
    assert result in told
    assert payments.count == paid


@pytest.mark.parametrize(
    ("point", "kept", "paid", "result"),
    [
        ("before the reply", 3, 0, None),
        ("after the reply", 4, 0, "did not finish"),
        ("in the tool, before its effect", 4, 0, "unknown"),
        ("in the tool, after its effect", 4, 1, "unknown"),
        ("after the result", 5, 1, "paid 5"),
        ("after the answer", 6, 1, "paid 5"),
    ],
)
async def test_a_new_message_goes_on_without_running_anything(url, tmp_path, point, kept, paid, result):
    payments = Tally(tmp_path)
    crash(url, payments, point)
    model = ScriptedModel("Yes.")
    async with teller(url, payments, model) as agent:
        session = agent.session("s")
        assert await when_free(partial(session.answer, "Still there?")) == "Yes."
        assert contents(session)[:kept] == WHOLE[:kept]
        assert contents(session)[-2:] == ["Still there?", "Yes."]
    assert [result in told for told in results(model.requests[0].messages)] == ([True] if result else [])
    assert payments.count == paid


async def test_a_view_action_is_run_again(url, tmp_path):
    runs = Tally(tmp_path)
    crash(url, runs, "in the tool, after its effect", kind=view_action)
    async with teller(url, runs, ScriptedModel("Done."), kind=view_action) as agent:
        session = agent.session("s")
        await when_free(session.resume)
        assert contents(session) == WHOLE
    assert runs.count == 2


async def test_only_an_expired_lease_means_a_crash(url, tmp_path):
    payments = Tally(tmp_path)
    crash(url, payments, "after the reply", lease_seconds=600)
    async with teller(url, payments, ScriptedModel()) as agent:
        session = agent.session("s")
        with pytest.raises(SessionConflict, match="lease expires"):
            await session.resume()
        assert contents(session) == WHOLE[:4]
    assert payments.count == 0
