"""`worker` in a process of its own, on a real Temporal server and a scripted model server."""

import json
import signal
import uuid

import pytest

from skills_di import ApprovalRequired, Implicit
from tests.cli.processes import COMMAND, piped
from tests.support.fake_openai import script
from tests.support.services import free_port, serving
from tests.support.temporal import temporal_address  # noqa: F401


@pytest.mark.temporal
async def test_it_serves_agents_by_name_and_stops_cleanly(temporal_address, model, folder, events, cli):  # noqa: F811
    from temporalio.client import Client

    from skills_di.integrations.temporal import TemporalAgent

    customer, queue = Implicit[int]("customer", identity=True), uuid.uuid4().hex
    client = await Client.connect(temporal_address)
    command = [*COMMAND, "worker", "shop:agent", "parrot=shop:echo", "--store", "shop.db", "--set", "region=us"]
    command += ["--address", temporal_address, "--task-queue", queue]
    with serving(command, lambda: "Starting" in (folder / "log").read_text(), folder / "log") as worker:
        session = TemporalAgent(client, "agent", task_queue=queue).session("s1", scopes=[customer.bind(5)])
        [result] = json.loads(await session.answer(script([("orders", {})])))
        assert json.loads(result) == {"customer": 5, "limit": 5, "db": "us with [hidden]"}
        with pytest.raises(ApprovalRequired) as paused:
            await session.answer(script([("refund", {"why": "late"})]))
        await session.approve(paused.value.pending[0].id)
        assert json.loads(await session.resume()) == ["refunded 5 at north"]
        assert await TemporalAgent(client, "parrot", task_queue=queue).session("s2").answer("hi") == "You said: hi"
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
    assert events()[-2:] == ["refunded", "pool closed"]
    assert [line.split("\t")[2] for line in cli("logs", "shop.db").out.splitlines()] == ["orders", "refund"]


@pytest.mark.temporal
def test_an_unknown_namespace_is_a_short_message(temporal_address):  # noqa: F811
    ran = piped("worker", "shop:agent", "--store", "shop.db", "--address", temporal_address, "--namespace", "nope")
    assert ran.returncode == 11
    assert "cannot use the namespace 'nope'" in ran.stderr.splitlines()[-1]
    assert len(ran.stderr.splitlines()[-1]) < 120


@pytest.mark.slow
def test_an_unreachable_server_has_its_own_code():
    ran = piped("worker", "shop:agent", "--store", "shop.db", "--address", f"127.0.0.1:{free_port()}")
    assert ran.returncode == 11
    assert "cannot connect to Temporal" in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.slow
def test_an_agent_needs_a_database(cli):
    ran = cli("worker", "shop:agent", "--address", f"127.0.0.1:{free_port()}")
    assert ran.code == 2
    assert "Add --store" in ran.err


def test_two_agents_cannot_share_a_name(cli):
    ran = cli("worker", "shop:agent", "agent=shop:echo")
    assert ran.code == 2
    assert "two agents are named `agent`" in ran.err
