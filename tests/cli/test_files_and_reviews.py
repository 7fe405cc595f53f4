"""`--attach`, `--save-files`, `reviews` and explaining a failed run, on a scripted model server."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.fake_openai import Raw, failure, script

STORE = ("--store", "office.db")


@pytest.fixture(autouse=True)
def office(folder):
    shutil.copy(Path(__file__).with_name("office.py"), folder)


def acting(firm, name, rank="clerk"):
    values = {"firm": firm, "clerk": name, "rank": rank}
    return ["office.py:agent", *STORE, *(f"--set=office_{key}={value}" for key, value in values.items())]


def calling(name, **arguments):
    """A reply with one call, for a message that has files and so cannot be a script."""
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return Raw({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}]})


@pytest.mark.parametrize("command", ["run", "chat"])
def test_attached_files_reach_the_tools_and_returned_ones_are_saved(cli, model, folder, command):
    (folder / "a b.csv").write_bytes(b"x,y")
    model.inject(calling("copies"))
    ran = cli(command, "office.py:copier", "--attach", "a b.csv", "--save-files", "out/new", stdin="Copy\nAgain")

    assert ran.code == 0
    assert (folder / "out/new/a b.csv").read_bytes() == b"X,Y"
    asked = [message["content"] for message in model.requests[-1].body["messages"] if message["role"] == "user"]
    assert "".join(asked).count("[file: a b.csv, text/csv, 3 bytes]") == 1


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("big.txt", b"x" * 101, "more than 100 bytes"),
        ("a.png", b"text", "labelled image/png"),
        ("gone", None, "No such"),
    ],
)
def test_a_file_that_cannot_be_sent_stops_the_command_before_any_request(cli, model, folder, name, data, words):
    if data is not None:
        (folder / name).write_bytes(data)
    ran = cli("run", "office.py:copier", "Look", "--attach", name)
    assert (ran.code, words in ran.err, model.requests) == (2, True, [])


def test_a_saved_file_stays_in_its_folder_and_replaces_nothing(cli, folder):
    for name in ("../office.py", "office.py", ".profile", "\N{GRINNING FACE}" * 200):
        assert cli("call", "office.py:copier", "report", json.dumps({"name": name}), "--save-files", "out").code == 0
    saved = {path.name for path in (folder / "out").iterdir()}
    assert saved == {"office.py", "office-2.py", "profile", "\N{GRINNING FACE}" * 48}


def test_a_manager_of_the_same_firm_lists_and_decides(cli, model):
    clerk, manager = [*acting("north", "ann"), "--session", "s"], acting("north", "max", "manager")
    assert cli("run", *clerk, script([("pay", {"amount": 900, "memo": "\x1b[2J"})])).code == 0

    [line] = cli("reviews", *manager).out.splitlines()
    key, status, _, owner, *rest = line.split("\t")
    assert (status, json.loads(owner)["office_clerk"]) == ("waiting", "ann")
    assert rest == ["s", "pay", '{"amount": 900, "memo": "\\u001b[2J"}', ""]
    for stranger in (acting("south", "max", "manager"), acting("north", "bob"), acting("north", "ann", "manager")):
        assert cli("reviews", *stranger).out == ""
        assert cli("reviews", *stranger, "--approve", key).code == 2
    assert cli("reviews", *manager, "--approve", key, "--deny", key).code == 2

    decided = json.loads(cli("reviews", *manager, "--approve", key, "--reason", "Fine.", "--json").out)
    assert (decided["status"], decided["reason"], decided["decided_by"]["office_clerk"]) == ("approved", "Fine.", "max")
    assert cli("reviews", *manager, "--deny", key).code == 2
    assert "ann paid 900" in cli("run", *clerk, "Any news?", "--verbose").err


def test_reviews_needs_a_store_and_reviewers(cli):
    assert "--store" in cli("reviews", "office.py:agent").err
    assert "no reviewers" in cli("reviews", "office.py:copier", *STORE).err


def test_inspect_shows_reviews_reviewers_and_handoffs(cli):
    shown = cli("inspect", "office.py:agent").out
    assert "pay (writes, needs review if is_large)" in shown
    assert "  review    held: str <- office_rank" in shown
    assert "hands off to billing" in shown
    assert "  reviewers  is_manager()" in shown


def test_a_failed_run_is_explained_from_the_store(cli, model):
    clerk = [*acting("north", "ann"), "--session", "s", "--model", "chosen"]
    cli("run", *clerk, "Hello")
    model.inject(failure(401, "the key was revoked"))
    assert cli("run", *clerk, "Again").code == 7

    *_, request, turn = cli("sessions", "office.db", "--show", "s").out.splitlines()
    assert "the request to chosen failed: ModelError" in request and "the key was revoked" in turn
    lines = [line.split("\t") for line in cli("sessions", "office.db", "--show", "s", "--requests").out.splitlines()]
    assert [(line[2], line[4], line[6][:10]) for line in lines] == [
        ("chosen", "10", "ok"),
        ("chosen", "0", "ModelError"),
        ("-", "-", "the turn f"),
    ]
    found = json.loads(cli("sessions", "office.db", "--show", "s", "--requests", "--json").out)
    assert (len(found["requests"]), found["failures"][0]["status"]) == (2, 401)
    assert cli("sessions", "office.db", "--requests").code == 2
