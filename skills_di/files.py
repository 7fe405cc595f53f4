"""`File`: a picture, a document or any other bytes that pass between a user, a tool and a model."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic_core import CoreSchema, core_schema

from skills_di.errors import UsageError

FileReference: TypeAlias = Mapping[str, Any]
"""How a message names a file: its `id`, `media_type`, `name` (or None) and `size` in bytes."""

PDF = "application/pdf"
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    # Readers accept a PDF whose header comes after a little rubbish, such as a byte order mark.
    PDF: re.compile(rb".{0,1024}?%PDF-\d", re.DOTALL),
}
SHOWN_TYPES = frozenset(_SIGNATURES)
"""What a model is shown. It is told of any other file by name only."""
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,126}/[a-z0-9][a-z0-9!#$&^_.+-]{0,126}")
_OTHER_SPELLINGS = {"image/jpg": "image/jpeg", "image/pjpeg": "image/jpeg", "application/x-pdf": PDF}
_UNKNOWN = "application/octet-stream"
# Python's own table lacks these unless the system supplies them, and Windows calls a CSV file a spreadsheet.
_BY_SUFFIX = {
    ".csv": "text/csv",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
}
_LONGEST_NAME = 255


class File:
    """Bytes with a media type and an optional name. The repr never shows the bytes.

    Args:
        data: The content.
        media_type: Such as `"text/csv"`. An image or a PDF is checked against its first bytes. If those show another
            kind of image or a PDF, the file gets that type.
        name: The file's name. If it is a path, only the last part is kept.

    Raises:
        UsageError: The media type is malformed, or says PNG, JPEG, GIF, WebP or PDF and the data is none of those.
    """

    # Not a dataclass, which would have a JSON form and so could be sent or logged as text.
    __slots__ = ("_data", "_id", "_media_type", "_name", "_size")

    def __init__(self, data: bytes, media_type: str, name: str | None = None) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(f"a file's data is bytes, not {type(data).__name__}. For a path, use File.read(path).")
        self._data: bytes | Callable[[], bytes] = (data := bytes(data))
        self._size = len(data)
        self._name = None if name is None else _plain_name(name)
        self._media_type = _true_type(data, media_type, self._name)
        self._id: str | None = None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "File":
        """Read the file at a path, and take its media type from its name or its first bytes. This blocks.

        Raises:
            UsageError: The file cannot be read.
        """
        try:
            path = Path(path)
            data = path.read_bytes()
        except (OSError, TypeError, ValueError) as error:
            raise UsageError(f"{path!s:.200} cannot be read: {getattr(error, 'strerror', error)}.") from error
        return cls(data, _UNKNOWN, path.name)

    @property
    def data(self) -> bytes:
        """The content. For a file from `session_files`, the first use blocks to read the store."""
        if not isinstance(self._data, bytes):
            self._data = self._data()
        return self._data

    @property
    def size(self) -> int:
        """The size in bytes."""
        return self._size

    @property
    def media_type(self) -> str:
        """The media type, in lower case and without parameters."""
        return self._media_type

    @property
    def name(self) -> str | None:
        """The file's name without any folder, or None."""
        return self._name

    @property
    def id(self) -> str:
        """The SHA-256 of the data, in hex. A session's messages refer to the file by this id."""
        if self._id is None:
            self._id = hashlib.sha256(self.data).hexdigest()
        return self._id

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """So that it can stand in a return type. It still has no JSON schema, so a model can never supply one."""
        return core_schema.is_instance_schema(cls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and reference_to(self) == reference_to(other)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"File(<{self._size:,} bytes>, {self._media_type!r}, name={self._name!r})"


def reference_to(file: File) -> dict[str, Any]:
    return {"id": file.id, "media_type": file.media_type, "name": file.name, "size": file.size}


def stored_file(reference: FileReference, data: bytes | Callable[[], bytes]) -> File:
    """A file that was checked when it was stored. Its data may be a function, to call when that is first needed."""
    file = File.__new__(File)
    for name, value in {**reference, "data": data}.items():
        if f"_{name}" in File.__slots__:
            setattr(file, f"_{name}", value)
    return file


def mention(reference: FileReference) -> str:
    """The words by which a model is told of a file."""
    name = f"{reference['name']}, " if reference["name"] else ""
    return f"[file: {name}{reference['media_type']}, {reference['size']:,} bytes]"


def too_large(file: File, limit: int) -> str | None:
    """What is wrong, if the file is past the limit."""
    if file.size <= limit:
        return None
    return f"{file.name or 'a file'} has {file.size:,} bytes, and the limit is {limit:,}"


def _true_type(data: bytes, declared: object, name: str | None) -> str:
    label = declared.partition(";")[0].strip().lower() if isinstance(declared, str) else ""
    if not _MEDIA_TYPE.fullmatch(label):
        raise UsageError(f'{declared!r:.100} is not a media type. Give one such as "image/png" or "text/csv".')
    label = _OTHER_SPELLINGS.get(label, label)
    if label == _UNKNOWN and name is not None:
        label = _BY_SUFFIX.get(Path(name).suffix.lower()) or _guess(name)
    if label not in SHOWN_TYPES and label != _UNKNOWN:
        return label
    if found := next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), None):
        return found
    if label in SHOWN_TYPES:
        raise UsageError(f"{name or 'this file'} is labelled {label}, but does not begin as such a file does.")
    return label


def _guess(name: str) -> str:
    import mimetypes

    media_type, compression = mimetypes.guess_type(name)
    return media_type if media_type and not compression else _UNKNOWN


def _plain_name(name: object) -> str | None:
    if not isinstance(name, str):
        raise UsageError(f"a file's name is text, not {type(name).__name__}.")
    last = "".join(each if each.isprintable() else " " for each in re.split(r"[/\\]", name)[-1][-_LONGEST_NAME:])
    return last.strip() if last.strip(" .") else None
