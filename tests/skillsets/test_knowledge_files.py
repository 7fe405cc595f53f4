"""The text that is read from files. `test_knowledge.py` adds them to a base."""

import re

import pytest

from skills_di.errors import UsageError
from skillsets._knowledge.files import read_file
from skillsets._knowledge.passages import passages
from tests.skillsets.pdfs import PICTURE, pdf

BODY = "We give your money back within 30 days of the purchase."


@pytest.fixture
def read(tmp_path):
    def read(data, name="upload", most_chars=10_000):
        (tmp_path / name).write_bytes(data)
        return read_file(tmp_path / name, most_chars)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_read_however_it_was_saved(read, encoding, newline):
    data = "# Café\nIt costs 5 €.\n# Thé\nIt is “free”.\n".replace("\n", newline).encode(encoding)
    assert passages(read(data)) == ["# Café\nIt costs 5 €.", "# Thé\nIt is “free”."]


def test_larger_type_in_a_pdf_is_a_heading_over_the_pages_that_follow(read):
    data = pdf([(20, "Handbook"), (14, "Returns"), BODY], ["Keep the receipt.", (14, "Pets"), "Dogs are welcome."])
    assert passages(read(data)) == [
        f"# Handbook\n## Returns\n{BODY}\n\nKeep the receipt.",
        "# Handbook\n## Pets\nDogs are welcome.",
    ]


@pytest.mark.parametrize("repeated", [[], [["Part", "Colour", "Price"]]])
def test_a_table_in_a_pdf_keeps_its_header_from_page_to_page(read, repeated):
    rows = [[f"Bolt M{n}", "dark grey", f"{n}.50"] for n in range(70)]
    data = pdf(
        [(16, "Prices"), ["Part", "Colour", "Price"], *rows[:35], "Page 1"], [["Acme", "Page 2"], *repeated, *rows[35:]]
    )
    found = passages(read(data))
    for row in rows:
        (passage,) = (passage for passage in found if f"| {' | '.join(row)} |" in passage)
        assert passage.startswith("# Prices\n")
        assert "| Part | Colour | Price |" in passage


def test_a_list_in_a_pdf_is_no_table(read):
    text = read(pdf([["-", item] for item in ("Tea", "Milk", "Bread")]))
    assert text.split() == ["-", "Tea", "-", "Milk", "-", "Bread"]


def test_a_pdf_that_only_restricts_editing_is_read(read):
    assert read(pdf([BODY], password="")) == BODY


def test_pages_that_are_only_pictures_are_named_and_blank_ones_are_not(read):
    with pytest.warns(UserWarning, match=r"only pictures are left out \(2\)"):
        assert read(pdf([BODY], PICTURE, [])) == BODY


def overwritten(offset):
    """Two pages, with some of the second's compressed text lost."""
    data = pdf([BODY], [f"Rule {n} applies to {n * 37} people." for n in range(40)], compress=True)
    start = data.rindex(b"\nstream\n") + 8 + offset
    return data[:start] + bytes(20) + data[start + 20 :]


def without_last(mark):
    """Two pages, with the last object that holds the mark wiped out."""
    data = pdf([BODY], ["More."])
    start = data.rindex(b"endobj", 0, data.rindex(mark)) + 7
    end = data.index(b"endobj", start) + 6
    return data[:start] + b" " * (end - start) + data[end:]


REFUSED = {
    "locked.pdf": (lambda: pdf([BODY], password="secret"), "is encrypted"),
    "scan.pdf": (lambda: pdf(PICTURE, PICTURE), "scanned or blank. Run OCR"),
    "cut.pdf": (lambda: pdf([BODY])[:-200], "is damaged"),
    "garbled.pdf": (lambda: overwritten(0), "is damaged"),
    "half-garbled.pdf": (lambda: overwritten(200), "is damaged"),
    "holed.pdf": (lambda: without_last(b"\nstream\n"), "is damaged"),
    "torn.pdf": (lambda: without_last(b"/MediaBox"), "is damaged"),
    "glyphs.pdf": (lambda: pdf([r"\001\002\003\004\005"]), "which letters they draw"),
    "login.pdf": (lambda: b"<html>Sign in</html>", "is not a PDF"),
    "wordy.pdf": (lambda: pdf(*[[BODY] * 40] * 5), "limit of 10,000 characters"),
    "long.pdf": (lambda: pdf(*[[]] * 2001), "2,001 pages"),
    "empty.pdf": (lambda: b"", "is empty"),
    "blank.md": (lambda: b"\xef\xbb\xbf \r\n", "is blank"),
    "wordy.txt": (lambda: b"x" * 10_001, "limit of 10,000 characters"),
    "letter.docx": (lambda: b"PK\x03\x04...", "is an Office document"),
    "program": (lambda: b"\x7fELF\x02\x01\x01", "binary data"),
    "russian.txt": (lambda: "Возврат денег".encode("cp1251"), "name its encoding"),
    "chinese.txt": (lambda: "三十天内退款".encode("gbk"), "name its encoding"),
    "cut.txt": (lambda: "Refunds".encode("utf-16")[:-1], "name its encoding"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_whole_is_refused_with_its_name_and_the_cause(read, name):
    make, cause = REFUSED[name]
    with pytest.raises(UsageError, match=f"{re.escape(name)} .*{cause}"):
        read(make(), name)


def test_a_folder_a_missing_file_and_an_oversized_one_are_refused(tmp_path):
    with (tmp_path / "huge.pdf").open("wb") as file:
        file.truncate(50_000_001)
    for name, cause in [("", "is not a file"), ("gone.md", "No such file"), ("huge.pdf", "50,000,000 bytes")]:
        with pytest.raises(UsageError, match=cause):
            read_file(tmp_path / name, 10_000)
