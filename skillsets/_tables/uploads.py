"""Which of a session's files are tables, and what each is called."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from skills_di import File
from skillsets._tables.names import folded
from skillsets._tables.table_file import TableFile

_Format = Literal["csv", "tsv", "parquet", "xlsx"]
# Other kinds of workbook are listed too, so that the model learns why they cannot be read.
_BY_SUFFIX: dict[str, _Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xlsb": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
}
_BY_TYPE: dict[str, _Format] = {
    "text/csv": "csv",
    "application/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_LONGEST_NAME = 60


class Upload(NamedTuple):
    file: File
    table: TableFile
    """Its path is never opened. It stands for the content, and is the same in every process."""


def named_uploads(files: Iterable[File], taken: Iterable[str]) -> dict[str, Upload]:
    """The tables among the files. An older one keeps its name when a newer one comes, which gets a number."""
    uploads, used = {}, set(map(folded, taken))
    for file in {(file.id, file.name): file for file in files}.values():
        path = PurePosixPath(file.name or "")
        # The name comes first, since browsers on Windows label a CSV file as an Excel workbook.
        if kind := _BY_SUFFIX.get(path.suffix.lower()) or _BY_TYPE.get(file.media_type):
            name = stem = _sql_name(path.stem)
            copy = 1
            while name in used:
                name = f"{stem}_{(copy := copy + 1)}"
            used.add(name)
            uploads[name] = Upload(file, TableFile(f"/{file.id}", format=kind))
    return uploads


def _sql_name(stem: str) -> str:
    letters = (each if unicodedata.category(each)[0] in "LMN" else " " for each in unicodedata.normalize("NFC", stem))
    name = "_".join("".join(letters).lower().split())[:_LONGEST_NAME]
    return f"file_{name}" if re.match(r"\d", name) else name or "file"
