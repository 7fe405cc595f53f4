"""Worker processes that a test starts and kills."""

import asyncio
import json
import subprocess
import sys
import uuid

from tests.integrations.temporal.clinic import patient
from tests.support.services import ROOT


async def until(condition, seconds=90):
    """The first true value of a function, sync or async."""
    async with asyncio.timeout(seconds):
        while not (value := await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.05)
    return value


class Fleet:
    """Serves `clinic.py` from a task queue of its own. Leaving the `with` block kills what is left."""

    def __init__(self, client, folder, model_url, *, store=None, lease_seconds=30):
        self.client, self.folder, self.task_queue = client, folder, uuid.uuid4().hex
        self.store = store or f"sqlite:///{folder / 'sessions.db'}"
        self.processes = {}
        settings = {
            "agent": {"model_url": model_url, "store": self.store, "lease_seconds": lease_seconds},
            "worker": {"address": client.service_client.config.target_host, "task_queue": self.task_queue},
        }
        (folder / "settings").write_text(json.dumps(settings))
        (folder / "runs").touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)

    async def start(self, *names):
        from temporalio.api.enums.v1 import TaskQueueType
        from temporalio.api.taskqueue.v1 import TaskQueue
        from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

        for name in names:
            command = [sys.executable, "-m", "tests.integrations.temporal.clinic", self.folder, name]
            self.processes[name] = subprocess.Popen(command, cwd=ROOT)
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )

        async def polling():
            assert all(process.poll() is None for process in self.processes.values())
            described = await self.client.workflow_service.describe_task_queue(request)
            return {poller.identity for poller in described.pollers} >= set(names)

        await until(polling)

    def kill(self, *names):
        for name in names:
            process = self.processes.pop(name)
            process.kill()
            process.wait()

    def session(self, id, who=1, *scopes):
        from skills_di.integrations.temporal import TemporalAgent

        return TemporalAgent(self.client, "clinic", task_queue=self.task_queue).session(
            id, scopes=[patient.bind(who), *scopes]
        )

    def runs(self, tool):
        lines = (self.folder / "runs").read_text().split("\n")[:-1]
        return [run for run in map(json.loads, lines) if run["tool"] == tool]

    def open_gate(self):
        (self.folder / "gate").touch()
