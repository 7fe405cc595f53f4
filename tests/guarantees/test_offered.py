"""A tool that is not offered is in no listing, and cannot be called."""

import asyncio
import re

from skills_di import view_action
from tests.guarantees.cells import can_write, cells
from tests.guarantees.probe import OWNER, STRANGER

DESCRIPTION = "Act on a note."


def varies(kind, path):
    return kind.varies


@view_action
def look() -> None:
    """A tool that everyone has."""


@cells(varies, lambda kind, path: path.shows_schemas and not kind.shelved)
async def test_a_tool_is_shown_only_to_those_who_are_offered_it(cell):
    cell.offered_to = {OWNER}
    async with cell.serving(beside=[look]) as client:
        shown = [await client.shown_to(tenant) for tenant in (OWNER, STRANGER, OWNER)]
    assert [DESCRIPTION in text for text in shown] == [True, False, True]
    assert all("A tool that everyone has." in text for text in shown)


@cells(varies)
async def test_a_tool_runs_only_for_those_who_are_offered_it(cell):
    cell.offered_to = {OWNER}
    async with cell.serving(beside=[look]) as client:
        ran, refused = await asyncio.gather(*(client.call(cell.arguments, tenant) for tenant in (OWNER, STRANGER)))
    assert ran.endswith("Done.")
    assert re.search(cell.path.unknown, refused)
    assert [run.who for run in cell.probe.runs] == [OWNER]


@cells(varies, lambda kind, path: path.shows_schemas)
async def test_a_tool_that_is_not_offered_is_refused_in_the_words_of_an_unknown_one(cell):
    cell.offered_to = set()
    async with cell.serving(beside=[look]) as client:
        withheld = await client.call(cell.arguments)
        name, cell.name = cell.name, "acts"
        unknown = await client.call(cell.arguments)
    assert withheld == unknown.replace("acts", name)
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells(varies, can_write, lambda kind, path: path.pauses)
async def test_an_approved_call_does_not_run_if_its_tool_is_no_longer_offered(cell):
    async with cell.serving(approval=True, beside=[look]) as client:
        paused = await client.pause(cell.arguments)
        cell.offered_to = set()
        assert re.search(cell.path.unknown, await client.answer(paused, approve=True))
    assert (cell.probe.runs, cell.probe.opened) == ([], [])
