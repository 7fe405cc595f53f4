import pytest

from skills_di.models import AnthropicMessages, OpenAIChat, OpenAIResponses
from skills_di.models.http import pool
from tests.support.fake_openai import FakeOpenAI


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "openai_org_id", "openai_custom_headers"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def fake():
    with FakeOpenAI() as server:
        yield server


@pytest.fixture(params=[OpenAIChat, OpenAIResponses])
def api(request):
    return request.param


@pytest.fixture(params=[OpenAIChat, OpenAIResponses, AnthropicMessages])
def any_api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["blocking", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=["aiohttp", "sdk"])
def transport(request, monkeypatch):
    """Run the test on each transport. The SDK's is otherwise used only when a proxy applies."""
    if request.param == "sdk":
        monkeypatch.setattr(pool, "_goes_direct", lambda url: False)
    return request.param
