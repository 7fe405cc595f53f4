import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.kept import lost_from


def test_it_shows_what_is_visible_hidden_and_unbound(cli):
    assert cli("inspect", "shop.py:Shop").out == (
        "orders (reads)  List recent orders.\n"
        "  visible   limit: int = 5\n"
        "  hidden    who: int <- customer  [identity, unbound]\n"
        "            db: str <- connect()\n"
        "            ├─ where <- pool()  [one per agent]\n"
        "            │  └─ where <- region\n"
        "            └─ key <- token  [secret]\n"
        "\n"
        "refund (writes, needs approval)  Refund the last order.\n"
        "  visible   why: str\n"
        "            where: str <- branch\n"
        "  hidden    who: int <- customer  [identity, unbound]\n"
        "\n"
        "implicits\n"
        "  customer: int  unbound  (give it with --set customer=VALUE)\n"
        '  region: str    "eu"  (default)\n'
        "  token: str     [hidden]  (default)\n"
        '  branch: str    "north"  (default)\n'
    )


def test_it_shows_the_overrides_in_effect(cli):
    out = cli("inspect", "shop.py:faked", "--set", "branch=east").out
    assert "db: str <- connect()  [agent overrides it with fake_connect]" in out
    assert "7  (bound by agent)" in out
    assert '"east"  (bound by --set)' in out
    assert "pool" not in out


def test_no_loader_runs_not_even_one_for_the_identity(cli, folder, events):
    (folder / "loaded.py").write_text(
        "from shop import *\nbox = Toolbox(skills=[Shop], scopes={customer: lambda: note('asked who')})"
    )
    assert "overridden by agent" in cli("inspect", "loaded.py:box").out
    assert events() == []


def test_json_has_the_schema_the_tree_and_what_is_unbound(cli):
    report = json.loads(cli("inspect", "shop.py:agent", "orders", "--json").out)
    [orders] = report["tools"]
    assert list(orders["schema"]["properties"]) == ["limit"]
    assert [(p["name"], p["visible"]) for p in orders["parameters"]] == [("limit", True), ("who", False), ("db", False)]
    assert orders["parameters"][2]["loader"]["inputs"][0]["loader"]["lifetime"] == "agent"
    assert orders["unbound"] == ["customer"]
    assert json.loads(cli("inspect", "shop.py:agent", "--json", "--set", "customer=1").out)["tools"][0]["unbound"] == []


def test_types_are_written_as_in_the_code_or_the_schema(cli):
    out = cli("inspect", "shop.py:agent", "fail", "locate").out
    assert 'how: "politely" | "badly"' in out
    assert "on: date | None = null" in out
    assert "locate (writes, no handler)" in out
    assert "exact: boolean (optional)" in out


def test_a_secret_is_not_shown_however_it_is_given(cli, folder, monkeypatch):
    monkeypatch.setenv("KEY", "long-secret-value")
    (folder / "aliased.py").write_text(
        "from shop import *\nraw = Implicit[str]('raw', default='tiny')\n"
        "box = Toolbox(skills=[Shop], scopes={token: raw})\n"
        "undeclared = Toolbox(tools=[echo], scopes=[{token: raw}, raw.bind('tiny')])"
    )
    for form in ([], ["--json"]):
        given = cli("inspect", "shop.py:agent", "--set-env", "token=KEY", "--set", "region=long-secret-value/1", *form)
        assert "[hidden]/1" in given.out
        assert "long-secret-value" not in given.out + given.err
        for name in ("box", "undeclared"):
            aliased = cli("inspect", f"aliased.py:{name}", *form)
            assert "raw" in aliased.out
            assert "tiny" not in aliased.out
        assert "default-token" not in cli("inspect", "shop.py:agent", *form).out


def test_it_shows_what_policies_predicates_and_loaders_take(cli, folder):
    (folder / "ruled.py").write_text("""
from shop import *
ceiling = Implicit[int]("ceiling")
def large(amount, most: int = IgnoreDepends(ceiling)): ...
def rules(call, who: int = IgnoreDepends(customer)): ...
def account(amount): ...
@tool_method(approval=large)
def pay(amount: int, source: str = IgnoreDepends(account)): ...
box = Toolbox(tools=[pay], policy=rules)
""")
    out = cli("inspect", "ruled.py:box").out
    assert "pay (writes, needs approval if large)" in out
    assert "└─ amount <- the argument amount" in out
    assert "approval  most: int <- ceiling  [unbound]" in out
    assert "policy rules\n  hidden    who: int <- customer" in out


def test_setup_runs_only_when_asked(cli, folder, events):
    (folder / "late.py").write_text("""
from shop import *
class Late(SkillSet):
    found = ()
    async def setup(self): self.found = [echo]
    async def teardown(self): note("torn down")
    def extra_tools(self): return self.found
""")
    plain = cli("inspect", "late.py:Late")
    assert "No tools" in plain.out
    assert "--setup" in plain.err
    assert "echo (reads)" in cli("inspect", "late.py:Late", "--setup").out
    assert events() == ["torn down"]


def test_a_cycle_of_long_lived_loaders_is_an_error(cli, folder):
    (folder / "cycle.py").write_text("""
from shop import *
@lifetime("agent")
def other(value=IgnoreDepends(pool)): ...
def replaced(value=IgnoreDepends(other)): ...
box = Toolbox(skills=[Shop], scopes={region: replaced})
""")
    ran = cli("inspect", "cycle.py:box")
    assert ran.code == 3
    assert "cycle" in ran.err


def test_it_shows_what_a_templates_own_tools_need(cli, folder):
    (folder / "styled.py").write_text("""
from skills_di import IgnoreDepends, Implicit, SkillsAgent, view_action
from skills_di.prompts import Template

brand = Implicit[str]("brand")

@view_action
def tone(name: str = IgnoreDepends(brand)) -> str: ...

agent = SkillsAgent(prompt=Template("{{ tone() }}", tools=[tone]))
both = SkillsAgent(prompt=Template("{{ tone() }}", tools=[tone]), tools=[tone])
""")
    out = cli("inspect", "styled.py:agent").out
    assert "tone (reads, for templates only)" in out
    assert "--set brand=VALUE" in out
    assert "templates only" not in cli("inspect", "styled.py:both").out
    report = json.loads(cli("inspect", "styled.py:agent", "--json").out)
    assert (report["tools"], report["template_tools"][0]["unbound"]) == ([], ["brand"])


def test_a_tool_is_found_by_its_declared_name_unless_read_only_mode_withholds_it(cli, folder):
    (folder / "sums.py").write_text("""
from skills_di import Tool, Toolbox

total = Tool.from_schema({"name": "math.sum"}, lambda arguments: 0)
closed = Toolbox(tools=[total], read_only=True)
""")
    assert cli("inspect", "sums.py:total", "math.sum").out.startswith("math_sum_")
    for command in ("inspect", "call"):
        ran = cli(command, "sums.py:closed", "math.sum")
        assert (ran.code, "sums.py:closed is read-only" in ran.err) == (2, True)


def test_it_shows_what_an_identitys_value_declares_as_the_caller_binds_it(cli, folder):
    (folder / "tenants.py").write_text("""
from skills_di import IgnoreDepends, Implicit, Toolbox, lifetime, view_action

org = Implicit[str]("org", identity=True)

@lifetime("identity")
def pool(at=IgnoreDepends(org)): ...

@view_action
def query(db=IgnoreDepends(pool)): ...

box = Toolbox(tools=[query])
""")
    out = cli("inspect", "tenants.py:box").out
    assert "pool()  [one per identity]" in out
    assert "at <- org  [identity, unbound]" in out
    assert '"acme"  (bound by --set)' in cli("inspect", "tenants.py:box", "--set", "org=acme").out


def test_it_shows_searchable_tools_and_skill_folders(cli, folder):
    (folder / "searching.py").write_text("""
from shop import *
from skillsets import SkillFolders, ToolSearch
def own(who=IgnoreDepends(customer)): return None
box = Toolbox(skills=[ToolSearch(skills=[Shop], tools=[IgnoreDepends(lambda: echo)]), SkillFolders(own)])
""")
    shown = cli("inspect", "searching.py:box", "--set", "customer=1").out
    assert "find_tools (reads)" in shown
    assert "orders (reads, listed once found)" in shown
    assert "echo (reads, from a loader, listed once found)" in shown
    assert "load_skill (reads, not offered)" in shown
    assert "who <- customer" in shown.partition("  shelves ")[2]


@pytest.mark.parametrize("kept", json.loads(Path(__file__).with_name("inspect_v1.json").read_text()))
def test_json_still_has_all_that_format_1_had(cli, folder, kept):
    shutil.copy(Path(__file__).with_name("desk.py"), folder)
    without_line_numbers = re.sub(r'\.py:\d+"', '.py:0"', cli("inspect", "--json", *kept["arguments"]).out)
    assert lost_from(kept["report"], json.loads(without_line_numbers)) == []
