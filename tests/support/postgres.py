"""A real PostgreSQL server for tests marked `postgres`.

    from tests.support.postgres import postgres_url  # noqa: F401

The fixture is the URL of a new, empty database. Each test process starts one server, when it first needs it.
"""

import atexit
import functools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.services import SERVICES, free_port, serving, unavailable

PASSWORD = "correct-horse-battery"


def account():
    """Options that make a subprocess run as someone PostgreSQL accepts: it refuses root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def give_to_account(folder):
    if owner := account():
        for path in (folder, *folder.iterdir()):
            os.chown(path, owner["user"], owner["group"])


def _runs(program):
    try:
        return subprocess.run([program, "--version"], capture_output=True, cwd="/", **account()).returncode == 0
    except OSError:
        return False


@functools.cache
def programs():
    """The folder of a PostgreSQL installation that the server's account can run.

    That account cannot reach a checkout under /root, so the system's installation is the fallback.
    """
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    for folder in [SERVICES.absolute() / "bin", *on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]]:
        if _runs(folder / "initdb"):
            return folder
    return unavailable(
        "no PostgreSQL that an unprivileged user can run: run .ci/install-services with SKILLS_DI_SERVICES set to "
        "a folder that everyone can read, or install the system's postgresql package"
    )


def _accepts(url):
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


class Server:
    """A server's files. `url` has no database's name."""

    def __init__(self, home):
        self._home, self._port, self._running = home, free_port(), ExitStack()
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self._port}"
        (home / "password").write_text(PASSWORD)
        give_to_account(home)
        initdb = [programs() / "initdb", "-D", "data", "-U", "tester", "--pwfile=password", "--auth=scram-sha-256"]
        command = [*initdb, "--encoding=UTF8", "--locale=C", "--no-sync"]
        made = subprocess.run(command, cwd=home, capture_output=True, text=True, **account())
        if made.returncode:
            pytest.fail(f"initdb failed:\n{made.stderr}")

    def start(self):
        # Tests kill clients, never the machine, so the server need not wait for the disk.
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        command = [programs() / "postgres", "-D", "data", "-p", str(self._port), *settings]
        ready = functools.partial(_accepts, f"{self.url}/postgres")
        server = self._running.enter_context(serving(command, ready, self._home / "log", cwd=self._home, **account()))
        self._running.callback(server.send_signal, signal.SIGINT)  # SIGTERM would wait for every client to leave.

    def stop(self):
        self._running.close()


@contextmanager
def own_server():
    """Run a new `Server` for the length of the block."""
    # Not pytest's folder, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="skills-di-postgres-") as name:
        server = Server(Path(name))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def running_server():
    """Run a new server for the length of the block. Yields its URL, without a database's name."""
    with own_server() as server:
        yield server.url


@functools.cache
def _shared_server():
    # A session fixture would start once for each module that imports it.
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running_server())


@contextmanager
def new_database():
    """The URL of an empty database, which is dropped after the block."""
    server, name = _shared_server(), f"test_{secrets.token_hex(8)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url():
    with new_database() as url:
        yield url
