"""The released commits, and their files as git has them."""

import atexit
import functools
import io
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from tests.support.services import ROOT, unavailable

COMMITS = {
    "0.1.0": "ca62d8d9a3a1ce10acc7854220f6c4fb67097d02",
}
"""Oldest first. To keep a new release working, add its line. No line is ever changed or removed."""


class MissingHistory(Exception):
    """git cannot give a released commit."""


class Release(NamedTuple):
    """The two folders are apart so that a released example cannot import the code that it was released with."""

    code: Path
    """Holds the packages, and nothing else."""
    files: Path
    """Holds the manual, the examples and the record of public names."""


@functools.cache
def unpack(version):
    """The release, in a folder that lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="skills-di-release-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    release = Release(folder / "code", folder / "files")
    _extract(version, ["skills_di", "skillsets"], release.code)
    _extract(version, ["README.md", "docs", "examples", "tests/public_api.txt"], release.files)
    return release


def require(version):
    """The release, for a test. Without it the test skips; in CI it fails."""
    try:
        return unpack(version)
    except MissingHistory as error:
        reason = str(error)
    return unavailable(reason)


def _extract(version, paths, folder):
    command = ["git", "archive", "--format=zip", COMMITS[version], *paths]
    try:
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error if isinstance(error, OSError) else error.stderr.decode(errors="replace").strip()
        raise MissingHistory(
            f"release {version} cannot be read from git ({cause}). "
            "Use a clone with its whole history: git fetch --unshallow"
        ) from None
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
