"""A real Temporal development server for tests marked `temporal`.

    from tests.support.temporal import temporal_address  # noqa: F401

The fixture is the server's `host:port`. Each test process starts one server, when it first needs it, so give each test
a task queue of its own.
"""

import atexit
import functools
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.services import free_port, listening, program, serving

SMALL_HISTORIES = {"limit.historyCount.suggestContinueAsNew": 120, "limit.historyCount.error": 400}
"""Temporal's own limits are 4,096 and 51,200 events. Lower ones let a short test reach them."""
_SETTINGS = {
    "frontend.enableServerVersionCheck": "false",
    # With several partitions, a queue's description can leave a worker out until its one-minute poll has ended.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # At the default of 20 polls a second, a turn spends twice as long in waiting as in working.
    "history.transferProcessorMaxPollRPS": 1000,
}


@contextmanager
def running_server(settings=None):
    """Run a new, in-memory server for the length of the block. Yields its address and its process."""
    port = free_port()
    address, temporal = f"127.0.0.1:{port}", program("temporal")
    environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    command = [temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    command.append("--disable-config-file")
    for name, value in (_SETTINGS | (settings or {})).items():
        command += ["--dynamic-config-value", f"{name}={value}"]

    def ready():
        probe = [temporal, "workflow", "count", "--address", address, "--disable-config-file", "--disable-config-env"]
        return listening(port) and subprocess.run(probe, capture_output=True, env=environment).returncode == 0

    with (
        tempfile.TemporaryDirectory(prefix="skills-di-temporal-") as folder,
        serving(command, ready, Path(folder) / "log", env=environment) as server,
    ):
        yield address, server


@functools.cache
def _shared_server():
    # A session fixture would start once for each module that imports it.
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running_server(SMALL_HISTORIES))[0]


@pytest.fixture(scope="session")
def temporal_address():
    return _shared_server()
