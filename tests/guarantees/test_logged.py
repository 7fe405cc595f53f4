"""However a call ends, the log has exactly one entry for it, with no hidden value."""

from skills_di import Decision
from tests.guarantees.cells import can_write, cells
from tests.guarantees.probe import LINK, SECRET


def only_entry(cell, tool=None):
    entries = cell.entries(tool)
    assert len(entries) == 1
    assert "log" not in cell.places_with(SECRET) + cell.places_with(LINK)
    return entries[0]


@cells()
async def test_a_success_is_logged(cell):
    async with cell.serving() as client:
        await client.call(cell.arguments)
    entry = only_entry(cell)
    assert (entry.arguments, entry.error) == (cell.arguments, None)
    assert entry.sources[cell.kind.argument] == "model"
    assert entry.output.endswith("Done.")
    assert only_entry(cell, cell.kind.inner).output == "Done."


@cells()
async def test_a_failure_is_logged(cell):
    async def fail(run):
        # What a server says of its own failure is for the model, so only a secret is hidden in it.
        raise RuntimeError(f"{'it' if cell.kind.remote else run.link} refused {run.token}")

    async with cell.serving(fail) as client:
        await client.call(cell.arguments)
    assert only_entry(cell).arguments == cell.arguments
    entry = only_entry(cell, cell.kind.inner)
    assert entry.output is None
    assert "the tool failed" in entry.error


@cells()
async def test_invalid_arguments_are_logged(cell):
    async with cell.serving() as client:
        result = await client.call({cell.kind.argument: ["not", "text"]})
    entry = only_entry(cell)
    assert entry.output is None
    for text in (result, entry.error):
        assert "Invalid arguments" in text
        assert f"{cell.kind.argument}: " in text


@cells()
async def test_a_denial_by_policy_is_logged(cell):
    def policy(call):
        return Decision.deny("Not on Sundays.") if call.tool == cell.kind.name else Decision.allow()

    async with cell.serving(rules={"policy": policy}) as client:
        await client.call(cell.arguments)
    entry = only_entry(cell)
    assert (entry.arguments, entry.output) == (cell.arguments, None)
    assert "was denied, and did not run. Not on Sundays." in entry.error


@cells(can_write, lambda kind, path: path.asks)
async def test_a_denial_by_a_person_is_logged(cell):
    async with cell.serving(approval=True) as client:
        await client.call_and_decide(cell.arguments, approve=False)
    entry = only_entry(cell)
    assert (entry.arguments, entry.output) == (cell.arguments, None)
    assert "was denied, and did not run" in entry.error


@cells(can_write, lambda kind, path: path.asks)
async def test_a_call_that_waited_for_approval_is_logged_once(cell):
    async with cell.serving(approval=True) as client:
        await client.call_and_decide(cell.arguments, approve=True)
    entry = only_entry(cell)
    assert (entry.arguments, entry.error) == (cell.arguments, None)
    assert entry.output.endswith("Done.")
