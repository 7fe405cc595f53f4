import uuid
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from skills_di import SkillsAgent
from skills_di.models import OpenAIChat
from tests.support.fake_openai import FakeOpenAI
from tests.support.temporal import temporal_address  # noqa: F401


@pytest.fixture
def fake():
    with FakeOpenAI() as server:
        yield server


@pytest.fixture
async def client(temporal_address):  # noqa: F811
    from temporalio.client import Client

    return await Client.connect(temporal_address, identity="client")


@pytest.fixture
async def serve(client, fake, tmp_path):
    """Serves a new agent from a worker in this process. Gives the agent as a client sees it, and the agent itself."""
    from skills_di.integrations.temporal import TemporalAgent, create_worker

    async def serve(**options):
        defaults = {"model": OpenAIChat("scripted", base_url=fake.url), "store": f"sqlite:///{tmp_path / 'store.db'}"}
        agent, queue = await stack.enter_async_context(SkillsAgent(**defaults | options)), uuid.uuid4().hex
        worker = create_worker(client, {"agent": agent}, task_queue=queue, graceful_shutdown_timeout=timedelta(0))
        await stack.enter_async_context(worker)
        return TemporalAgent(client, "agent", task_queue=queue), agent

    async with AsyncExitStack() as stack:
        yield serve
