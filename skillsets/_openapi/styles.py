"""Writing a value into a path, a query, a header or a form, in each of OpenAPI's styles."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from skills_di import ToolError
from skillsets._openapi.document import Node, flag, mapping, text

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_HARMLESS_RESERVED = ":/?@!$'()*,"
"""`allowReserved` never frees the characters that would start another parameter or end the query."""


class Style(NamedTuple):
    name: str
    """One of OpenAPI's, or `json` for a parameter that has `content` in place of a schema."""
    explode: bool = False
    safe: str = ""


def style_of(declared: Node, place: str, *, is_swagger: bool) -> Style:
    usual = "simple" if place in ("path", "header") else "form"
    if is_swagger:
        given = text(declared.get("collectionFormat"))
        return Style(_COLLECTION_FORMATS.get(given, usual), explode=given == "multi")
    if any("json" in text(kind) for kind in (*mapping(declared.get("content")), declared.get("contentType"))):
        return Style("json")
    name = text(declared.get("style")) or usual
    safe = _HARMLESS_RESERVED if place == "query" and flag(declared.get("allowReserved")) else ""
    return Style(name, flag(declared.get("explode", name == "form")), safe)


def encoded(said: str) -> bytes:
    try:
        return said.encode()
    except UnicodeEncodeError:
        raise ToolError("An argument holds half of a surrogate pair, which is no text. Nothing was sent.") from None


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # JSON Schema takes 7.0 for an integer, and few servers do.
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def escaped(value: Any, safe: str = "") -> str:
    return quote(encoded(as_text(value)), safe=safe)


def path_text(name: str, value: Any, style: Style) -> str:
    """Percent-encoded, but for the style's own marks."""
    if style.name == "json":
        return escaped(as_json(value))
    start = {"label": ".", "matrix": ";"}.get(style.name, "")
    named = f"{escaped(name)}=" if style.name == "matrix" else ""
    if not style.explode:
        return start + named + _DELIMITERS.get(style.name, ",").join(map(escaped, _flat(value)))
    if isinstance(value, dict):
        return start + (start or ",").join(f"{escaped(key)}={escaped(item)}" for key, item in value.items())
    return start + (start or ",").join(named + escaped(item) for item in _flat(value))


def pairs(name: str, value: Any, style: Style) -> Iterator[tuple[str, str]]:
    """For a query or a form: each name as it is, with its value percent-encoded."""
    if style.name == "json":
        yield name, escaped(as_json(value))
    elif style.name == "deepObject":
        yield from _bracketed(name, value, style.safe)
    elif not style.explode:
        yield name, _DELIMITERS.get(style.name, ",").join(escaped(item, style.safe) for item in _flat(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from pairs(key, item, Style("deepObject") if isinstance(item, dict) else style)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        yield from _bracketed(name, value, style.safe)
    else:
        yield from ((name, escaped(item, style.safe)) for item in _flat(value))


def joined(fields: list[tuple[str, str]]) -> str:
    return "&".join(f"{escaped(name)}={value}" for name, value in fields)


def _bracketed(name: str, value: Any, safe: str) -> Iterator[tuple[str, str]]:
    """`items[0][price]=5`. OpenAPI defines only one level; the rest is as Stripe, Rails and PHP read it."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item, safe)
    else:
        yield name, "" if isinstance(value, dict | list) else escaped(value, safe)


def _flat(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    return value if isinstance(value, list) else [value]
