"""What a release stored goes on under today's code. So does the reverse, since both run during a rolling deploy."""

import json

import pytest

from tests.released.depot import ODD_TEXT, SESSION
from tests.released.interpreters import TODAY, output
from tests.released.releases import COMMITS, require
from tests.support.postgres import postgres_url  # noqa: F401

pytestmark = pytest.mark.released
LATEST = list(COMMITS)[-1]
UPGRADES = [pytest.param(version, "today", id=f"{version}-to-today") for version in COMMITS]
# A rolling deploy runs today's code beside the latest release, not beside older ones.
ROLLBACK = pytest.param("today", LATEST, id=f"today-to-{LATEST}")


@pytest.fixture(
    params=[pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)]
)
def run(request, tmp_path):
    """Runs steps of depot.py in a new process, on a version's code. All share one database, which starts empty."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path}/depot.db"

    def run(version, *steps):
        code = TODAY if version == "today" else require(version).code
        return json.loads(output(code, "-m", "tests.released.depot", url, *steps, cwd=tmp_path))

    return run


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize(("writer", "reader"), [*UPGRADES, ROLLBACK])
def test_a_paused_session_opens_whole_and_goes_on(run, writer, reader):
    _, written = run(writer, "begin", "read")
    opened, finished, after = run(reader, "read", "finish", "read")

    assert opened == written
    # The two would also agree if both had lost something.
    assert [message["content"] for message in opened["messages"]].count(ODD_TEXT) == 2
    assert column(opened["tool_calls"], "tool") == ["move", "plan", "save_note", "weigh", "ship", "ship", "sign"]
    assert opened["shipments"] == [{"crates": 1, "note": ODD_TEXT}]
    assert column(opened["pending"], "arguments") == [{"crates": 3, "origin": "west"}, {}]
    assert opened["usage"] == {"requests": 6, "input_tokens": 11, "output_tokens": 3}
    assert [(info["id"], info["owner"]) for info in opened["sessions"]] == [(SESSION, {"depot_clerk": 7})]
    assert column(opened["logs"], "tool")[-4:] == ["weigh", "save_note", "plan", "move"]
    assert {"move", "ship", "sign"} <= set(column(opened["versions"], "tool"))
    assert {"move", "ship", "sign"} <= set(column(opened["tools"][0]["tools"], "name"))
    assert column(opened["notes"], "text") == ["Ærø needs a ferry 🚚."]
    assert opened["refused to a stranger"] and opened["a stranger's notes"] == []
    assert opened["manifest changes"] == []

    assert finished == {
        "results": ["clerk 7 made shipment 2: 2 from west", "clerk 7 made shipment 3: 3 from west", "signed"],
        "first message": ODD_TEXT,
        "config": {"temperature": 0.25, "max_tokens": 64},
        "settings": ["'west'", "datetime.date(2027, 5, 1)", "'Oslo'"],
    }
    assert (column(after["shipments"], "crates"), after["pending"]) == ([1, 2, 3], [])

    # In a rolling deploy the session may go back to the code that began it.
    if writer in ("today", LATEST):
        assert run(writer, "read", "ask") == [after, finished["settings"]]


@pytest.mark.parametrize(("writer", "reader"), [*UPGRADES, ROLLBACK])
def test_a_session_opens_after_a_stored_implicit_was_set_to_what_cannot_be_stored(run, writer, reader):
    [[*_, in_memory]] = run(writer, "replan")
    [[*_, restored]] = run(reader, "ask")
    assert in_memory == "('Oslo', 'Bergen')"
    # The tuple ended with its process. Release 0.1.0 neither writes nor reads the row that says it replaced the text.
    assert restored == "'Oslo'"
