import pytest

from skills_di import Toolbox
from tests.integrations.clinic import Clinic
from tests.support.fake_openai import FakeOpenAI


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path / "clinic.db")


@pytest.fixture
async def toolbox(clinic):
    async with Toolbox(skills=[clinic], scopes=clinic.scopes) as toolbox:
        yield toolbox


@pytest.fixture
def fake():
    with FakeOpenAI() as fake:
        yield fake
