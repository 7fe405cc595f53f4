"""The regular expressions of a given schema, matched within a bounded time.

They run on the event loop, and Python's own engine can take hours on one short text and cannot be stopped.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import regex

_SPARE_SECONDS = 0.05
_SECONDS_PER_CHARACTER = 1e-6
"""Several times what an honest pattern takes, so that no text is refused only for being long."""
_LARGEST = 100_000
_TOKEN = re.compile(
    r"\\u\{(?P<code>[0-9A-Fa-f]{1,6})\}|\\[pP]\{[^{}]*\}|\\.|\[\^\](?![^\[]*\])|\[\^?\]?(?:\\.|[^\]\\])*+\]"
    r"|\{(?P<least>\d+)(?:,\d*)?\}|.",
    re.DOTALL,
)
_seconds_left: ContextVar[float] = ContextVar("skills_di.pattern_seconds")


class TooSlow(Exception):
    def __init__(self, pattern: str) -> None:
        super().__init__(f"takes too long to check against the pattern {pattern!r:.200}")


@contextmanager
def time_allowance() -> Iterator[None]:
    """All the matches in the block share one allowance, or a list of slow texts would get one each."""
    token = _seconds_left.set(_SPARE_SECONDS)
    try:
        yield
    finally:
        _seconds_left.reset(token)


def matches(pattern: str, text: str) -> bool:
    """Call it inside `time_allowance`. Raises `TooSlow` once that is spent."""
    search = compiled(pattern).search
    left = _seconds_left.get() + _SECONDS_PER_CHARACTER * (len(text) + 20)
    deadline = time.thread_time() + left
    try:
        while left > 0:
            try:
                return search(text, timeout=left, concurrent=False) is not None
            except TimeoutError:
                # The engine's clock also counts other threads, which must not get a good value refused.
                left = deadline - time.thread_time()
        raise TooSlow(pattern)
    finally:
        _seconds_left.set(deadline - time.thread_time())


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError if it is no regular expression, or is too large."""
    if len(pattern) > _LARGEST or _unrolled_size(tokens := list(_TOKEN.finditer(pattern))) > _LARGEST:
        raise ValueError(f"it has more than {_LARGEST:,} parts, counting repeats")
    try:
        return regex.compile("".join(map(_as_python, tokens)), regex.VERSION0, cache_pattern=False)
    except (regex.error, OverflowError, RecursionError, KeyError) as error:
        raise ValueError(str(error)) from None


def _as_python(token: re.Match[str]) -> str:
    """JSON Schema's patterns are JavaScript's, whose `$` does not match before a last newline."""
    if token["code"]:
        return f"\\U{token['code']:0>8}"
    return {"$": r"\Z", "[^]": r"[\s\S]"}.get(token[0], token[0])


def _unrolled_size(tokens: list[re.Match[str]]) -> int:
    """The engine copies whatever must be repeated, so `((a{999}){999}){999}` would fill the memory."""
    groups, last = [0], 1
    for token in tokens:
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token["least"] or token[0] == "+":
            copies = max(int(token["least"][:9]), 1) if token["least"] else 2
            groups[-1] += last * (copies - 1)
            last *= copies
        else:
            last = 1
            groups[-1] += 1
        if groups[-1] > _LARGEST:
            break
    return sum(groups)
