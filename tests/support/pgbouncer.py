"""A real PgBouncer in transaction mode, for tests marked `postgres`.

    from tests.support.pgbouncer import pgbouncer_url  # noqa: F401

The fixture is the URL of a new, empty database behind it. Two server connections serve all of a database's clients, in
rotation, so whatever a client leaves on a connection soon meets another client.
"""

import atexit
import functools
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.postgres import PASSWORD, account, give_to_account, new_database
from tests.support.services import free_port, listening, program, serving

_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
max_client_conn = 500
"""


@functools.cache
def _port_in_front_of(server_port):
    command = [shutil.which("pgbouncer", path="/usr/sbin") or program("pgbouncer"), "pgbouncer.ini"]
    stack, port = ExitStack(), free_port()
    atexit.register(stack.close)
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skills-di-pgbouncer-")))
    (home / "pgbouncer.ini").write_text(_SETTINGS.format(server_port=server_port, port=port))
    (home / "users").write_text(f'"tester" "{PASSWORD}"\n')
    give_to_account(home)
    server = stack.enter_context(serving(command, lambda: listening(port), home / "log", cwd=home, **account()))
    stack.callback(server.kill)  # On SIGTERM, later releases wait for every client to leave.
    return port


@pytest.fixture
def pgbouncer_url():
    with new_database() as url:
        port = urlsplit(url).port
        yield url.replace(f":{port}/", f":{_port_in_front_of(port)}/")
