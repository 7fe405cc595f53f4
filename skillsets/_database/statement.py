"""One statement of declared SQL: its placeholders, and the values bound to them."""

import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import BindParameter, TextClause, bindparam, text

from skills_di.errors import DeclarationError

_TOKEN = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<quoted> [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | `[^`]*` | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ )
    | (?P<membership> (?P<negated> (?i:NOT)\s+ )? (?i:IN)\s+ )? (?<![:\w]) :(?P<placeholder> [^\W\d]\w* )
    | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_COLLECTIONS = (list, tuple, set, frozenset)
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
        for start, token in enumerate(tokens[2:]):
            # A list would be bound as one value: IN would then match no row, and NOT IN every row.
            if (name := token["placeholder"]) and words[start : start + 4] == ["IN", "(", token[0].upper(), ")"]:
                raise DeclarationError(
                    f"query `{tool}` has IN (:{name}). Write IN :{name} for a list, or = :{name} for one value."
                )
        self.names = {token["placeholder"] for token in tokens if token["placeholder"]}
        self._lists = {token["placeholder"] for token in tokens if token["membership"]}
        sql = sql[: tokens[-1].end()]
        expanded: list[BindParameter[Any]] = [bindparam(name, expanding=True) for name in self._lists]
        self._for_sqlite = text(_TOKEN.sub(_escaped, sql)).bindparams(*expanded)
        self._for_postgres = text(_TOKEN.sub(_with_arrays, sql))

    def bound(self, arguments: Mapping[str, Any], *, on_sqlite: bool) -> tuple[TextClause, dict[str, Any]]:
        """The clause, and the arguments that it uses in forms that the driver takes."""
        values = {}
        for name in self.names:
            value = arguments[name]
            if name in self._lists and isinstance(value, str | bytes | int | float):
                value = [value]
            if name in self._lists or (isinstance(value, _COLLECTIONS) and not on_sqlite):
                values[name] = [_bindable(item, on_sqlite) for item in value or ()]
            else:
                values[name] = _bindable(value, on_sqlite)
        return self._for_sqlite if on_sqlite else self._for_postgres, values


def _escaped(token: re.Match[str]) -> str:
    # SQLAlchemy would take `:word` in a string or a comment for a placeholder, and would miss the one in `:day::date`.
    return f"{token[0]} " if token["placeholder"] else token[0].replace(":", r"\:")


def _with_arrays(token: re.Match[str]) -> str:
    # SQLAlchemy expands an empty list to a set of integers, which PostgreSQL will not compare with any other type.
    if token["membership"]:
        return f"{'<> ALL' if token['negated'] else '= ANY'}(:{token['placeholder']})"
    return _escaped(token)


def _bindable(value: Any, on_sqlite: bool) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, (dict, BaseModel, *_COLLECTIONS)):
        return to_json(value).decode()
    if on_sqlite and isinstance(value, Decimal):
        return float(value)  # To SQLite, any text is greater than any number.
    if on_sqlite and isinstance(value, date | time | UUID):
        return str(value)
    return value
