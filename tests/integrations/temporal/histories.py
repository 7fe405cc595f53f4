"""Reading what Temporal has recorded.

`python -m tests.integrations.temporal.histories` records the kept histories anew. That is for a new format version:
those of an old one must go on replaying for as long as its workflows may be running.
"""

import asyncio
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from skills_di import ApprovalRequired, SkillsError
from tests.integrations.temporal.fleet import Fleet, until
from tests.support.fake_openai import FakeOpenAI, script
from tests.support.temporal import SMALL_HISTORIES, running_server


async def histories(client, workflow_id, at_least=1):
    """Of every run with this id, oldest first."""

    async def listed():  # The listing lags behind the workflows.
        runs = [run async for run in client.list_workflows(f"WorkflowId = '{workflow_id}'")]
        latest = (await client.get_workflow_handle(workflow_id).describe()).run_id
        return len(runs) >= at_least and latest in {run.run_id for run in runs} and runs

    runs = sorted(await until(listed), key=lambda run: run.start_time)
    return [await client.get_workflow_handle(workflow_id, run_id=run.run_id).fetch_history() for run in runs]


def raw(runs):
    """Every byte of the histories. In their JSON form, payloads are in base64, where no search would find a secret."""
    return b"".join(event.SerializeToString() for run in runs for event in run.events)


def _scrubbed(data):
    if isinstance(data, dict):
        return {key: _scrubbed(value) for key, value in data.items() if key != "stackTrace"}
    return [_scrubbed(item) for item in data] if isinstance(data, list) else data


def as_line(run):
    return json.dumps(_scrubbed(run.to_json_dict()), separators=(",", ":")) + "\n"


async def _record(address, folder, model_url):
    from temporalio.client import Client

    client = await Client.connect(address, identity="client")
    with Fleet(client, folder, model_url) as fleet:
        await fleet.start("one", "two")
        session = fleet.session("kept")
        try:
            await session.answer(script([("whoami", {}), ("whoami", {}), ("book", {"day": "2027-03-01"})]))
        except ApprovalRequired as pause:
            await session.approve(pause.pending[0].id)
        await session.resume()
        with suppress(SkillsError):  # It continues as new, and then fails at max_steps.
            await session.answer(script(*[[("whoami", {})]] * 25))
        turn = asyncio.create_task(session.answer(script([("charge", {})])))
        await until(lambda: fleet.runs("charge"))
        turn.cancel()
        await asyncio.wait([turn])
        await session.answer("Hello")
        return await histories(client, session.workflow_id)


if __name__ == "__main__":
    from skills_di.integrations.temporal.wire import VERSION

    with running_server(SMALL_HISTORIES) as (address, _), FakeOpenAI() as fake, tempfile.TemporaryDirectory() as folder:
        recorded = asyncio.run(_record(address, Path(folder), fake.url))
    Path(__file__).with_name(f"histories_v{VERSION}.jsonl").write_text("".join(map(as_line, recorded)))
