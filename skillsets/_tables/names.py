"""Names and text as they are written into SQL and into messages."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def folded(name: str) -> str:
    """A name as DuckDB compares it, which ignores the case of ASCII letters only."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in name)


def cut(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[:length] + "…"


def column_names(labels: Iterable[str]) -> list[str]:
    """Tidy labels into names that are not blank, and that differ even to SQL, which ignores case."""
    names: dict[str, str] = {}
    copies: dict[str, int] = {}
    for position, label in enumerate(labels, 1):
        name = stem = " ".join(unicodedata.normalize("NFC", label).replace("\0", "").split()) or f"column_{position}"
        while folded(name) in names:
            copy = copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copy}"
        names[folded(name)] = name
    return list(names.values())


@lru_cache
def column_index(letters: str) -> int:
    """The position of a spreadsheet's column, where A is 0."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
