import json

import pytest


@pytest.mark.parametrize(
    "name", ["Shop", "instance", "prefixed", "several", "box", "view", "Agent", "make()", "ns.box"]
)
def test_each_kind_of_target_can_be_called(cli, folder, name):
    (folder / "kinds.py").write_text("""
from types import SimpleNamespace
from shop import *
instance, prefixed, several, box = Shop(), Shop.prefixed("x"), [Shop, echo], Toolbox(skills=[Shop])
view, ns = box.scoped([branch.bind("west")]), SimpleNamespace(box=box)
class Agent(SkillsAgent):
    def __init__(self): super().__init__(skills=[Shop])
def make(): return box
""")
    tool = "x_refund" if name == "prefixed" else "refund"
    ran = cli("call", f"kinds:{name}", tool, '{"why": ""}', "-y", "--set", "customer=3", "--set", "branch=east")
    assert ran == (0, "refunded 3 at east\n", "")


def test_a_file_in_a_package_can_import_its_neighbours(cli, folder):
    (package := folder / "src" / "store").mkdir(parents=True)
    (package / "__init__.py").touch()
    (folder / "shop.py").rename(package / "inner.py")
    (package / "outer.py").write_text("from .inner import echo")
    assert cli("call", "src/store/outer.py:echo", "echo", '{"text": "hi"}').out == "hi\n"


def test_a_file_may_have_the_name_of_a_standard_module(cli, folder):
    (folder / "shop.py").rename(folder / "types.py")
    assert cli("call", "types.py:echo", "echo", '{"text": "hi"}').out == "hi\n"


@pytest.mark.parametrize(
    ("source", "target", "code", "message"),
    [
        ("", "nowhere.py:agent", 3, "there is no Python file nowhere.py"),
        ("", "nowhere:agent", 3, "No module named 'nowhere'"),
        ("", ":agent", 2, "names no module or file"),
        ("from shop import agent", "mine.py", 2, "as in mine.py:agent"),
        ("from shop import agent, faked", "mine.py:agnet", 3, "The nearest names are: agent, faked."),
        ("agent = 5", "mine.py:agent", 3, "is of type int, and not an agent"),
        ("def make(): ...", "mine.py:make", 3, "write 'mine.py:make()'"),
        ("\ndef broken(:", "mine.py:agent", 3, "SyntaxError: invalid syntax\n  at mine.py:2"),
        ("\nimport not_installed", "mine:agent", 3, "No module named 'not_installed'\n  at mine.py:2"),
        ("import json\njson.loads('')", "mine.py:agent", 3, "(char 0)\n  at mine.py:2"),
        ("raise SystemExit(0)", "mine.py:agent", 3, "SystemExit: 0"),
        ("from shop import *\nboth = [Shop, Shop]", "mine.py:both", 3, "two tools are named `orders`"),
    ],
)
def test_a_target_that_cannot_be_loaded_gets_a_short_message(cli, folder, source, target, code, message):
    (folder / "mine.py").write_text(source)
    ran = cli("inspect", target)
    assert (ran.code, ran.out) == (code, "")
    assert message in ran.err
    assert len(ran.err.splitlines()) <= 2


def test_a_traceback_can_be_asked_for(cli, folder, monkeypatch):
    (folder / "mine.py").write_text("1 / 0")
    monkeypatch.setenv("SKILLS_DI_TRACEBACK", "1")
    assert 'mine.py", line 1, in <module>' in cli("inspect", "mine.py:agent").err


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        ("int", "42", "42"),
        ("str", "42", "'42'"),
        ("str", "a=b", "'a=b'"),
        ("bool", "false", "False"),
        ("date", "2027-01-15", "datetime.date(2027, 1, 15)"),
        ("list[int]", "[1, 2]", "[1, 2]"),
        ("int | None", "null", "None"),
    ],
)
def test_a_setting_is_converted_to_the_implicits_type(cli, folder, hint, text, value):
    (folder / "typed.py").write_text(f"""
from shop import *
thing = Implicit[{hint}]("thing")
@view_action
def show(value=IgnoreDepends(thing)): return repr(value)
""")
    assert cli("call", "typed.py:show", "show", "--set", f"thing={text}").out == f"{value}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "customer=hunter2"], "the implicit `customer` must be int"),
        (["--set", "custmer=hunter2"], "The nearest names are: customer"),
        (["--set", "hunter2"], "--set takes NAME=VALUE"),
        (["--set", "branch=a", "--set", "branch=hunter2"], "`branch` is set twice"),
        (["--set-env", "token=hunter2"], "is empty or not set"),
        (["--set-file", "token=hunter2"], "No such file"),
    ],
)
def test_a_bad_setting_is_refused_without_repeating_its_value(cli, options, message):
    ran = cli("inspect", "shop.py:agent", *options)
    assert ran.code == 2
    assert message in ran.err
    assert "hunter2" not in ran.err


@pytest.mark.parametrize(
    "option", [("--set-env", "token=KEY"), ("--set-file", "token=key.txt"), ("--set", "token=abc")]
)
def test_a_secret_comes_from_the_environment_or_a_file_and_the_command_line_gets_a_warning(
    cli, folder, monkeypatch, option
):
    monkeypatch.setenv("KEY", "abc")
    (folder / "key.txt").write_text("abc\n")
    ran = cli("call", "shop.py:agent", "orders", "--set", "customer=1", *option)
    assert json.loads(ran.out)["db"] == "eu with abc"
    assert ("warning: `token` is a secret" in ran.err) == (option[0] == "--set")


def test_a_setting_reaches_a_loader_with_the_agents_lifetime(cli):
    assert '"us with' in cli("call", "shop.py:agent", "orders", "--set", "customer=1", "--set", "region=us").out


def test_the_targets_own_identity_cannot_be_replaced(cli, events):
    ran = cli("call", "shop.py:faked", "orders", "--set", "customer=8")
    assert (ran.code, events()) == (4, [])
    assert "gives the identity `customer` itself" in ran.err
