"""What only a process of its own can show."""

import json
import os
import subprocess
import sys
from importlib.metadata import entry_points, version

import pytest

from skills_di.cli import main
from skills_di.cli.exits import Exit
from tests.cli.processes import COMMAND, piped
from tests.support.services import ROOT, free_port


def test_the_installed_command_is_main(cli):
    assert entry_points(group="console_scripts")["skills-di"].load() is main
    assert cli("--version").out == f"skills-di {version('skills-di')}\n"


def test_every_exit_code_is_documented():
    page = (ROOT / "docs" / "cli.md").read_text()
    assert [code for code in Exit if f"\n| {code} |" not in page] == []


def after(preparation, *arguments):
    source = f"import atexit, sys\n{preparation}\nfrom skills_di.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", source, *arguments], capture_output=True, text=True, input="")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "command", "extra"),
    [
        ("typer", "inspect", "cli"),
        ("rich", "inspect", "cli"),
        ("mcp", "serve", "mcp"),
        ("temporalio", "worker", "temporal"),
    ],
)
def test_a_missing_extra_gives_the_install_command(missing, command, extra):
    ran = after(f"sys.modules[{missing!r}] = None", command, "shop.py:agent")
    assert (ran.returncode, len(ran.stderr.splitlines())) == (10, 1)
    assert f'pip install ".[{extra}]"' in ran.stderr


@pytest.mark.slow
def test_inspect_imports_no_heavy_library():
    imported = after("atexit.register(lambda: print(*sys.modules))", "inspect", "shop.py:Shop").stderr.split()
    assert "typer" in imported
    assert not {"openai", "sqlalchemy", "mcp", "temporalio", "uvicorn"} & set(imported)


@pytest.mark.slow
def test_json_is_whole_whatever_the_module_prints(monkeypatch):
    monkeypatch.setenv("SHOP_NOISE", "1")
    ran = piped("inspect", "shop.py:agent", "--json")
    assert json.loads(ran.stdout)["format"] == 1
    assert "child at import" in ran.stderr
    assert "print at exit" in ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(options):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*COMMAND, "inspect", "shop.py:agent", *options], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


@pytest.mark.slow
def test_it_runs_with_no_standard_streams(events):
    call = ["call", "shop.py:faked", "refund", '{"why": ""}', "--yes"]
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *COMMAND, *call]).returncode == 0
    assert events() == ["refunded"]


@pytest.mark.slow
def test_an_ascii_terminal_gets_ascii(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "`- key <- token" in piped("inspect", "shop.py:Shop").stdout


@pytest.mark.slow
def test_an_unreachable_model_is_one_line(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    ran = piped("run", "shop.py:echo", "hi")
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (7, "", 1)
