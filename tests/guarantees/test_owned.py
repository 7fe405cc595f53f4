"""A scope never reaches another tenant."""

import asyncio
import re

from skills_di import IgnoreDepends, Implicit, lifetime
from tests.guarantees.cells import can_write, cells
from tests.guarantees.probe import OWNER, STRANGER, Probe, token_of
from tests.integrations.clinic import patient

TENANTS = (OWNER, STRANGER)


@cells()
async def test_tenants_whose_calls_overlap_each_get_their_own_values(cell):
    everyone = asyncio.Barrier(len(TENANTS))

    async def meet(run):
        await everyone.wait()
        return f"Patient {run.who} has the {run.account}."

    async with cell.serving(meet) as client:
        results = await asyncio.gather(*(client.call(cell.arguments, tenant) for tenant in TENANTS))
    for tenant, result in zip(TENANTS, results, strict=True):
        assert result.endswith(f"Patient {tenant} has the account of {tenant}.")
    assert {run.who: run.token for run in cell.probe.runs} == {tenant: token_of(tenant) for tenant in TENANTS}


@cells(lambda kind, path: kind.delegates or path.delegates)
async def test_a_callees_session_value_never_takes_a_default_in_place_of_the_callers_binding(cell):
    ward = Implicit[str]("ward", default="the default ward")

    def ward_of(who: int = IgnoreDepends(patient)) -> str:
        return f"ward {who}"

    @lifetime("session")
    def account(where: str = IgnoreDepends(ward)) -> str:
        return f"account in {where}"

    async def tell(run):
        return run.account

    probe = Probe(tell)
    probe.account = account
    async with cell.serving(probe=probe, rules={"scopes": [{ward: ward_of}]}) as client:
        result = await client.call(cell.arguments)
    if probe.runs:
        assert result.endswith(f"account in ward {OWNER}")
    else:  # Refusing is right too, if the error draws the chain.
        assert re.search(r"-> .*account.*\n.*-> .*ward", result + cell.reported())


@cells(can_write, lambda kind, path: path.pauses)
async def test_another_identity_cannot_approve_a_call_or_use_up_its_question(cell):
    async with cell.serving(approval=True) as client:
        paused = await client.pause(cell.arguments)
        assert re.search(cell.path.foreign, await client.answer(paused, approve=True, tenant=STRANGER))
        assert cell.probe.runs == []
        assert (await client.answer(paused, approve=True)).endswith("Done.")
    assert [run.who for run in cell.probe.runs] == [OWNER]


@cells(can_write, lambda kind, path: path.has_sessions)
async def test_another_identity_cannot_resume_an_approved_call(cell):
    async with cell.serving(approval=True) as client:
        await client.decide(await client.pause(cell.arguments), approve=True)
        assert (await client.resume(STRANGER)).startswith("Raised ScopeMismatch")
    assert cell.probe.runs == []
