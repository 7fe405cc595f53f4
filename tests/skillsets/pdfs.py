"""Making small PDFs."""

import io

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

PICTURE = b"q 100 0 0 100 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q"


def pdf(*pages, password=None, compress=False):
    """A page is its raw content, or a list of lines: a text, `(size, text)`, or a list of a row's cells."""
    writer = PdfWriter()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F1=font))
        content = ContentStream(None, writer)
        content.set_data(lines if isinstance(lines, bytes) else "\n".join(_drawn(lines)).encode())
        page.replace_contents(content)
        if compress:
            page.compress_content_streams()
    if password is not None:
        writer.encrypt(password, "the owner's", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})


def _drawn(lines):
    for row, line in enumerate(lines):
        size, cells = line if isinstance(line, tuple) else (10, line)
        for column, cell in enumerate([cells] if isinstance(cells, str) else cells):
            yield f"BT /F1 {size} Tf {50 + 150 * column} {770 - 18 * row} Td ({cell}) Tj ET"
