import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.fake_openai import script


@pytest.fixture
def store(cli, model):
    turns = {"1": [("echo", {"text": "a\tb\nc"})], "2": [("fail", {"how": "politely"})]}
    for number, calls in turns.items():
        options = ("--set", f"customer={number}", "--store", "my shop.db", "--session", f"s{number}")
        assert cli("run", "shop.py:agent", script(calls, "Done."), *options).code == 0
    return "my shop.db"


@pytest.mark.slow
def test_logs_are_a_line_each_and_can_be_filtered(cli, store, monkeypatch):
    first, second = (line.split("\t") for line in cli("logs", store).out.splitlines())
    assert first[1:3] + first[5:] == ["s1", "echo", r'{"text": "a\tb\nc"}', "ok", r"a\tb\nc"]
    assert second[6:] == ["error", "ToolError: Error: out of stock"]

    def tools(*options):
        return [entry["tool"] for entry in json.loads(cli("logs", "--json", *options).out)]

    monkeypatch.setenv("SKILLS_DI_STORE", f"sqlite:///{store}?timeout=5")
    assert tools("--since", "1h") == ["echo", "fail"]
    assert tools("--since", "2999-01-01") == []
    assert tools("--failed") == tools("-n", "1") == tools("--session", "s2") == ["fail"]
    assert tools("--succeeded") == tools("--tool", "echo") == ["echo"]
    assert cli("logs", "--since", "yesterday").code == 2


@pytest.mark.slow
def test_sessions_are_listed_and_shown(cli, store):
    listed = [line.split("\t")[:2] for line in cli("sessions", store).out.splitlines()]
    assert listed == [["s2", '{"customer": 2}'], ["s1", '{"customer": 1}']]
    assert json.loads(cli("sessions", store, "--json").out)[0]["owner"] == {"customer": 2}
    shown = cli("sessions", store, "--show", "s2").out.splitlines()
    assert shown[1:] == ['  -> fail {"how":"politely"}', "  <- fail Error: out of stock", "Done."]
    messages = json.loads(cli("sessions", store, "--show", "s2", "--json").out)
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert "The nearest names are: s" in cli("sessions", store, "--show", "s3").err


@pytest.mark.parametrize(
    "place", ["typo.db", "sqlite:///typo.db", "other.db", "shop.py", ".", "mysql://me:hunter2@db/x"]
)
def test_what_is_not_a_store_is_refused_and_left_alone(cli, folder, place):
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("create table mine(x)")
    before = (folder / "other.db").read_bytes()
    ran = cli("sessions", place)
    assert (ran.code, len(ran.err.splitlines())) == (8, 1)
    assert "hunter2" not in ran.err
    assert not (folder / "typo.db").exists()
    assert (folder / "other.db").read_bytes() == before
