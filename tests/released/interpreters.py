"""Running Python on one tree's code: today's, or a release's."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from tests.support.services import ROOT

TODAY = ROOT.resolve()
PYTHON = [sys.executable, "-P"]
"""-P keeps the working folder off the path, where it would come before the chosen tree."""


def environment(code):
    """Variables with which `PYTHON` imports the packages from the folder `code`, and `tests` from this checkout."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(TODAY)])}
    _check_imports(code, variables["PYTHONPATH"])
    return variables


def output(code, *arguments, cwd):
    """What Python prints, given these arguments. It must succeed."""
    done = subprocess.run([*PYTHON, *arguments], env=environment(code), cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"on the code in {code}:\n{done.stderr}"
    return done.stdout


@functools.cache
def _check_imports(code, path):
    # If an installed copy won, every comparison would be of that copy with itself, and would pass.
    probe = "from importlib.util import find_spec\nfor name in 'skills_di', 'skillsets': print(find_spec(name).origin)"
    found = subprocess.check_output([*PYTHON, "-c", probe], env=os.environ | {"PYTHONPATH": path}, text=True)
    assert {Path(origin).parents[1] for origin in found.splitlines()} == {code}, f"not the code in {code}:\n{found}"
