"""Listing and reading the files of one skill's folder, and nothing else."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from skillsets._knowledge.encoding import decoded
from skillsets._skill_folders.front_matter import Unusable

MOST_TEXT_BYTES = 1024 * 1024
_CLUTTER = frozenset({".git", ".hg", ".svn", ".venv", "__MACOSX", "__pycache__", "node_modules", "Thumbs.db"})
_MOST_ENTRIES = 2000
# A link that was put in place after the check is not followed, and a pipe does not make `open` wait.
_FLAGS = os.O_RDONLY | sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


def locate(folder: Path, path: str) -> Path | None:
    """Where a relative path really leads, if that is a file in the folder, which must itself be a real path.

    Hidden files, such as `.env`, are for a skill's scripts and not for the model.
    """
    parts = PurePosixPath(path.replace("\\", "/")).parts
    if PureWindowsPath(path).anchor or any(part.startswith(".") and part != ".." for part in parts):
        return None
    with suppress(OSError, ValueError):
        real = Path(os.path.realpath(folder.joinpath(*parts), strict=True))
        if real.is_relative_to(folder) and not real.name.startswith(".") and real.is_file():
            return real
    return None


def read_bytes(folder: Path, file: Path, most: int) -> bytes:
    """The content of what `locate` gave."""
    try:
        with open(_opened(folder, file), "rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Unusable("it is not a regular file")
            if status.st_size > most:
                raise Unusable(f"it is larger than {most:,} bytes")
            return stream.read(status.st_size)
    except OSError as error:
        raise Unusable(f"it cannot be read ({error.strerror})") from None


def _opened(folder: Path, file: Path) -> int:
    if os.open not in os.supports_dir_fd:
        return os.open(file, _FLAGS)
    descriptor = os.open(folder, _FLAGS)
    for part in file.relative_to(folder).parts:
        parent = descriptor
        try:
            descriptor = os.open(part, _FLAGS, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def as_text(data: bytes) -> str:
    if (text := decoded(data)) is None or "\0" in text:
        raise Unusable("it is not text in a known encoding, such as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def files_in(folder: Path) -> Iterator[str]:
    """The relative paths of the files that may be read, the least deep first."""
    waiting, room = deque([folder]), _MOST_ENTRIES
    while waiting and room:
        entries = entries_of(waiting.popleft(), room)
        room -= len(entries)
        for entry in entries:
            path = Path(entry.path).relative_to(folder).as_posix()
            if entry.is_dir(follow_symlinks=False):
                waiting += () if entry.name.startswith(".") else [Path(entry.path)]
            elif locate(folder, path):
                yield path


def entries_of(folder: Path, most: int) -> list[os.DirEntry[str]]:
    """By name, without clutter. A folder that cannot be listed has none."""
    try:
        with os.scandir(folder) as listing:
            return sorted((e for e in islice(listing, most) if e.name not in _CLUTTER), key=lambda entry: entry.name)
    except OSError:
        return []
