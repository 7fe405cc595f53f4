"""Finding notes by their words, in the same way for every store."""

import math
import re
import unicodedata
from collections.abc import Sequence

from skillsets._memory.notes import Note

_ACCENTS = re.compile("[\u0300-\u036f]")
_MOST_WORDS = 32


def matching(notes: Sequence[Note], query: str) -> list[Note]:
    """The notes that hold any word of the query, those with more and rarer words first. Ties keep their order.

    A word matches inside a longer one, which serves for plurals and for scripts that have no spaces.
    """
    texts = [_folded(note.text) for note in notes]
    scores = [0.0] * len(notes)
    for word in list(dict.fromkeys(map(_without_punctuation, _folded(query).split())))[:_MOST_WORDS]:
        holders = [index for index, text in enumerate(texts) if word in text]
        for index in holders:
            scores[index] += math.log(1 + len(notes) / len(holders))
    ranked = sorted(zip(scores, notes, strict=True), key=lambda pair: -pair[0])
    return [note for score, note in ranked if score]


def _folded(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())


def _without_punctuation(word: str) -> str:
    return word.strip("".join(mark for mark in word if unicodedata.category(mark).startswith("P"))) or word
