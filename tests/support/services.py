"""Finding and starting the programs that marked tests need."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SERVICES = Path(os.environ.get("SKILLS_DI_SERVICES", ROOT / ".services"))
"""Where .ci/install-services puts programs (in bin/) and models."""


def unavailable(reason):
    """Skip the test; in CI, where everything must run, fail it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of a program, from the services folder or PATH."""
    found = shutil.which(name, path=str(SERVICES / "bin")) or shutil.which(name)
    return found or unavailable(f"`{name}` is not installed: run .ci/install-services")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, ready, log, seconds=60, **options):
    """Run a server for the length of the block, which starts once `ready()` is true. Its output goes to `log`."""
    with open(log, "wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + seconds
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{Path(log).read_text(errors='replace')[-3000:]}")
            time.sleep(0.05)
        yield server
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def node_program(name):
    """The command for a program of an npm package. Its packages are in `SERVICES / "node/node_modules"`."""
    script = SERVICES / "node/node_modules/.bin" / name
    if not script.exists():
        unavailable(f"`{name}` is not installed: run .ci/install-services")
    return [str(SERVICES / "node/bin/node"), str(script)]
