import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import ROOT


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_decorators_keep_signatures_and_implicits_are_typed():
    usage = Path(__file__).with_name("typed_usage.py")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", usage]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
