"""Following a tutorial or a guide as its reader does: in one folder, save each file and run each command.

A fenced block with `title="name"` is a file. In a `console` block, each `$ ` line is a command, and the lines under it
are what it prints. A comment above the block can say `<!-- exit: 3 -->`, or `<!-- serves: 8000 -->` for a server that
runs until the page ends. Other blocks are only read.

    python -m tests.support.walkthroughs PAGE BIN    # Follow one page with the programs of another environment.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.pages import assert_shown
from tests.support.services import free_port, listening, serving

_FENCE = re.compile(
    r"^(?:<!-- (?P<note>exit|serves): (?P<number>\d+) -->\n+)?"
    r'```(?P<language>\w*)(?: title="(?P<name>[^"]+)")?[^\n]*\n(?P<body>.*?)^```$',
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_OWN_PROGRAMS = Path(sys.executable).parent


def follow(page, folder, programs=_OWN_PROGRAMS):
    """Follow the page in `folder`, with `programs` first on the PATH. Returns how many commands ran."""
    text = page.read_text("utf-8")
    for port in set(re.findall(r"<!-- serves: (\d+) -->", text)):
        text = re.sub(rf"\b{port}\b", str(free_port()), text)
    variables = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    variables |= {"COLUMNS": "100", "no_proxy": "127.0.0.1,localhost"}
    ran = 0
    with ExitStack() as servers:
        for block in _FENCE.finditer(text):
            if block["name"]:
                (folder / block["name"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / block["name"]).write_text(block["body"], "utf-8")
            elif block["language"] == "console":
                for command, shown in _COMMAND.findall(block["body"]):
                    ran += 1
                    if block["note"] == "serves":
                        servers.enter_context(_server(command, int(block["number"]), folder, variables))
                    else:
                        _run(command, shown, int(block["number"] or 0), folder, variables)
    return ran


def _server(command, port, folder, variables):
    log = folder / f".server-{port}.log"
    return serving(["bash", "-c", f"exec env {command}"], lambda: listening(port), log, cwd=folder, env=variables)


def _run(command, shown, status, folder, variables):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == status, f"`{command}` ended with status {done.returncode}:\n{done.stdout}"
    assert_shown(done.stdout, shown, f"`{command}`")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        print(f"{follow(Path(sys.argv[1]), Path(empty), Path(sys.argv[2]).absolute())} commands printed what is shown.")
