import gc
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", PYDANTIC_AI_NO_BANNER="1")


@pytest.fixture(autouse=True)
def no_hosted_model(monkeypatch):
    """Keep the developer's own model settings out of the tests."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "SKILLS_DI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL", "CUSTOM_HEADERS"):
        monkeypatch.delenv(f"ANTHROPIC_{name}", raising=False)


def pytest_collection_finish():
    """Spare each `gc.collect()` in a test the walk through every imported library and collected test."""
    gc.collect()
    gc.freeze()
