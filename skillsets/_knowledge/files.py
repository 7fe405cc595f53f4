"""Reading the text of a PDF, Markdown or text file."""

import re
import stat
from pathlib import Path

from skills_di.errors import UsageError
from skillsets._extras import needs_extra
from skillsets._knowledge.encoding import decoded

_FILE_BYTES = 50_000_000
_OTHER_FORMATS = {
    b"PK\x03\x04": "an Office document or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"{\\rtf": "RTF",
    b"\x1f\x8b": "gzip",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
_CONTROL = re.compile("[\0-\x06\x0e-\x19]")


def read_file(path: Path, most_chars: int) -> str:
    """Its content decides the format. Raises `UsageError`, naming the file, unless it has text within the limit."""
    data = _bytes_of(path)
    if data.lstrip().startswith(b"%PDF-") or path.suffix.lower() == ".pdf":
        with needs_extra("Reading a PDF", "knowledge"):
            from skillsets._knowledge.pdf import read_pdf
        text = read_pdf(path, data, most_chars)
    else:
        text = _plain_text(path, data)
    if not text.strip():
        raise UsageError(f"{path} is blank.")
    if len(text) > most_chars:
        raise UsageError(f"{path} has more text than the limit of {most_chars:,} characters. Split it.")
    return text


def _bytes_of(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path} is not a file. To add a folder, name each file in it.")
        if status.st_size > _FILE_BYTES:
            raise UsageError(f"{path} is larger than the limit of {_FILE_BYTES:,} bytes. Split it.")
        if not status.st_size:
            raise UsageError(f"{path} is empty.")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise UsageError(f"{path!s:.200} cannot be read: {getattr(error, 'strerror', error)}.") from error


def _plain_text(path: Path, data: bytes) -> str:
    for mark, kind in _OTHER_FORMATS.items():
        if data.startswith(mark):
            raise UsageError(f"{path} is {kind}. Save it as PDF, Markdown or text.")
    if (text := decoded(data)) is None:
        raise UsageError(
            f"{path} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8, or name its encoding, "
            'as in add({"name": path.read_text("cp1251")}, tenant=None).'
        )
    if _CONTROL.search(text):
        raise UsageError(f"{path} holds binary data, not text. Save it as PDF, Markdown or UTF-8 text.")
    return text
