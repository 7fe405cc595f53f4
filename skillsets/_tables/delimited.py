"""Read CSV and TSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import duckdb

from skillsets._tables.encoding import detect_encoding
from skillsets._tables.grid import HEAD_ROWS, Grid, data_rows, find_table, load_csv, load_rows
from skillsets._tables.layout import survey
from skillsets._tables.rows import Formulas, Row, selected
from skillsets._tables.table_file import TableFile, Unreadable

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


def read_delimited(db: duckdb.DuckDBPyConnection, file: TableFile, scratch: Path, most_cells: int | None) -> Grid:
    """Load a text file's cells, using the empty folder `scratch` for working copies."""
    text, body = scratch / "text", scratch / "body"
    encoding = file.encoding or detect_encoding(Path(file.path))
    _transcode(Path(file.path), encoding, text)
    head_rows = HEAD_ROWS + (file.header_row or 0)

    with text.open(encoding="utf-8") as stream:
        lines = list(islice(stream, head_rows))
        hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
        if hint:
            lines[0] = "\n"
        table_lines = lines[(file.header_row or 1) - 1 : file.last_data_row]
        delimiter = file.delimiter or (hint[1] if hint else _find_delimiter(table_lines, file))
        rows = selected(_rows(chain(lines, stream), delimiter, file), file)
        head = list(islice(rows, head_rows))
        grid = find_table(head, file)
        if most_cells is not None and text.read_bytes().count(b"\n") * len(grid.labels) > most_cells:
            raise Unreadable(f"its rows and columns span more than {most_cells:,} cells. Upload a part of it")
        survey(chain(head, rows), grid, file, Formulas())

    with text.open(encoding="utf-8") as stream, body.open("w", encoding="utf-8", newline="") as out:
        # Counting rows, not lines, gets past a header that has line breaks in it.
        above = sum(1 for _ in islice(_rows(stream, delimiter, file), grid.first_row - 1))
        padded = False
        while chunk := stream.read(1 << 20) + stream.readline():
            padded = padded or '  "' in chunk  # After two spaces, DuckDB takes a quotation mark for text.
            out.write(chunk)
    edited = grid.left_out or file.fill_down or file.columns or file.last_data_row
    if padded or edited or not _load_quickly(db, grid, body, delimiter, file):
        # Python's reader is far slower, but takes uneven rows and can say which row is broken.
        with body.open(encoding="utf-8") as stream:
            rows = selected(_rows(stream, delimiter, file, above + 1), file)
            load_rows(db, grid, data_rows(rows, grid, file), scratch / "even")

    grid.comma_separated = delimiter == ","
    if encoding == "cp1252" and not file.encoding:
        grid.notes.append("The file is not UTF-8, and was read as cp1252. If accents look wrong, it needs encoding=.")
    return grid


def _load_quickly(db: duckdb.DuckDBPyConnection, grid: Grid, body: Path, delimiter: str, file: TableFile) -> bool:
    try:
        load_csv(db, grid, body, delimiter, '"' if file.quoted else "")
    except duckdb.InvalidInputException:
        return False
    return True


def _transcode(source: Path, encoding: str, target: Path) -> None:
    """Copy text as UTF-8, with one kind of line end, and without byte-order marks or the NULs of padded exports."""
    with source.open(encoding=encoding) as stream, target.open("w", encoding="utf-8", newline="") as out:
        try:
            while chunk := stream.read(1 << 20):
                out.write(chunk.replace("\0", "").replace("\ufeff", ""))
        except UnicodeError as error:
            raise Unreadable(f"it is not valid {encoding}. Save it as UTF-8, or set TableFile(encoding=...)") from error


def _rows(lines: Iterable[str], delimiter: str, file: TableFile, start: int = 1) -> Iterator[Row]:
    quote = '"' if file.quoted else None
    number = start
    try:
        for cells in csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True):
            yield Row(number, cells)
            number += 1
    except csv.Error as error:
        raise Unreadable(
            f"row {number} has a quotation mark that is not closed properly, or too long a value ({error}). "
            "Correct the row, or set TableFile(quoted=False) if quotation marks are ordinary text"
        ) from error


def _find_delimiter(lines: Sequence[str], file: TableFile) -> str:
    """Choose the character that splits the most rows into the same number of fields."""
    usual = "\t" if file.format == "tsv" else ","
    scores = {delimiter: _score(lines, delimiter) for delimiter in ",;\t|"}
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if scores[best[0]] == (0, 0):
        return usual
    if "\t" in best or len(best) == 1:
        return "\t" if "\t" in best else best[0]
    raise Unreadable(f"both {best[0]!r} and {best[1]!r} could separate its fields. Set TableFile(delimiter=...)")


def _score(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many rows share a width above one, and that width; zeros if the delimiter is only in a few values."""
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if any(row)]
    except csv.Error:
        return 0, 0
    count, width = max(((count, width) for width, count in Counter(widths).items() if width > 1), default=(0, 0))
    below_titles = count > 1 and widths[-1] == width
    return (count, width) if count and (count >= widths.count(1) or below_titles) else (0, 0)
