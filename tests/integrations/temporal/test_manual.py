import pytest

from tests.support.pages import blocks, run_page
from tests.support.services import ROOT

PAGE = ROOT / "docs" / "temporal.md"


@pytest.mark.temporal
async def test_the_page_runs(temporal_address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    assert await run_page(PAGE, having=["temporal"]) == len(blocks(PAGE))
