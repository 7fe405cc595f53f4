import json

import pytest

AGENT = ("shop.py:agent", "--set", "customer=1")


def test_it_prints_the_result_with_secrets_hidden_and_cleans_up(cli, events):
    ran = cli("call", *AGENT, "orders", '{"limit": 2}')
    assert ran == (0, '{"customer":1,"limit":2,"db":"eu with [hidden]"}\n', "")
    assert events() == ["pool opened", "connected", "pool closed"]


def test_arguments_can_come_from_stdin(cli):
    ran = cli("call", *AGENT, "echo", "-", "--json", stdin='{"text": "a\\r\\nb"}')
    assert json.loads(ran.out) == {"content": "a\r\nb", "is_error": False}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ordrs"], 2, "The nearest names are: orders"),
        (["orders", "{limit: 2}"], 2, "not valid JSON"),
        (["orders", "[2]"], 2, "must be a JSON object"),
        (["orders", '{"limit": "many"}'], 5, "limit: Input should be a valid integer"),
        (["orders", '{"who": 2}'], 5, "Unknown argument: `who`"),
        (["fail", '{"how": "politely"}'], 5, "error: out of stock"),
        (["fail", '{"how": "badly"}'], 5, "KeyError: 'no row for [hidden]'\n  at shop.py:"),
        (["locate"], 5, "nobody can be asked"),
    ],
)
def test_a_failure_has_its_own_code_and_prints_no_result(cli, events, arguments, code, message):
    ran = cli("call", *AGENT, *arguments)
    assert (ran.code, ran.out, events()) == (code, "", [])
    assert message in ran.err


def test_an_unbound_implicit_is_reported_with_the_option_that_gives_it(cli, events):
    ran = cli("call", "shop.py:agent", "refund", '{"why": "late"}', "--yes")
    assert (ran.code, events()) == (4, [])
    assert "Shop.refund(who)" in ran.err
    assert ran.err.endswith("Give it with --set customer=VALUE.\n")


def test_an_implicit_that_only_other_tools_need_may_stay_unbound(cli):
    assert cli("call", "shop.py:agent", "echo", '{"text": "hi"}') == (0, "hi\n", "")


def test_a_pipe_cannot_approve_but_a_flag_can(cli, events):
    refused = cli("call", *AGENT, "refund", '{"why": "late"}', stdin="y\n")
    assert (refused.code, events()) == (6, [])
    assert "--yes" in refused.err
    assert cli("call", *AGENT, "refund", '{"why": "late"}', "--yes").out == "refunded 1 at north\n"


def test_the_flag_does_not_overrule_a_policy(cli, folder, events):
    (folder / "strict.py").write_text("from shop import *\nbox = Toolbox(skills=[Shop], policy=lambda call: False)")
    ran = cli("call", "strict.py:box", "refund", '{"why": ""}', "--yes", "--set", "customer=1")
    assert (ran.code, events()) == (5, [])


def test_what_a_tool_prints_goes_to_stderr(cli):
    ran = cli("call", *AGENT, "echo", '{"text": "hi", "noisy": true}')
    assert ran.out == "hi\n"
    assert ran.err == "print in a tool\ndescriptor in a tool\nchild in a tool\nhi\n"
