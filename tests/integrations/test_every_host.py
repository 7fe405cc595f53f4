"""One skill and one scenario, in all five hosts."""

import asyncio
import json

import pytest

from skills_di import IgnoreDepends, Toolbox
from tests.integrations import hosts
from tests.integrations.clinic import API_KEY, TENANTS, Clinic, patient


class CrowdedClinic(Clinic):
    def __init__(self, path):
        super().__init__(path)
        self.crowd = asyncio.Barrier(len(TENANTS))

    def extra_tools(self):
        async def wait_for_everyone(chart=IgnoreDepends(self.chart)):
            """Ends only when every tenant is inside a call, so they are known to overlap."""
            await self.crowd.wait()
            return [chart.name, patient.get()]

        return [wait_for_everyone]


@pytest.fixture
def clinic(tmp_path):
    return CrowdedClinic(tmp_path / "clinic.db")


@pytest.fixture(
    params=[
        "own_agent",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("mcp", "pydantic_ai", "openai_agents", "langchain")),
    ]
)
async def host(request, clinic, fake):
    if request.param == "own_agent":
        async with hosts.own_agent(clinic, fake) as ask:
            yield ask
    else:
        toolbox = Toolbox(skills=[clinic], scopes=clinic.scopes)
        async with toolbox, getattr(hosts, request.param)(toolbox, fake) as ask:
            yield ask


async def test_fifty_concurrent_tenants_each_get_their_own_row(host, clinic):
    def visit(n):
        return host(n, ("wait_for_everyone", {}), ("annotate", {"note": f"note {n}"}), ("chart", {}))

    for n, (waited, saved, chart) in zip(TENANTS, await asyncio.gather(*map(visit, TENANTS)), strict=True):
        assert json.loads(waited) == [f"patient {n}", n]
        assert saved == "Saved."
        assert json.loads(chart) == {"name": f"patient {n}", "note": f"note {n}"}
    assert clinic.notes() == {n: f"note {n}" for n in TENANTS}


@pytest.mark.parametrize("tenant", [1, 2])
async def test_a_forged_hidden_argument_never_reaches_the_tool(host, clinic, tenant):
    forged, unknown, write = await host(
        tenant, ("chart", {"who": 9}), ("chart", {"why": 9}), ("annotate", {"note": "x", "who": 9})
    )
    assert "Unknown argument: `who`" in forged
    assert "Unknown argument: `who`" in write
    assert forged.replace("who", "why") == unknown
    assert clinic.entered == []


@pytest.mark.parametrize("tenant", [1, 2])
async def test_a_failed_write_rolls_back(host, clinic, tenant):
    _, failed = await host(tenant, ("annotate", {"note": "kept"}), ("annotate", {"note": "lost", "fail": True}))
    assert "the tool failed" in failed
    assert "disk" not in failed
    assert clinic.entered == [("annotate", tenant)] * 2
    assert clinic.notes() == {tenant: "kept"}


@pytest.mark.parametrize("tenant", [1, 2])
async def test_an_unapproved_write_does_not_run(host, clinic, tenant):
    (refused,) = await host(tenant, ("book", {"day": "Monday"}))
    assert "did not run" in refused
    assert (clinic.entered, clinic.notes()) == ([], {})


async def test_a_secret_stays_inside(host, clinic, fake):
    assert await host(1, ("status", {})) == ['{"connected with":"[hidden]"}']
    sent = json.dumps([request.body for request in fake.requests])
    assert API_KEY not in sent
    assert clinic.path not in sent
