"""The real command on a pseudo-terminal, with a scripted model server."""

import json
import re

import pytest

from tests.cli.hostile import MARKUP, TEXT, assert_inert
from tests.cli.processes import on_terminal
from tests.support.fake_openai import failure, script, sse

pytestmark = pytest.mark.slow
AGENT = ("shop.py:agent", "--set", "customer=1")
STORED = ("--store", "shop.db", "--session", "s1")
REFUND = script([("refund", {"why": "late"})])
PROMPT, ASKED = "\n> ", "reason to refuse] "
CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.mark.parametrize(("keys", "code"), [("y\n", 0), ("\n", 6), ("yes please\n", 6), (CTRL_C, 6), (CTRL_D, 6)])
def test_call_runs_only_on_a_plain_yes(events, keys, code):
    with on_terminal("call", *AGENT, "refund", '{"why": "late"}') as person:
        assert re.search(r'why +"late".*\n.*where +"north"', person.sees(ASKED))
        person.types(keys)
        assert person.exit_code() == code
    assert events() == ([] if code else ["refunded"])


def test_what_was_typed_ahead_does_not_approve(events):
    with on_terminal("call", *AGENT, "refund", '{"why": "late"}') as person:
        person.types("y\n")
        person.sees(ASKED)
        person.types("n\n")
        assert (person.exit_code(), events()) == (6, [])


def test_an_argument_cannot_leave_the_approval_frame_or_be_cut():
    why = f'{TEXT}\n│ where  "south"\nRun refund? [y/N] {"x" * 3000} the end'
    with on_terminal("call", *AGENT, "refund", json.dumps({"why": why})) as person:
        shown = person.sees(ASKED)
    assert_inert(re.sub(r" *│\n│ *", " ", shown))
    *frame, warning, _question = shown.splitlines()
    assert all(row[0] in "╭│╰" and len(row) == 80 for row in frame)
    assert [row.split()[1] for row in frame[1:-1] if row[2] != " "] == ["why", "where"]
    assert "x" * 3000 + 'theend"' in re.sub(r"[│\s]", "", shown)
    assert "Scroll up" in warning


def test_chat_approves_refuses_and_supplies_results(model, events):
    with on_terminal("chat", *AGENT) as person:
        for message, question, answer, result in [
            (REFUND, ASKED, "too old", "Error: The call was denied, and did not run. too old"),
            (REFUND, ASKED, "y", "refunded 1 at north"),
            (script([("locate", {})]), "refuses it): ", "Oslo", '["Oslo"]'),
        ]:
            person.sees(PROMPT)
            person.types(f"{message}\n")
            person.sees(question)
            person.types(f"{answer}\n")
            person.sees(result)
        person.sees(PROMPT)
        person.types(CTRL_D)
        assert (person.exit_code(), events()) == (0, ["refunded"])


def test_ctrl_c_and_errors_end_the_turn_and_not_the_chat(model, events):
    piece = {"choices": [{"index": 0, "delta": {"content": "Once upon"}, "finish_reason": None}]}
    model.inject(sse(piece, end="hang"), failure(400, "no such model"))
    with on_terminal("chat", *AGENT) as person:
        for message, shown, keys in [
            ("a story", "Once upon", CTRL_C),  # Shown while the reply is still open.
            ("another", "no such model", ""),
            (script([("wait", {})]), "waiting now", CTRL_C),
            (REFUND, ASKED, CTRL_C),
            ("still there?", "You said: still there?", ""),
        ]:
            person.sees(PROMPT)
            person.types(f"{message}\n")
            person.sees(shown)
            person.types(keys)
        person.sees(PROMPT)
        person.types(CTRL_D)
        assert (person.exit_code(), events()) == (0, ["wait ended"])


def test_chat_asks_about_the_call_that_a_pipe_left_waiting(cli, model, events):
    assert "chat --session s1" in cli("run", *AGENT, REFUND, *STORED).err
    with on_terminal("chat", *AGENT, *STORED) as person:
        assert "Session s1, with 2 earlier messages." in person.sees(ASKED)
        person.types("y\n")
        assert "refunded 1 at north" in person.sees(PROMPT)
    assert events() == ["refunded"]


def test_ctrl_c_stops_a_call_after_its_clean_up(events):
    with on_terminal("call", *AGENT, "wait") as person:
        person.sees("waiting now")
        person.types(CTRL_C)
        assert (person.exit_code(), events()) == (130, ["wait ended"])


@pytest.mark.parametrize(("command", "heading"), [("logs", "arguments"), ("sessions", "owner")])
def test_tables_have_headings_fit_the_width_and_are_inert(cli, model, command, heading):
    cli("run", *AGENT, script([("echo", {"text": TEXT})]), "--store", "shop.db", "--session", TEXT)
    with on_terminal(command, "shop.db") as person:
        assert person.exit_code() == 0
    rows = person.screen.splitlines()
    assert heading in rows[0]
    assert MARKUP.split()[0] in rows[2]
    assert all(row.isprintable() and len(row) <= 80 for row in rows)


def test_chat_attaches_a_file_to_the_next_message_and_survives_a_wrong_path(model, folder):
    (folder / "my notes.txt").write_text("abc")
    with on_terminal("chat", *AGENT) as person:
        for line, shown in [
            ("/attach missing.txt", "cannot be read"),
            ("/attach 'my notes.txt'", "goes with your next message"),
            ("Read it", "[file: my notes.txt, text/plain, 3 bytes]"),
        ]:
            person.sees(PROMPT)
            person.types(f"{line}\n")
            person.sees(shown)
    assert len(model.requests) == 1
