"""Each command, on a target whose model, prompt and tools come from the scope. The models are scripted."""

import json
import shutil
from pathlib import Path
from weakref import WeakSet

import pytest

from tests.cli.hostile import TEXT, assert_inert
from tests.cli.processes import on_terminal


@pytest.fixture(autouse=True)
def desk(folder):
    shutil.copy(Path(__file__).with_name("desk.py"), folder)


@pytest.fixture
def cli(cli, monkeypatch):
    def run(*arguments, **options):
        # `--set` looks through the process's implicits, and a real command starts with none from earlier imports.
        monkeypatch.setattr("skills_di.injection.implicit._alive", WeakSet())
        return cli(*arguments, **options)

    return run


def agent(**values):
    return ["desk.py:agent", *(word for name, value in values.items() for word in ("--set", f"{name}={value}"))]


def offer(ran):
    assert ran.code == 0
    return json.loads(ran.out)["offer"]


def test_inspect_draws_each_loader_and_runs_only_those_that_decide_the_offer(cli, events):
    assert cli("inspect", *agent(org="acme", role="clerk")).out.partition("implicits\n")[0] == (
        "revenue (reads, not offered)\n"
        "  when      is_manager()\n"
        "            └─ who <- role\n"
        "  hidden    book: str <- ledger  [unbound]\n"
        "\n"
        "hours (reads)\n"
        "\n"
        "contacts (reads, from a loader)\n"
        "  hidden    who: str <- crm_user  [unbound]\n"
        "\n"
        "from the scope\n"
        "  model     plan_model()\n"
        "            └─ tier <- plan  [unbound]\n"
        "  prompt    greeting()\n"
        "            └─ at <- org  [identity]\n"
        "  skills    org_skills()  [one per session]\n"
        "            ├─ at <- org  [identity]\n"
        "            └─ key <- crm_key  [secret]\n"
        "  require   org  [identity]\n"
        "\n"
        "offered\n"
        "  hours, contacts\n"
        "\n"
    )
    assert events() == ["skills loaded", "crm opened", "crm closed"]


def test_inspect_follows_the_settings_and_finds_a_scoped_tool_by_name(cli):
    assert offer(cli("inspect", *agent(org="bolt", role="manager"), "--json"))["tools"] == ["revenue", "hours"]
    report = json.loads(cli("inspect", *agent(org="acme", role="clerk"), "contacts", "revenue", "--json").out)
    contacts, revenue = report["tools"]
    assert (contacts["scoped"], contacts["unbound"]) == (True, ["crm_user"])
    assert (revenue["when"]["name"], revenue["inner"]) == ("is_manager", [])


def test_inspect_adds_no_key_for_a_target_that_takes_nothing_from_the_scope(cli):
    report = json.loads(cli("inspect", "shop.py:agent", "--json").out)
    assert " ".join(report) == "format target read_only instructions tools template_tools policy implicits"
    assert not {"when", "scoped"} & {key for tool in report["tools"] for key in tool}


def test_inspect_names_what_is_unbound_and_then_runs_nothing(cli, events):
    assert offer(cli("inspect", *agent(), "--json")) == {"tools": None, "problem": "`org`, `role` are not bound."}
    out = cli("inspect", *agent(org="acme")).out
    assert "cannot tell: `role` is not bound." in out
    assert "not offered" not in out
    assert events() == []


def test_inspect_shows_a_loaders_failure_as_text_with_no_secret(cli):
    ran = cli("inspect", *agent(org=f"down {TEXT}", role="clerk"))
    assert ran.code == 0
    assert "cannot tell: ConnectionError: down" in ran.out
    assert "refused [hidden]" in ran.out
    assert_inert(ran.out)


@pytest.mark.parametrize("org", ["leaky", "down"])
def test_inspect_hides_a_secret_that_a_loader_gave(cli, org):
    ran = cli("inspect", "desk.py:vaulted", "--set", f"org={org}", "--json")
    assert " [hidden]" in ran.out
    assert "key-from-the-vault" not in ran.out + ran.err


def test_inspect_says_why_a_condition_failed(cli):
    ran = cli("inspect", *agent(org="bolt", role="intern"), "--json")
    assert offer(ran)["tools"] == ["hours"]
    assert "the condition `is_manager` failed, so its tools are not offered: KeyError: 'intern'" in ran.err


def test_inspect_sets_a_declared_skill_up_only_when_asked(cli, folder, events):
    (folder / "both.py").write_text("from desk import *\nbox = Toolbox(skills=[Crm], tools=[revenue])")
    command = ("inspect", "both.py:box", "--set", "role=clerk", "--json")
    assert ("--setup" in offer(cli(*command))["problem"], events()) == (True, [])
    assert offer(cli(*command, "--setup"))["tools"] == ["contacts"]


def test_inspect_shows_inner_and_constant_conditions_and_that_a_default_is_not_enough(cli, folder):
    (folder / "more.py").write_text("""
from desk import *
from shop import branch
code = Tool.from_code("def total():\\n 'Add up.'\\n return revenue()", tools=[revenue])
box = Toolbox(tools=[code, view_action(name="off", when=False)(lambda: 1)], require=[branch])
""")
    out = cli("inspect", "more.py:box").out
    assert "when: bool <- is_manager()" in out
    assert "off (reads)\n  when      never\n" in out
    assert "require   branch  [unbound]" in out
    assert "--set branch=VALUE" in out


def test_call_runs_a_scoped_or_conditional_tool(cli):
    assert cli("call", *agent(org="acme", role="clerk", crm_user="ann"), "contacts") == (0, "contacts of ann\n", "")
    assert cli("call", *agent(org="bolt", role="manager", ledger="red"), "revenue") == (0, "7 in red\n", "")


def test_call_of_a_plain_tool_needs_and_runs_no_other_loader(cli, folder, events):
    (folder / "open.py").write_text("from desk import *\ntools = [hours, revenue, IgnoreDepends(org_skills)]")
    assert (cli("call", "open.py:tools", "hours"), events()) == ((0, "9 to 5\n", ""), [])


@pytest.mark.parametrize("name", ["revenue", "revenu", "contacts"])
def test_call_knows_only_the_offered_tools(cli, name):
    ran = cli("call", *agent(org="bolt", role="clerk"), name)
    assert ran == (2, "", f"error: There is no tool named `{name}`. The nearest names are: hours.\n")


@pytest.mark.parametrize(
    ("command", "values", "unbound"),
    [
        (["call", "hours"], {}, "org"),
        (["call", "nothing"], {}, "org"),
        (["call", "revenue"], {"org": "bolt", "role": "manager"}, "ledger"),
        (["call", "contacts"], {"org": "acme", "role": "clerk"}, "crm_user"),
        (["serve"], {"role": "clerk"}, "org"),
        (["serve"], {"org": "bolt"}, "role"),
        (["serve"], {"org": "acme", "role": "clerk"}, "crm_user"),
        (["chat"], {"org": "bolt", "role": "clerk"}, "plan"),
        (["run", "Hi"], {"role": "clerk", "plan": "free"}, "org"),
        (["run", "Hi"], {"org": "bolt", "role": "manager", "plan": "free"}, "ledger"),
    ],
)
def test_what_is_unbound_is_reported_with_the_option_that_gives_it(cli, command, values, unbound):
    ran = cli(command[0], *agent(**values), *command[1:])
    assert (ran.code, ran.out) == (4, "")
    assert ran.err.endswith(f"Give it with --set {unbound}=VALUE.\n")


def test_run_takes_everything_from_the_scope_and_does_not_check_a_withheld_tool(cli, events):
    ran = cli("run", *agent(org="acme", role="clerk", plan="free", crm_user="ann"), "Hi")
    assert ran == (0, "For acme. ['hours', 'contacts']\n", "")
    assert events() == ["skills loaded", "crm opened", "prompt loaded", "model chosen", "crm closed"]


@pytest.mark.slow
def test_chat_greets_with_the_name_of_the_models_loader(events):
    with on_terminal("chat", *agent(org="bolt", role="clerk", plan="free")) as person:
        assert "on the model from `plan_model`" in person.sees("\n> ")
        assert "model chosen" not in events()
        person.types("Hi\n")
        person.sees("For bolt. ['hours']")


def test_lock_needs_no_scope_and_diff_fails_for_a_removed_condition(cli, folder, events):
    assert "The tools that `org_skills` gives depend on the scope" in cli("lock", *agent()).err
    assert (cli("diff", *agent(), "--strict").code, events()) == (0, [])
    (folder / "desk.py").write_text((folder / "desk.py").read_text().replace("(when=is_manager)", ""))
    ran = cli("diff", *agent())
    assert (ran.code, ran.out.split("\t")[:2]) == (9, ["unsafe", "revenue"])


def test_var_gives_text_or_json_as_the_agents_own_value_says(cli):
    assert cli("run", "desk.py:letter", "Hi", "--var", "reader=1.10").out == "Dear 1.10, Esq. from us\n"
    given = ("--var", "reader={{ a=b }}", "--var", "formal=false", "--var", "sender=true")
    assert "Dear {{ a=b }} from true\n" in cli("chat", "desk.py:letter", *given, stdin="Hi\n").out


@pytest.mark.parametrize(
    ("target", "given", "code", "message"),
    [
        ("letter", ["reader"], 2, "--var takes NAME=VALUE."),
        ("letter", ["reader=a", "reader=b"], 2, "`reader` is given twice"),
        ("letter", ["raeder=a"], 2, "The nearest names are: reader"),
        ("letter", ["role=a"], 2, "It is an implicit: give it with --set."),
        ("letter", ["formal=no"], 2, "of type bool, so --var takes JSON"),
        ("letter", [], 3, "Give it with --var reader=VALUE."),
        ("hours", ["reader=a"], 2, "no template with variables"),
    ],
)
def test_a_mistake_with_var_is_explained(cli, target, given, code, message):
    ran = cli("run", f"desk.py:{target}", "Hi", *(word for item in given for word in ("--var", item)))
    assert ran.code == code
    assert message in ran.err


def test_a_worker_gives_a_variable_to_the_agents_that_read_it(cli, monkeypatch):
    served = {}
    monkeypatch.setattr("skills_di.cli.serving.worker", lambda targets, *_, **__: served.update(targets))
    assert cli("worker", "desk:letter", "desk:agent", "--var", "reader=Ann").code == 0
    assert served["letter"].agent.answer_sync("Hi") == "Dear Ann, Esq. from us"


def test_inspect_draws_the_loader_of_a_key_and_what_needs_the_http_request(cli, folder):
    (folder / "keyed.py").write_text(
        "from fastapi import Depends, Header\n"
        "from skills_di import Implicit, SkillsAgent\n"
        "from skills_di.models import OpenAIChat\n"
        "def current_user(token: str = Header()): ...\n"
        "def orders(user=Depends(current_user)): ...\n"
        "key = Implicit[str]('org_key', secret=True)\n"
        "agent = SkillsAgent(model=OpenAIChat('m', base_url='http://127.0.0.1:9', api_key=key), tools=[orders])\n"
    )
    ran = cli("inspect", "keyed.py:agent")
    assert ran.code == 0
    assert "└─ api_key <- org_key  [secret, unbound]" in ran.out
    assert "└─ token <- the HTTP request  [override this dependency]" in ran.out
