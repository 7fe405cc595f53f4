"""Cutting a document into pieces that an embedding model can read whole."""

from collections.abc import Iterator

PASSAGE_CHARS = 800
"""About 200 tokens of English. all-MiniLM-L6-v2 is meant for up to 256."""
_BREAKS = ("\n\n", ". ", "。", "\n", " ")


def passages(text: str) -> Iterator[str]:
    """Each ends at the strongest break that leaves it a quarter full. Only white space between them is lost."""
    start = 0
    while start < len(text):
        end = start + PASSAGE_CHARS
        if end < len(text):
            found = ((text.rfind(mark, start + PASSAGE_CHARS // 4, end), mark) for mark in _BREAKS)
            end = next((at + len(mark) for at, mark in found if at >= 0), end)
        if passage := text[start:end].strip():
            yield passage
        start = end
