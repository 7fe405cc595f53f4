"""A real Gitea server on SQLite, for tests marked `gitea`."""

import os
import pwd
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.services import free_port, listening, program, serving, unavailable

# It reaches nothing outside: no update check, avatars, mail or SSH.
_SETTINGS = """
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
DISABLE_QUERY_AUTH_TOKEN = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea(NamedTuple):
    url: str
    tokens: dict
    """By user's name."""


@contextmanager
def running_gitea(users, administrators=()):
    """Run a new server for the length of the block."""
    account, port = {}, free_port()
    # Not pytest's folder, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="skills-di-gitea-") as name:
        (settings := Path(name) / "app.ini").write_text(_SETTINGS.format(home=name, port=port))
        if os.geteuid() == 0:  # Gitea refuses root.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (name, settings):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        gitea = [program("gitea"), "--config", str(settings)]
        options = {"cwd": name, "env": {"HOME": name, "PATH": os.environ["PATH"], "GITEA_WORK_DIR": name}, **account}

        def run(*arguments):
            try:
                done = subprocess.run([*gitea, *arguments], capture_output=True, text=True, **options)
            except PermissionError:
                unavailable(
                    "an unprivileged user cannot run Gitea: set SKILLS_DI_SERVICES to a folder that all can read"
                )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        run("migrate")
        tokens = {}
        for user in users:
            details = ["--username", user, "--email", f"{user}@example.com", "--random-password"]
            rights = ["--must-change-password=false", f"--admin={user in administrators}", "--access-token"]
            tokens[user] = re.search(r"\b[0-9a-f]{40}\b", run("admin", "user", "create", *details, *rights))[0]
        with serving([*gitea, "web"], lambda: listening(port), Path(name) / "output", **options):
            yield Gitea(f"http://127.0.0.1:{port}", tokens)
