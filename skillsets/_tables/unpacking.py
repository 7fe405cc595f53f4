"""Measure an uploaded workbook before calamine reads it, which holds it whole and aborts the process if it cannot."""

import io
import re
import zlib
from collections import Counter
from typing import IO
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from skillsets._tables.names import column_index
from skillsets._tables.table_file import Unreadable

MOST_BYTES = 256 * 1024 * 1024
MOST_CELLS = 5_000_000
_MOST_PARTS = 10_000
_PLACE = re.compile(r"([A-Za-z]{1,3})([0-9]{1,9})")
_HOLDS_CELLS = re.compile(rb"[<:](sheetData|sst)\b")
_NOT_XLSX = "it is damaged, protected by a password or not an xlsx workbook. Save it as xlsx or CSV"
_TOO_LARGE = f"it unpacks to more than {MOST_BYTES >> 20} MiB. Upload a part of it, or a CSV file"
_TOO_WIDE = f"its sheets span more than {MOST_CELLS:,} cells. Delete far-off cells, or upload a CSV file"


def check_workbook(data: bytes) -> None:
    """Raises `Unreadable` if it is small only while it is packed: by compression, empty space or repeated text."""
    measure = _Measure()
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            parts, names = archive.infolist(), {name.lower() for name in archive.namelist()}
            # Calamine goes by content, and would take these for formats that are not measured here.
            is_other = not data.startswith(b"PK") or any(n.endswith(("workbook.bin", "content.xml")) for n in names)
            if is_other or any(part.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for part in parts):
                raise Unreadable(_NOT_XLSX)
            if len(parts) > _MOST_PARTS or sum(part.file_size for part in parts) > MOST_BYTES:
                raise Unreadable(_TOO_LARGE)
            for part in parts:
                part.file_size = 2 * MOST_BYTES  # The size that it declares may be false, and would end the reading.
                with archive.open(part) as stream:
                    measure.read(stream)
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, LookupError) as error:
        raise Unreadable(_NOT_XLSX) from error
    if sum(length * measure.uses[index] for index, length in enumerate(measure.lengths)) > MOST_BYTES:
        raise Unreadable(_TOO_LARGE)


class _Measure:
    def __init__(self) -> None:
        self.lengths: list[int] = []
        """Of each shared string."""
        self.uses: Counter[int] = Counter()
        self._bytes = self._cells = 0
        self._row = self._column = self._height = self._width = self._strings = self._length = 0
        self._is_shared = False
        self._value: list[str] | None = None

    def read(self, stream: IO[bytes]) -> None:
        """Any part may be a sheet, whatever its name. One that is not XML, such as a picture, is only counted."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, _refuse
        self._cells += self._height * self._width
        self._row = self._column = self._height = self._width = self._strings = 0
        is_xml, holds_cells, tail = True, False, b""
        while chunk := stream.read(1 << 20):
            self._bytes += len(chunk)
            if self._bytes > MOST_BYTES:
                raise Unreadable(_TOO_LARGE)
            holds_cells, tail = holds_cells or bool(_HOLDS_CELLS.search(tail + chunk)), chunk[-16:]
            try:
                if is_xml:
                    parser.Parse(chunk)
            except expat.ExpatError:
                is_xml = False
            if holds_cells and not is_xml:
                raise Unreadable(_NOT_XLSX)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                self._column += 1
                self._is_shared = attributes.get("t") == "s"
                if "r" in attributes:
                    if not (place := _PLACE.fullmatch(attributes["r"])):
                        raise Unreadable(_NOT_XLSX)
                    self._column, self._row = column_index(place[1]) + 1, int(place[2])
            case "v" | "is" | "f" as kind:
                self._value = [] if self._is_shared and kind == "v" else None
                self._height, self._width = max(self._height, self._row, 1), max(self._width, self._column)
                if self._cells + self._height * self._width > MOST_CELLS:
                    raise Unreadable(_TOO_WIDE)
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "si":
                self._length = 0
            case "sst" | "mergeCells":  # Room may be reserved for as many as these announce.
                if any(len(attributes.get(name, "")) > 8 for name in ("count", "uniqueCount")):
                    raise Unreadable(_TOO_LARGE)

    def _text(self, text: str) -> None:
        self._length += len(text)
        if self._value is not None:
            self._value.append(text)

    def _end(self, tag: str) -> None:
        if self._value is not None:
            self.uses[int("".join(self._value).strip() or 0)] += 1
            self._value = None
        elif tag.rpartition(":")[2] == "si":
            if self._strings == len(self.lengths):
                self.lengths.append(0)
            self.lengths[self._strings] = max(self.lengths[self._strings], self._length)
            self._strings += 1
            if self._strings > MOST_CELLS:
                raise Unreadable(_TOO_LARGE)


def _refuse(*_: object) -> None:
    raise Unreadable(_NOT_XLSX)
