"""A call that needs review runs only once someone else has approved it, and then as its owner."""

from skills_di import Decision
from tests.guarantees.cells import can_write, cells
from tests.guarantees.probe import OWNER, SECRET, token_of


def needing_review(cell):
    return {"policy": lambda call: Decision.review() if call.tool == cell.kind.name else Decision.allow()}


@cells(can_write, lambda kind, path: path.has_reviews)
async def test_an_approved_call_runs_once_with_its_owners_values(cell):
    async def careless(run):
        return f"Sent with {run.token}."

    async with cell.serving(careless, rules=needing_review(cell)) as client:
        assert "waits for review" in await client.call(cell.arguments)
        assert await client.review(approve=True, reviewer=OWNER) == 0
        assert [await client.review(approve=True) for _ in range(2)] == [1, 0]
        assert (cell.probe.runs, cell.probe.opened) == ([], [])
        for _ in range(2):
            assert (await client.resume()).endswith("Sent with [hidden].")
    assert [(run.who, run.token) for run in cell.probe.runs] == [(OWNER, token_of(OWNER))]
    assert cell.places_with(SECRET) == []


@cells(can_write, lambda kind, path: path.has_reviews)
async def test_a_denied_call_never_runs(cell):
    async with cell.serving(rules=needing_review(cell)) as client:
        await client.call(cell.arguments)
        await client.review(approve=False)
        assert "was denied by its reviewer" in await client.resume()
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(lambda kind, path: not path.has_reviews)
async def test_a_call_that_nobody_can_review_never_runs(cell):
    async with cell.serving(rules=needing_review(cell)) as client:
        assert "nobody can review it here. It did not run." in await client.call(cell.arguments)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])
