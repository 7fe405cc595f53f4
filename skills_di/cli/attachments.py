"""Files that go with a message, and those that tools return."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from skills_di import File
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.terminal import Terminal
from skills_di.errors import UsageError
from skills_di.limits import Limits

_LONGEST_STEM, _LONGEST_SUFFIX = 48, 12
"""In characters, which may take four bytes each of the 255 that a file's name can have."""


def read_attachments(paths: Iterable[Path], limits: Limits) -> list[File]:
    return [_read(path, limits.file_bytes) for path in paths]


def _read(path: Path, limit: int) -> File:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise Failure(Exit.USAGE, f"{path} has more than {limit:,} bytes. See Limits(file_bytes=).")
        return File(data, "application/octet-stream", path.name)
    except (OSError, ValueError, RuntimeError) as error:
        raise Failure(Exit.USAGE, f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    except UsageError as error:
        raise Failure(Exit.USAGE, str(error)) from None


class Saver:
    """Writes files to one folder, which is made at once. A tool chooses each name, so none replaces a file or hides."""

    def __init__(self, folder: Path, terminal: Terminal) -> None:
        self._folder, self._terminal = folder, terminal
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Failure(Exit.USAGE, f"the folder {folder} cannot be made: {error.strerror}.") from None

    def save(self, file: File) -> None:
        name = Path((file.name or "").replace(":", "_").lstrip(".") or file.id[:12])
        stem, suffix = name.stem[:_LONGEST_STEM], name.suffix[:_LONGEST_SUFFIX]
        for number in count(1):
            path = self._folder / (f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
            try:
                with path.open("xb") as saved:
                    saved.write(file.data)
            except FileExistsError:
                continue
            except OSError as error:
                raise Failure(Exit.USAGE, f"{path} cannot be written: {error.strerror}.") from None
            self._terminal.note(f"Saved {path}")
            return
