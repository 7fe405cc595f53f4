"""A short, seeded run of the fault test, and proof that it can fail. Every model is scripted."""

import logging

import pytest

from skills_di.stores import MemoryStore, Row
from skills_di.tools.calling import door
from tests.faults.tenants import run
from tests.stores.conftest import opened, path, postgres_url, sqlite_url, store  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "skills_di")


async def test_no_promise_is_broken(store):  # noqa: F811
    turns = 1000 if isinstance(store, MemoryStore) else 250
    ledger = await run(store, turns, seed=1)
    assert ledger.problems == [] and ledger.totals["turns"] == turns
    assert {"writes", "approvals", "reviews", "cancelled", "ModelError", "store failures"} <= set(ledger.totals)


async def twice(screening, gate, run=door._run):
    screening.context = (first := screening.context).copy()
    await run(screening, gate)
    screening.context = first
    return await run(screening, gate)


def forgetful(memory, lease, rows, append=MemoryStore.append):
    return append(memory, lease, [Row("other", {}) if "asked 3 " in str(row) else row for row in rows])


@pytest.mark.parametrize(
    ("target", "name", "fault", "problem"),
    [(door, "_run", twice, "double write"), (MemoryStore, "append", forgetful, "lost row")],
)
async def test_a_planted_fault_is_found(monkeypatch, target, name, fault, problem):
    monkeypatch.setattr(target, name, fault)
    assert any(each.startswith(problem) for each in (await run(MemoryStore(), 100, seed=1)).problems)
