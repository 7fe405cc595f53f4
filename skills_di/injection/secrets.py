"""`Secrets`: the one mechanism that hides secret values in text, JSON data and exceptions."""

import json
import logging
import traceback
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any
from urllib.parse import quote, quote_plus

from skills_di.errors import SkillsError
from skills_di.injection.values import attributes_of, causes_of

HIDDEN = "[hidden]"
SHORTEST = 8
"""Shorter text turns up by chance, and hiding it there would tell the model what the secret is."""
_DEEPEST = 4
_MOST_ATTRIBUTES = 100


class Secrets:
    """The text of the secrets that have come into view. It also hides whatever `wider` knows, now or later."""

    __slots__ = ("_texts", "_wider")

    def __init__(self, wider: "Secrets | None" = None) -> None:
        self._texts: set[str] = set()
        self._wider = wider

    def __bool__(self) -> bool:
        return bool(self._texts or self._wider)

    def add(self, secret: Any) -> None:
        """Learn each long enough text in the value, as it is and as JSON, a repr and a URL would spell it."""
        for found in _texts(secret, _DEEPEST):
            # A key that was read from a file often ends with a newline, which the code that uses it strips.
            for text in {found, found.strip()}:
                if len(text) >= SHORTEST and text not in self._texts:
                    raw = text.encode(errors="replace")
                    in_json = (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
                    self._texts.update(
                        (text, repr(text)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)), in_json
                    )

    def update(self, other: "Secrets") -> None:
        self._texts.update(other.texts())

    def texts(self) -> set[str]:
        return self._texts.union(self._wider.texts() if self._wider else ())

    def hide(self, text: str) -> str:
        return _hide(text, self._longest_first()) if self else text

    def hide_within(self, data: Any) -> Any:
        """JSON data with every secret hidden, in keys too."""
        return _hide_within(data, self._longest_first()) if self else data

    def keep_out_of(self, error: BaseException) -> None:
        """Change an error so that its traceback shows no secret. If that fails, raise a `SkillsError` in its place."""
        if not (self and isinstance(error, Exception)):
            return
        if any(map(self._shown_by, causes_of(error))):
            cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
            error.__context__, error.__cause__ = None, cause and self._stand_in(cause)
        if self._shown_by(error):
            error.args = tuple(self.hide(part) if isinstance(part, str) else part for part in error.args)
        if any(map(self._shown_by, (error, *causes_of(error)))):
            raise self._stand_in(error) from None

    def _stand_in(self, error: BaseException) -> SkillsError:
        text = self.hide("".join(traceback.format_exception(error)))
        return SkillsError(f"a {type(error).__name__} held a secret, and is shown here without it:\n{text}")

    def _shown_by(self, error: BaseException) -> bool:
        text = "".join(traceback.format_exception_only(error)) + repr(error)
        return self.hide(text) != text

    def _longest_first(self) -> list[str]:
        # So that hiding a secret which is inside another does not leave the rest of the outer one showing.
        return sorted(self.texts(), key=len, reverse=True)


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str | int):
        yield str.__str__(value) if isinstance(value, str) else str(value)
    elif isinstance(value, bytes | bytearray):
        yield from (value.decode(errors="replace"), repr(bytes(value))[2:-1])
    elif depth and value is not None:
        for part in _parts(value):
            yield from _texts(part, depth - 1)


def _parts(value: Any) -> Collection[Any]:
    if hasattr(value, "get_secret_value"):
        return [value.get_secret_value()]
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, type | ModuleType | FunctionType | logging.Logger):
        return ()  # Objects often refer to these, and their names are no secret.
    return [str(value), *islice(attributes_of(value).values(), _MOST_ATTRIBUTES)]


def _hide(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text


def _hide_within(data: Any, secrets: list[str]) -> Any:
    if isinstance(data, str):
        return _hide(data, secrets)
    if isinstance(data, dict):
        return {_hide_within(key, secrets): _hide_within(value, secrets) for key, value in data.items()}
    if isinstance(data, list):
        return [_hide_within(item, secrets) for item in data]
    # A column of whole numbers with a gap in it comes out of pandas as floats.
    return HIDDEN if isinstance(data, int | float) and str(data).removesuffix(".0") in secrets else data
