import re
import shlex

import pytest

from tests.support.services import ROOT

MANUAL = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/cli.md"))
SESSIONS = re.findall(r"```console\n\$ skills-di (.*)\n((?s:.*?))```", MANUAL)


def test_the_manual_shows_some_output():
    assert SESSIONS


@pytest.mark.parametrize(("command", "shown"), SESSIONS, ids=[command.split()[0] for command, _ in SESSIONS])
def test_the_manual_shows_what_the_command_prints(cli, command, shown):
    arguments = [f"{ROOT}/{word}" if word.startswith("examples/") else word for word in shlex.split(command)]
    assert cli(*arguments) == (0, shown, "")
    assert max(map(len, shown.splitlines())) <= 80
