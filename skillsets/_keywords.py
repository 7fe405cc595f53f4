"""Ranking texts by the words of a query, in any script, with BM25."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, pairwise

_SATURATION = 1.2  # BM25's k1
_LENGTH_EFFECT = 0.75  # BM25's b
_INSIDE_A_WORD = 0.3
"""What "tea" in "teas" or "steak" counts for, where the word itself counts for 1."""
_MOST_TERMS = 256

_HAN = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED = (
    f"{_HAN}\u3040-\u30ff\u3100-\u312f\u31f0-\u31ff\ua000-\ua48f"  # Chinese, Japanese, Bopomofo, Yi
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u1950-\u19df\u1a00-\u1aaf\u1b00-\u1b7f\ua980-\ua9df\uaa60-\uaadf"  # Tai scripts, Buginese, Balinese, Javanese
    "\uac00-\ud7a3"  # Korean has spaces, but joins its particles to its words.
)
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
# Accents, the vowel points of Hebrew and Arabic, and characters that cannot be seen.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f]")


class KeywordIndex:
    """Texts, made ready for any number of queries. Its answers never change, and threads may share it.

    Case and accents are ignored. A word also matches inside a longer one, for less, which serves for plurals and
    compounds in any language. Scripts without spaces are matched by pairs of letters, which needs no dictionary.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [_folded(text) for text in texts]
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        """For each word, how often each text has it."""
        lengths = []
        for position, text in enumerate(self._texts):
            words = _WORD.findall(text)
            for word, count in Counter(words).items():
                self._postings[word][position] = count
            # Two letters of a script without spaces are about a word.
            lengths.append(1 + len(words) + len(_UNSPACED_LETTER.findall(text)) / 2)
        self._vocabulary = "\n".join([*self._postings, ""])
        mean = sum(lengths) / max(len(lengths), 1)
        self._damping = [_SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / mean) for length in lengths]

    def rank(self, query: str) -> list[tuple[int, float]]:
        """The position and score of each text that holds part of the query, the best first. Ties keep their order."""
        return sorted(self.scores(query).items(), key=lambda hit: (-hit[1], hit[0]))

    def scores(self, query: str) -> dict[int, float]:
        """`rank`, in no order."""
        scores: dict[int, float] = {}
        for term in islice(dict.fromkeys(self._terms(query)), _MOST_TERMS):
            counts = self._counts(term)
            weight = (_SATURATION + 1) * math.log(1 + (len(self._texts) - len(counts) + 0.5) / (len(counts) + 0.5))
            for position, count in counts.items():
                scores[position] = scores.get(position, 0) + weight * count / (count + self._damping[position])
        return scores

    def _terms(self, query: str) -> Iterator[str]:
        for word in dict.fromkeys(map(_without_punctuation, _folded(query).split())):
            yield word
            # An address or a date that is there as it stands should not also find whatever shares a part of it.
            if _UNSPACED_LETTER.search(word) or not (_WORD.fullmatch(word) or any(word in t for t in self._texts)):
                yield from _parts(word)

    def _counts(self, term: str) -> dict[int, float]:
        """How often the term is in each text that has it."""
        if not _WORD.fullmatch(term):
            return {position: text.count(term) for position, text in enumerate(self._texts) if term in text}
        inside = chain.from_iterable(self._postings[word] for word in self._words_with(term) if word != term)
        return dict.fromkeys(inside, _INSIDE_A_WORD) | self._postings.get(term, {})

    def _words_with(self, term: str) -> Iterator[str]:
        vocabulary, end = self._vocabulary, 0
        while (found := vocabulary.find(term, end)) >= 0:
            end = vocabulary.index("\n", found)
            yield vocabulary[vocabulary.rfind("\n", 0, found) + 1 : end]


def _folded(text: str) -> str:
    # Composed again, so that a Korean syllable or a voiced kana is one letter.
    folded = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return folded if folded.strip() else text


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


def _without_punctuation(word: str) -> str:
    return word.strip("".join(filter(_is_punctuation, word))) or word


def _parts(word: str) -> Iterator[str]:
    """What lies between its punctuation and its changes of script."""
    for (punctuation, unspaced), characters in groupby(word, _kind):
        run = "".join(characters)
        if unspaced and not punctuation:
            yield from _pairs(run)
        elif len(run) > 1 and not punctuation:
            yield run


def _kind(character: str) -> tuple[bool, bool]:
    return _is_punctuation(character), bool(_UNSPACED_LETTER.match(character))


def _pairs(run: str) -> Iterator[str]:
    letters: list[str] = []
    for character in run:
        if letters and unicodedata.category(character).startswith("M"):
            letters[-1] += character  # A vowel sign or a tone mark belongs to its letter.
        else:
            letters.append(character)
    if len(letters) <= 2:
        yield run
    else:
        yield from map("".join, pairwise(letters))
        yield from _IDEOGRAPH.findall(run)  # In a phrase, one alone may be a word.
