"""Work out how a text file is encoded."""

import codecs
import re
from pathlib import Path

from skillsets._tables.table_file import Unreadable

_CHUNK = 1 << 20
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_BINARY = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "an xls workbook", b"\x1f\x8b": "gzip"}
# Western text has few accents in a row, no symbols inside words, and no byte pairs that spell an accent in UTF-8.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{4}|[\xc0-\xff]{3}|[\x81\x8d\x8f\x90\x9d]|\xc3[\x80-\xbf]"
    rb"|[a-z][\x83\x86-\x89\x9f\xa1\xa3\xa5\xa7\xb3\xb9\xbe\xbf][a-z\xe0-\xff]"
)


def detect_encoding(path: Path) -> str:
    """Return a Unicode encoding, or else cp1252 if the text looks Western European in it."""
    with path.open("rb") as stream:
        start = stream.read(4096)
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        for mark, kind in _BINARY.items():
            if start.startswith(mark):
                raise Unreadable(f"it is {kind}, not text. Save it as CSV or xlsx, or set TableFile(format=...)")
        even, odd = start[::2].count(0), start[1::2].count(0)
        if abs(even - odd) > len(start) / 8:
            return "utf-16-be" if even > odd else "utf-16-le"

        stream.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: stream.read(_CHUNK), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            stream.seek(0)
            for number, line in enumerate(stream, 1):
                if not line.isascii() and _NOT_WESTERN.search(line):
                    raise Unreadable(
                        f"it is not UTF-8, and line {number} does not look like Western European text. "
                        'Save it as UTF-8, or name its encoding, as in TableFile(encoding="cp1251")'
                    ) from None
            return "cp1252"
    return "utf-8"
