"""Reading the lines of a PDF's pages."""

import io
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError, PdfReadError
from pypdf.generic import ArrayObject, DictionaryObject, NumberObject, StreamObject

from skills_di.errors import UsageError
from skillsets._knowledge.pdf_layout import Line, as_markdown

_MOST_PAGES = 2000
_NO_LETTER = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_GAP = re.compile(r" {3,}")


def read_pdf(path: Path, data: bytes, most_chars: int) -> str:
    """Its text, as Markdown. Warns of pages that are only pictures, unless all are, which raises `UsageError`."""
    if b"%PDF-" not in data[:1024]:
        raise UsageError(f"{path} is not a PDF, despite its name. Export or download it again.")
    lines: list[Line] = []
    pictures: list[int] = []
    chars = 0
    try:
        reader = PdfReader(io.BytesIO(data))
        pages = reader.pages
        if len(pages) > _MOST_PAGES:
            raise UsageError(f"{path} has {len(pages):,} pages, and the limit is {_MOST_PAGES:,}. Split it.")
        if (
            len(pages)
            < cast(DictionaryObject, reader.root_object["/Pages"]).get("/Count", NumberObject(0)).get_object()
        ):
            raise PdfReadError("pages are missing")
        for number, page in enumerate(pages, 1):
            _check_whole(page)
            found = list(_lines(page, number))
            lines += found
            if (chars := chars + sum(len(line.text) for line in found)) > most_chars:
                raise UsageError(f"{path} has more text than the limit of {most_chars:,} characters. Split it.")
            if not found and len(page.images):
                pictures.append(number)
    except UsageError:
        raise
    except FileNotDecryptedError as error:
        raise UsageError(f"{path} is encrypted. Save a copy that needs no password.") from error
    except NotImplementedError as error:
        raise UsageError(f"{path} is encrypted or packed in a way that cannot be read. Export it again.") from error
    except LimitReachedError as error:
        raise UsageError(f"{path} is damaged, or unpacks to more than can be read. Export it again.") from error
    except Exception as error:  # A damaged file can make pypdf raise any kind.
        raise UsageError(f"{path} is damaged or incomplete. Export or download it again.") from error
    if not lines:
        raise UsageError(f"{path} has no text: its pages are scanned or blank. Run OCR on it, and add the result.")
    if sum(len(_NO_LETTER.findall(line.text)) for line in lines) > chars / 4:
        raise UsageError(
            f"{path} has fonts that do not say which letters they draw. Run OCR on it, and add the result."
        )
    if pictures:
        numbers = ", ".join(map(str, pictures))
        warnings.warn(f"{path}: pages with only pictures are left out ({numbers}). Scans need OCR.", stacklevel=1)
    return as_markdown(lines)


def _check_whole(page: PageObject) -> None:
    """Raises if any of its content is missing or corrupt, where pypdf would give what is left and say nothing."""
    contents = page["/Contents"] if "/Contents" in page else ArrayObject()
    for part in contents if isinstance(contents, ArrayObject) else [contents]:
        stream = part.get_object()
        if not isinstance(stream, StreamObject):
            raise PdfReadError("a page's content is missing")
        stream.get_data()  # Holds the unpacked size to pypdf's limit.
        if stream.get("/Filter") in ("/FlateDecode", ["/FlateDecode"]) and (packed := StreamObject.get_data(stream)):
            zlib.decompress(packed)


def _lines(page: PageObject, number: int) -> Iterator[Line]:
    drawn: list[list[tuple[str, float]]] = [[]]

    def note_size(text: str, matrix: list[float], text_matrix: list[float], _: object, size: float) -> None:
        points = round(size * math.hypot(*matrix[2:4]) * math.hypot(*text_matrix[2:4]))
        first, *rest = text.split("\n")
        drawn[-1].append((first, points))
        drawn.extend([(part, points)] for part in rest)

    text = page.extract_text(visitor_text=note_size)
    if not text.strip():
        return
    sizes = {
        _squeezed("".join(run for run, _ in runs)): min((size for run, size in runs if run.strip()), default=0)
        for runs in drawn
    }
    rows = {_squeezed(row): _GAP.split(row.strip()) for row in _laid_out(page).split("\n")}
    for line in text.split("\n"):
        if key := _squeezed(line):
            yield Line(number, line.strip(), sizes.get(key, 0), rows.get(key, []))


def _laid_out(page: PageObject) -> str:
    """Its text with the gaps between a table's cells. That is not reading order, so it serves only to find them."""
    try:
        return page.extract_text(extraction_mode="layout", layout_mode_space_vertically=False)
    except Exception:  # This mode fails on some pages that the plain one reads.
        return ""


def _squeezed(text: str) -> str:
    return "".join(text.split())
