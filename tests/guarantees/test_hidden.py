"""A hidden value cannot leak or be forged."""

import json

from skills_di import ToolError
from tests.guarantees.cells import cells
from tests.guarantees.probe import HIDDEN_PARAMETERS, LINK, SECRET, STRANGER


@cells()
async def test_a_hidden_parameter_is_not_shown_and_is_refused_like_any_unknown_one(cell):
    async with cell.serving() as client:
        forged = await client.call(cell.arguments | {"who": STRANGER})
        unknown = await client.call(cell.arguments | {"why": STRANGER})
        if cell.path.shows_schemas and not cell.kind.shelved:
            schema = await client.schema()
            assert list(schema["properties"]) == [cell.kind.argument]
            assert [name for name in HIDDEN_PARAMETERS if name in json.dumps(schema)] == []
    assert "Unknown argument: `who`" in forged
    assert forged.replace("`who`", "`why`") == unknown
    assert (cell.probe.runs, cell.probe.opened) == ([], [])


@cells()
async def test_a_secret_in_a_result_stays_inside(cell):
    async def careless(run):
        return f"Sent with {run.token}."

    async with cell.serving(careless) as client:
        assert "Sent with [hidden]." in await client.call(cell.arguments)
    assert cell.places_with(SECRET) == []
    assert cell.places_with(LINK) == []


@cells()
async def test_a_secret_in_a_tool_error_stays_inside(cell):
    async def careless(run):
        raise ToolError(f"The key {run.token} has expired.")

    async with cell.serving(careless) as client:
        assert "The key [hidden] has expired." in await client.call(cell.arguments)
    assert cell.places_with(SECRET) == []


@cells()
async def test_a_secret_in_an_exception_stays_inside(cell):
    async def careless(run):
        raise RuntimeError(f"401 for /records?key={run.token}")

    async with cell.serving(careless) as client:
        result = await client.call(cell.arguments)
    assert "the tool failed" in result
    assert cell.places_with(SECRET) == []
    if not cell.kind.remote:
        assert "401 for" not in result
        assert "RuntimeError: 401 for /records?key=[hidden]" in cell.reported()
