"""`run`, and `chat` in a pipe, on a scripted model server."""

import json

import pytest

from tests.support.fake_openai import failure, script

AGENT = ("shop.py:agent", "--set", "customer=1")
STORED = ("--store", "shop.db", "--session", "s1")
REFUND = script([("refund", {"why": "late"})])


def test_run_prints_the_answer_alone(cli, model):
    assert cli("run", *AGENT, script([("orders", {})], "You have none.")) == (0, "You have none.\n", "")


def test_run_reads_the_question_from_stdin(cli, model):
    assert cli("run", *AGENT, stdin="two\nlines\n").out == "You said: two\nlines\n"
    assert cli("run", *AGENT, stdin="\n").code == 2
    assert cli("run", *AGENT, stdin=b"\xff\xfe").code == 2
    assert len(model.requests) == 1


def test_run_can_show_its_calls_and_print_json(cli, model):
    ran = cli("run", *AGENT, script([("echo", {"text": "hi"})], "Done."), "--json", "--verbose")
    assert ran.err == '  -> echo {"text": "hi"}\n  <- echo hi\n'
    report = json.loads(ran.out)
    assert (report["answer"], report["usage"]["requests"]) == ("Done.", 2)
    assert [(c["tool"], c["arguments"], c["content"]) for c in report["calls"]] == [("echo", {"text": "hi"}, "hi")]


def test_run_approves_only_with_the_flag(cli, model, events):
    refused = cli("run", *AGENT, REFUND)
    assert (refused.code, refused.out, events()) == (6, "", [])
    assert "refunded 1 at north" in cli("run", *AGENT, REFUND, "--yes").out


def test_the_flag_cannot_supply_a_result(cli, model):
    ran = cli("run", *AGENT, script([("locate", {})]), "--yes")
    assert ran.code == 6
    assert "`locate` needs its result" in ran.err


def test_a_toolbox_keeps_its_scopes_under_the_chosen_model(cli, model):
    [result] = json.loads(cli("run", "shop.py:faked", script([("orders", {})]), "--model", "small").out)
    assert json.loads(result) == {"customer": 7, "limit": 5, "db": "fake"}
    assert model.requests[0].body["model"] == "small"


@pytest.mark.slow
def test_a_stored_session_goes_on_for_its_owner_alone(cli, model):
    cli("run", *AGENT, "first", *STORED)
    cli("run", *AGENT, "second", *STORED)
    said = [message["content"] for message in model.requests[-1].body["messages"][1:]]
    assert said == ["first", "You said: first", "second"]
    assert cli("run", "shop.py:agent", "--set", "customer=2", "third", *STORED).code == 4
    assert len(model.requests) == 2


def test_a_session_and_a_store_need_each_other(cli, model):
    assert "Add --store" in cli("run", *AGENT, "hi", "--session", "s1").err
    assert "Add --session" in cli("run", *AGENT, "hi", "--store", "shop.db").err
    assert cli("run", *AGENT, "hi", "--store", "no/folder.db", "--session", "s1").code == 8


def test_an_unbound_implicit_stops_a_chat_before_it_starts(cli, model):
    assert cli("chat", "shop.py:agent").code == 4


def test_a_model_that_refuses_has_its_own_code(cli, model):
    model.inject(failure(401, "bad key"))
    ran = cli("run", *AGENT, "hi")
    assert (ran.code, ran.out) == (7, "")
    assert "bad key" in ran.err


def test_chat_in_a_pipe_takes_a_message_a_line(cli, model):
    asked = script([("echo", {"text": "hi"})], "Done.")
    assert cli("chat", *AGENT, stdin=f"hello\n\n{asked}\n").out.splitlines() == [
        "> hello",
        "You said: hello",
        f"> {asked}",
        '  -> echo {"text": "hi"}',
        "  <- echo hi",
        "Done.",
    ]


def test_chat_in_a_pipe_does_not_take_the_next_line_for_an_approval(cli, model, events):
    assert (cli("chat", *AGENT, stdin=f"{REFUND}\ny\n").code, events()) == (6, [])
