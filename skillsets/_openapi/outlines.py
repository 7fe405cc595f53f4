"""What the model is shown of a schema: plain JSON Schema with no references, within a bound.

Whatever is cut is left open, so the outline takes every value that the document does. The API has the last word.
"""

import json
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from skillsets._openapi.document import Node, flag, mapping, sequence, text
from skillsets._openapi.keywords import is_nullable, plain_keywords
from skillsets._openapi.merging import Schemas, alternatives, is_file, types_of
from skillsets._openapi.uploads import UPLOAD

Schema = dict[str, Any]
LARGEST = 16_000
"""Characters of JSON, for all the arguments of one tool."""
_MOST_NODES = 1000


class Detail(NamedTuple):
    depth: int
    words: int
    """The most characters in one description."""
    choices: int
    """The most values in one enum."""


_DETAILS = [
    Detail(10, 1000, 300),
    Detail(10, 200, 50),
    Detail(5, 120, 30),
    Detail(3, 120, 30),
    Detail(2, 120, 30),
    Detail(2, 0, 10),
    Detail(1, 120, 30),
    Detail(1, 0, 10),
    Detail(0, 120, 30),
    Detail(0, 0, 0),
]


class _TooLarge(Exception):
    pass


def within_bound(schemas: Schemas, hidden: Collection[str], draw: Callable[["Outliner"], Schema]) -> Schema | None:
    """What `draw` makes in the greatest detail that fits, if any does."""
    for detail in _DETAILS:
        try:
            drawn = draw(Outliner(schemas, hidden, detail))
        except _TooLarge:
            continue
        if len(json.dumps(drawn, ensure_ascii=False, separators=(",", ":"))) <= LARGEST:
            return drawn
    return None


def shortened(description: Any, most: int) -> str:
    said = text(description).strip()
    return said if len(said) <= most else f"{said[: most - 3].rsplit(' ', 1)[0]}..." if most else ""


class Outliner:
    """Properties that are `hidden` or `readOnly` are left out, at any depth."""

    def __init__(self, schemas: Schemas, hidden: Collection[str], detail: Detail) -> None:
        self._schemas = schemas
        self._hidden = hidden
        self._detail = detail
        self._nodes = 0
        self._within: list[int] = []

    def outline(
        self, given: Any, description: Any = None, *, files: bool = False, omit: Collection[str] = ()
    ) -> Schema:
        """With `files`, what is binary takes an upload. `omit` hides more properties, at the top only."""
        shown = self._outline(given, 0, files, omit)
        if said := shortened(description, self._detail.words):
            shown["description"] = said
        return shown

    def _outline(self, given: Any, depth: int, files: bool, omit: Collection[str] = ()) -> Schema:
        self._nodes += 1
        if self._nodes > _MOST_NODES or len(self._within) > 40:
            raise _TooLarge
        schema = self._schemas.merged(given)
        is_upload = files and is_file(schema)
        shown = dict(UPLOAD) if is_upload else plain_keywords(schema, self._detail.choices)
        if said := shortened(schema.get("description") or schema.get("title"), self._detail.words):
            shown["description"] = said
        # Once round a circle shows the model that the shape repeats.
        if is_upload or depth >= self._detail.depth or self._within.count(id(schema)) > 1:
            return shown | {"items": {}} if "array" in types_of(shown) else shown
        self._within.append(id(schema))
        omitted = self._add_properties(shown, schema, depth, files and depth == 0, omit)
        if "array" in types_of(shown) or "items" in schema:  # Some model APIs refuse an array with no `items`.
            items = None if "prefixItems" in schema else schema.get("items")
            shown["items"] = self._outline(items, depth + 1, files and depth == 1)
        # What is cut or hidden may be all that tells two alternatives apart, so `oneOf` becomes `anyOf`.
        if others := [self._outline(other, depth, files, omitted) for other in alternatives(schema)]:
            others += [{"type": "null"}] if is_nullable(schema) else []
            shown["anyOf"] = [
                {k: v for k, v in o.items() if k != "additionalProperties" or "properties" not in shown} for o in others
            ]
            shown.pop("additionalProperties", None)
        self._within.pop()
        return shown

    def _add_properties(self, shown: Schema, schema: Node, depth: int, files: bool, omit: Collection[str]) -> list[str]:
        """Returns the names that are left out."""
        omitted, properties = list(omit), {}
        required = [text(name) for name in sequence(schema.get("required"))]
        for key, given in mapping(schema.get("properties")).items():
            if (name := text(key)) in self._hidden or name in omit or flag(self._schemas.merged(given).get("readOnly")):
                omitted.append(name)
            else:
                properties[name] = self._outline(given, depth + 1, files)
        if "properties" in schema:
            shown["properties"] = properties
        if required := [name for name in dict.fromkeys(required) if name not in omitted and name not in self._hidden]:
            shown["required"] = required
        if "patternProperties" not in schema:
            if (others := schema.get("additionalProperties")) is False:
                shown["additionalProperties"] = False
            elif mapping(others):
                shown["additionalProperties"] = self._outline(others, depth + 1, False)
        return omitted
