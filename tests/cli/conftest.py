import logging
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.main import get_command

from skills_di.cli.commands import app
from tests.support.fake_openai import FakeOpenAI
from tests.support.services import free_port

COMMAND = get_command(app)


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, no_hosted_model):
    """A working folder that holds shop.py, and an environment in which no model but a loopback one can be reached."""
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    for name in (
        "FORCE_COLOR",
        "NO_COLOR",
        "TTY_COMPATIBLE",
        "COLUMNS",
        "LINES",
        "SKILLS_DI_STORE",
        "SKILLS_DI_TRACEBACK",
    ):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def model(folder, monkeypatch):
    with FakeOpenAI() as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
        yield fake


@pytest.fixture
def events(folder):
    """What shop.py's loaders and tools have done."""
    path = folder / "events.txt"
    return lambda: path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def cli(folder, capfd):
    """Run a command in this process, which is much quicker than a new one, and then undo what it does to a process."""

    def run(*arguments, stdin=b""):
        (folder / "stdin").write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        standard_output, modules = os.dup(1), set(sys.modules)
        with pytest.MonkeyPatch.context() as patch, open(folder / "stdin") as given:
            for name, value in {
                "stdin": given,
                "stdout": sys.stdout,
                "stderr": sys.stderr,
                "path": [*sys.path],
            }.items():
                patch.setattr(sys, name, value)
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(logging, "lastResort", logging.lastResort)
            patch.setattr(logging.root, "handlers", [])
            try:
                with pytest.raises(SystemExit) as ended:
                    COMMAND.main(list(arguments), prog_name="skills-di")
            finally:
                os.dup2(standard_output, 1)
                os.close(standard_output)
        for name in set(sys.modules) - modules:
            if (getattr(sys.modules[name], "__file__", None) or "").startswith(str(folder)):
                del sys.modules[name]
        ran = Ran(ended.value.code, *capfd.readouterr())
        assert "Traceback" not in ran.err or "SKILLS_DI_TRACEBACK" in os.environ
        return ran

    return run
