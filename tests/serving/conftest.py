from contextlib import AsyncExitStack

import pytest

from skills_di import SkillsAgent
from skills_di.stores import MemoryStore, open_store
from skills_di.testing import ScriptedModel
from tests.serving.office import OwnStore
from tests.stores.conftest import POSTGRES, path, postgres_url, sqlite_url, url  # noqa: F401


@pytest.fixture(params=["memory", "own", "sqlite", POSTGRES])
def store(request):
    if request.param in ("memory", "own"):
        yield MemoryStore() if request.param == "memory" else OwnStore()
        return
    yield (opened := open_store(request.getfixturevalue(f"{request.param}_url")))
    opened.close()


@pytest.fixture
async def worker(store):
    """Makes agents that share nothing but the store, as in separate processes. It takes a scripted model's steps."""
    async with AsyncExitStack() as stack:

        def worker(*steps, **options):
            agent = SkillsAgent(**{"model": ScriptedModel(*steps), "store": store} | options)
            stack.push_async_callback(agent.close)
            return agent

        yield worker
