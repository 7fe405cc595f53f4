"""One statement of declared SQL: its placeholders, and the values bound to them."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import bindparam, text

from skills_di.errors import DeclarationError

_TOKEN = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<quoted> [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | `[^`]*` | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ )
    | (?<![:\w]) :(?P<placeholder> [^\W\d]\w* )
    | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_READS = ("SELECT", "WITH", "VALUES")
_WRITES = (*_READS, "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "CALL")


class Statement:
    """Refuses SQL that could leave its transaction or change the connection: a second statement, COMMIT, PRAGMA."""

    def __init__(self, tool: str, sql: str, *, write: bool) -> None:
        tokens = [token for token in _TOKEN.finditer(sql) if not token["comment"]]
        while tokens and tokens[-1][0] == ";":
            tokens.pop()
        words = [token[0].upper() for token in tokens]
        if ";" in words:
            raise DeclarationError(f"query `{tool}` has two statements in one string. A write takes each on its own.")
        allowed = _WRITES if write else _READS
        if next((word for word in words if word != "("), None) not in allowed:
            kind = "write" if write else "read"
            raise DeclarationError(f"query `{tool}` is a {kind}, so its SQL starts with one of: {', '.join(allowed)}.")
        self.names = {token["placeholder"] for token in tokens if token["placeholder"]}
        after_in = (token["placeholder"] for word, token in zip(words, tokens[1:], strict=False) if word == "IN")
        self._lists = self.names.intersection(after_in)
        clause = text(_TOKEN.sub(_for_sqlalchemy, sql[: tokens[-1].end()]))
        self.clause = clause.bindparams(*(bindparam(name, expanding=True) for name in self._lists))

    def values(self, arguments: Mapping[str, Any], *, on_sqlite: bool) -> dict[str, Any]:
        """The arguments that it uses, in forms that the driver takes."""
        return {
            name: [_bindable(item, on_sqlite) for item in arguments[name] or ()]
            if name in self._lists
            else _bindable(arguments[name], on_sqlite)
            for name in self.names
        }


def _for_sqlalchemy(token: re.Match[str]) -> str:
    # SQLAlchemy would take `:word` in a string or a comment for a placeholder, and would miss the one in `:day::date`.
    return f"{token[0]} " if token["placeholder"] else token[0].replace(":", r"\:")


def _bindable(value: Any, on_sqlite: bool) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, dict | list | tuple | set | frozenset | BaseModel):
        return to_json(value).decode()
    if on_sqlite and isinstance(value, date | datetime | time | Decimal | UUID):
        return str(value)
    return value
