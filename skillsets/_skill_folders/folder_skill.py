"""`FolderSkill`: one folder with a SKILL.md."""

import logging
import unicodedata
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skills_di import File
from skills_di.errors import UsageError
from skillsets._skill_folders.files import MOST_TEXT_BYTES, as_text, files_in, locate, read_bytes
from skillsets._skill_folders.front_matter import Unusable, split

_LONGEST_DESCRIPTION = 1024
_LONGEST_NAME = 64
_LONGEST_BODY = 90_000
_MOST_LISTED_CHARS = 8000
_MOST_LISTED_FILES = 100
_SHOWN = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_MOST_SHOWN_BYTES = 5 * 1024 * 1024


class FolderSkill(NamedTuple):
    """Its methods block, and raise `Unusable`."""

    name: str
    description: str
    folder: Path
    """A real path."""
    file: str
    """SKILL.md, as it is spelt there."""
    stamp: object
    """Changes when that file does."""

    def text(self) -> str:
        """What the model is given when it loads the skill."""
        body = _read(self.folder, self.file)[1]
        if len(body) > _LONGEST_BODY:
            body = f"{body[:_LONGEST_BODY]}\n[cut: the first {_LONGEST_BODY:,} of {len(body):,} characters are shown]"
        text = f"The skill `{self.name}` is loaded. Its instructions:\n\n{body or self.description}"
        paths = list(islice((path for path in files_in(self.folder) if path != self.file), _MOST_LISTED_FILES + 1))
        listed = ", ".join(map(one_line, paths[:_MOST_LISTED_FILES]))
        if len(paths) > _MOST_LISTED_FILES or len(listed) > _MOST_LISTED_CHARS:
            listed = f"{listed[:_MOST_LISTED_CHARS]} and more"
        return f"{text}\n\nThe files of `{self.name}`, to read when needed: {listed}" if paths else text

    def read(self, path: str) -> str | File:
        # Its author's file system may have ignored case.
        alike = (locate(self.folder, other) for other in files_in(self.folder) if spelling(other) == spelling(path))
        if (file := locate(self.folder, path) or next(alike, None)) is None:
            raise Unusable("the skill has no such file. Give a path inside its folder, as listed when it is loaded")
        if file.suffix.lower() not in _SHOWN:
            return as_text(read_bytes(self.folder, file, MOST_TEXT_BYTES))
        try:
            return File(read_bytes(self.folder, file, _MOST_SHOWN_BYTES), "application/octet-stream", file.name)
        except UsageError:
            raise Unusable("it is not the image or PDF that its name says") from None


def read_skill(folder: Path, file: str, stamp: object) -> FolderSkill | None:
    """None if it says that it is not for a model."""
    fields, body = _read(folder, file)
    if fields.get("disable-model-invocation", "").lower() in ("true", "yes"):
        return None
    name = one_line(fields.get("name", ""))
    if not 0 < len(name) <= _LONGEST_NAME:
        name = one_line(folder.name)[:_LONGEST_NAME]
    if not (description := one_line(fields.get("description", ""))):
        lines = [line for line in body.split("\n", 100)[:100] if any(map(str.isalnum, line))]
        if not lines:
            raise Unusable("it has neither a description nor any text")
        description = one_line(next((line for line in lines if not line.startswith("#")), lines[0].lstrip("#")))
        warn(f"{str(folder / file)!r} has no description, so its first line stands for one.")
    return FolderSkill(name, description[:_LONGEST_DESCRIPTION], folder, file, stamp)


def _read(folder: Path, file: str) -> tuple[dict[str, str], str]:
    if (real := locate(folder, file)) is None:
        raise Unusable("it is not a file inside the skill's folder")
    return split(as_text(read_bytes(folder, real, MOST_TEXT_BYTES)))


def one_line(text: str) -> str:
    """With no control characters or broken ones either, so that it cannot pass for several entries of a list."""
    line = " ".join(text.split())
    if line.isprintable():
        return line
    line = line.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "".join(letter for letter in line if unicodedata.category(letter) != "Cc")


def spelling(name: str) -> str:
    """The same for names that a person would take for the same."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


@lru_cache(maxsize=1024)
def warn(message: str) -> None:
    """Once, although a folder is read again whenever it changes."""
    logging.getLogger("skills_di").warning("%s", message)
