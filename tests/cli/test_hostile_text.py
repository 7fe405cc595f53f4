import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skills_di.cli.escaping import line, literal, prose
from tests.cli.hostile import ACTIVE, TEXT, assert_inert
from tests.support.fake_openai import failure, script

AGENT = ("shop.py:agent", "--set", "customer=1")


@given(st.text(st.characters() | st.sampled_from(ACTIVE + "\n\t")))
def test_escaping_leaves_nothing_active_and_json_keeps_its_meaning(text):
    assert line(text).isprintable()
    assert not set(prose(text)) & set(ACTIVE)
    assert json.loads(literal(text)) == json.loads(prose(json.dumps(text, ensure_ascii=False))) == text


def test_ordinary_writing_is_left_alone():
    text = "naïve 日本語 שלום می\u200cخوش 👩\u200d⚕\ufe0f 10\u00a0€\n\tnext"
    assert prose(text) == text


@pytest.mark.parametrize("invisible", ["\u200d", "\ufe0f", "\u3164", "\u00a0", "\n", "\ud800"])
def test_an_argument_shows_even_what_prose_may_keep(invisible):
    assert literal(f"a{invisible}b").isascii()


def test_a_result_and_what_a_tool_prints(cli):
    ran = cli("call", *AGENT, "echo", json.dumps({"text": TEXT, "noisy": True}))
    assert_inert(ran.out)
    assert_inert(ran.err)


def test_docstrings_defaults_and_exceptions(cli, folder):
    (folder / "mine.py").write_text(f"""
from skills_di import view_action
@view_action
def tool(text: str = {TEXT!a}):
    {TEXT!a}
    raise ValueError(text)
""")
    assert_inert(cli("inspect", "mine.py:tool").out)
    assert_inert(cli("inspect", "mine.py:tool", "--json").out)
    assert_inert(cli("call", "mine.py:tool", "tool").err)


@pytest.mark.slow
def test_a_models_text_its_calls_and_their_records(cli, model):
    asked = script([("echo", {"text": TEXT}), (TEXT, {})], TEXT)
    ran = cli("run", *AGENT, asked, "--verbose", "--store", "shop.db", "--session", TEXT)
    assert_inert(ran.out)
    assert_inert(ran.err)
    assert_inert(cli("chat", *AGENT, stdin=asked).out)
    assert_inert(cli("logs", "shop.db").out)
    assert_inert(cli("sessions", "shop.db").out)
    assert_inert(cli("sessions", "shop.db", "--show", TEXT).out)


def test_a_servers_error(cli, model):
    model.inject(failure(400, TEXT))
    assert_inert(cli("run", *AGENT, "hi").err)
