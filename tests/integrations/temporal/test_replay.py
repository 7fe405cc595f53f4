"""Workflows that are running when a new release is deployed are replayed by it, so the kept histories must replay."""

import json
from pathlib import Path

import pytest

from skills_di.agent import loop

pytestmark = pytest.mark.temporal
FILES = [Path(__file__).with_name(name) for name in ("histories_v1.jsonl", "histories_v1_serving.jsonl")]
KEPT = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]


async def replay(recorded):
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from skills_di.integrations.temporal.workflow import RequestWorkflow

    await Replayer(workflows=[RequestWorkflow]).replay_workflow(WorkflowHistory.from_json("kept", recorded))


async def test_the_kept_histories_replay():
    for recorded in KEPT:
        await replay(recorded)

    endings = {recorded["events"][-1]["eventType"].removeprefix("EVENT_TYPE_WORKFLOW_EXECUTION_") for recorded in KEPT}
    assert endings == {"COMPLETED", "CONTINUED_AS_NEW", "FAILED", "CANCELED"}


async def test_a_change_to_the_loop_fails_the_replay(monkeypatch):
    from temporalio.workflow import NondeterminismError

    monkeypatch.setattr(loop, "_groups", lambda calls: ([call] for call in calls))

    with pytest.raises(NondeterminismError):
        await replay(KEPT[0])
