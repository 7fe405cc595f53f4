"""Putting values in columns so that both databases give back exactly what they were given.

Neither database keeps a surrogate, and PostgreSQL keeps no NUL. Each is stored as U+FFFD and its four hex digits, as
is U+FFFD itself. All other text is stored as it is, and JSON stays JSON. JSON's own escapes would not do: they merge
two adjacent surrogates into one character, and PostgreSQL's JSON functions fail on them.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from skills_di.errors import StoreError
from skills_di.stores.sql.failures import Damaged, Misdelivered

Records = Sequence[Sequence[Any]]
"""What one statement returned."""

_UNSTORABLE = re.compile("[\x00\ud800-\udfff\ufffd]")
_ESCAPED = re.compile("\ufffd([0-9a-f]{4})")
_JSON_NUL = re.compile(r"(\\\\)|\\u0000")  # An escaped backslash is consumed, so that it cannot start a match.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def escape(text: str) -> str:
    """The drivers do this to every text that they send."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub(lambda match: f"\ufffd{ord(match[0]):04x}", text)


def load_text(value: object) -> str:
    if type(value) is not str:
        raise Damaged("a text column holds something else")
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if "\ufffd" in value else value


def load_optional_text(value: object) -> str | None:
    return None if value is None else load_text(value)


def dump_object(value: object, what: str) -> str:
    try:
        text = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(f"{what} cannot be stored as JSON ({error}). Nothing was written.") from None
    return _JSON_NUL.sub(lambda match: match[1] or "\x00", text) if "\\u0000" in text else text


def load_object(column: object, what: str, *details: object) -> dict[str, Any]:
    """`what` is formatted with the details only if the column is damaged."""
    text = load_text(column)
    try:
        value = from_json(text)
    except (ValueError, TypeError):
        # That parser is several times faster, but refuses NUL, surrogates and deep nesting.
        try:
            value = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            value = None
    if type(value) is not dict:
        raise Damaged(f"{what.format(*details)} is not a JSON object")
    return value


def dump_time(moment: datetime) -> str:
    """ISO 8601 text in UTC, of one length, which sorts as the times do. SQLite keeps it so."""
    return moment.astimezone(UTC).isoformat(" ", "microseconds")


def load_time(value: Any) -> datetime:
    try:
        return (value if isinstance(value, datetime) else datetime.fromisoformat(value)).astimezone(UTC)
    except (TypeError, ValueError):
        raise Damaged("a time column holds something else") from None


def digest(owner: str) -> str:
    """What stands for an owner or a group in an index, for which it can be too long itself."""
    return hashlib.sha256(owner.encode(errors="surrogatepass")).hexdigest()


def verified(records: Records, asked: str | None, column: int = 0) -> Records:
    """The records, if each has the value asked for, where None is any. A shared connection can deliver another's."""
    if asked is not None:
        stored = escape(asked)
        for record in records:
            if record[column] != stored:
                raise Misdelivered
    return records
