"""Column types that give back exactly what they were given, on both databases.

Neither database keeps a surrogate, and PostgreSQL keeps no NUL. Each is stored as U+FFFD and its four hex digits, as
is U+FFFD itself. All other text is stored as it is, and JSON stays JSON. JSON's own escapes would not do: they merge
two adjacent surrogates into one character, and PostgreSQL's JSON functions fail on them.
"""

import json
import re
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import DateTime, Dialect, Text, TypeDecorator
from sqlalchemy.types import TypeEngine

from skills_di.errors import StoreError

_UNSTORABLE = re.compile("[\x00\ud800-\udfff\ufffd]")
_ESCAPED = re.compile("\ufffd([0-9a-f]{4})")
_JSON_NUL = re.compile(r"(\\\\)|\\u0000")  # An escaped backslash is consumed, so that it cannot start a match.


class Damaged(Exception):
    """The database holds what no store wrote. The message says where, and never what."""


class Misdelivered(Exception):
    """The database answered with rows that were not asked for."""


def escape(text: str) -> str:
    return _UNSTORABLE.sub(lambda match: f"\ufffd{ord(match[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)


def dump_object(value: object, what: str) -> str:
    """The JSON text to put in an `AnyText` column."""
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(f"{what} cannot be stored as JSON ({error}). Nothing was written.") from None
    return _JSON_NUL.sub(lambda match: match[1] or "\x00", text) if "\\u0000" in text else text


def load_object(text: str, what: str) -> dict[str, Any]:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Damaged(f"{what} is not a JSON object")
    return value


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and escape(value)

    def process_result_value(self, value: object, dialect: Dialect) -> str | None:
        if value is None:
            return None
        if not isinstance(value, str):
            raise Damaged("a text column holds something else")
        return unescape(value)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps it as ISO 8601 text of one length, which sorts as the times do."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Text() if dialect.name == "sqlite" else self.impl_instance

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | str | None:
        if value is None:
            return None
        value = value.astimezone(UTC)
        return value.isoformat(" ", "microseconds") if dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        try:
            return (value if isinstance(value, datetime) else datetime.fromisoformat(value)).astimezone(UTC)
        except (TypeError, ValueError):
            raise Damaged("a time column holds something else") from None
