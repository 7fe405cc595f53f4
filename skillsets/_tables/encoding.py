"""Work out how a text file is encoded."""

import codecs
from pathlib import Path

from skillsets._tables.table_file import Unreadable
from skillsets._western_text import looks_western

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
                if not looks_western(line):
                    raise Unreadable(
                        f"it is not UTF-8, and line {number} does not look like Western European text. "
                        'Save it as UTF-8, or name its encoding, as in TableFile(encoding="cp1251")'
                    ) from None
            return "cp1252"
    return "utf-8"
