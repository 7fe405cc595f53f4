"""`Library`: the skills under one folder, as they were when it was read."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from skillsets._skill_folders.files import entries_of
from skillsets._skill_folders.folder_skill import FolderSkill, read_skill, spelling, warn
from skillsets._skill_folders.front_matter import Unusable

_DEEPEST = 4
_MOST_SKILLS = 1000
_MOST_ENTRIES = 20_000
_FEW_PATHS = 16
_TRUSTED_SECONDS = 1.0
_TICK_NS = 20_000_000
"""A file system's clock is coarse, so a second change this soon after a first may leave the same time."""

Stamp = tuple[int, int, int, int] | None


class Library:
    """Making one blocks. Whatever is wrong with one skill costs only that skill, and gives a warning."""

    def __init__(self, root: str) -> None:
        self._checked_at, started = time.monotonic(), time.time_ns()
        self._root = root
        self._stamps = {root: _stamp(root)}
        found = self._read(Path(os.path.realpath(root)))
        # A folder that was copied keeps the name of the original, which has the better claim to it.
        named = by_name(sorted(found, key=lambda skill: skill.name != skill.folder.name))
        self.skills = [named[key] for key in sorted(named)]
        self._is_unsure = any(stamp and abs(stamp[0] - started) < _TICK_NS for stamp in self._stamps.values())

    def looks_current(self) -> bool:
        """`is_current`, but quick enough for the event loop. False may mean that it would take too long to tell."""
        if len(self._stamps) <= _FEW_PATHS:
            return self.is_current()
        is_recent = time.monotonic() - self._checked_at < _TRUSTED_SECONDS
        return is_recent and not self._is_unsure and _stamp(self._root) == self._stamps[self._root]

    def is_current(self) -> bool:
        if self._is_unsure or any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
            return False
        self._checked_at = time.monotonic()
        return True

    def _read(self, root: Path) -> Iterator[FolderSkill]:
        for count, (folder, file) in enumerate(self._skill_files(root)):
            if count == _MOST_SKILLS:
                warn(f"{str(root)!r} has more than {_MOST_SKILLS:,} skills. The rest are left out.")
                return
            try:
                if skill := read_skill(folder, file, self._watch(folder / file)):
                    yield skill
            except Unusable as why:
                warn(f"the skill {str(folder / file)!r} is left out: {why}.")

    def _skill_files(self, root: Path) -> Iterator[tuple[Path, str]]:
        """Each folder that has a SKILL.md, and that file's name. What is below such a folder belongs to its skill."""
        waiting, room = deque([(root, 0)]), _MOST_ENTRIES
        while waiting:
            folder, depth = waiting.popleft()
            self._watch(folder)
            if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
                warn(f"{str(folder)!r} is not a folder that can be read, so it gives no skills.")
            entries = entries_of(folder, room)
            if (room := room - len(entries)) <= 0:
                warn(f"{str(root)!r} has over {_MOST_ENTRIES:,} entries, and was not searched to the end for skills.")
                return
            if file := next((entry.name for entry in entries if entry.name.lower() == "skill.md"), None):
                yield folder, file
                continue
            for entry in entries if depth < _DEEPEST else ():
                if entry.is_dir(follow_symlinks=False):
                    waiting.append((Path(entry.path), depth + 1))
                elif os.path.isdir(entry.path) and not Path(os.path.realpath(entry.path)).is_relative_to(root):
                    # It could lead to another tenant's skills.
                    warn(f"the link {entry.path!r} leads out of the folder. To use its target, give that one too.")

    def _watch(self, path: Path) -> Stamp:
        return self._stamps.setdefault(str(path), _stamp(str(path)))


def by_name(skills: Iterable[FolderSkill]) -> dict[str, FolderSkill]:
    """By the `spelling` of their names. Of two with one name, the first is kept."""
    named: dict[str, FolderSkill] = {}
    for skill in skills:
        if (first := named.setdefault(spelling(skill.name), skill)).folder != skill.folder:
            warn(f"the skill in {str(skill.folder)!r} is left out: {str(first.folder)!r} has the same name.")
    return named


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
