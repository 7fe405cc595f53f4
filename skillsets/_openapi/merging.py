"""`Schemas`: each of a document's schemas as one mapping, with its `$ref` and `allOf` merged in."""

from collections.abc import Iterator, Sequence
from typing import Any

from skillsets._openapi.document import Document, Node, flag, mapping, sequence, text


class Schemas:
    """Where parts disagree, the first wins. That asks less than all of them would, so nothing valid is refused."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._merged: dict[int, tuple[Node, Node]] = {}
        """By id, with the original, so that the id stays its own."""
        self._both: dict[tuple[int, ...], Node] = {}

    def merged(self, given: Any) -> Node:
        """The same object each time, by which a walk can tell that it has come round."""
        schema = mapping(given)
        if "$ref" not in schema and "allOf" not in schema:
            return schema
        if (known := self._merged.get(id(schema))) is None:
            parts = list(self._parts(schema))
            known = self._merged[id(schema)] = schema, parts[0] if len(parts) == 1 else self._joined(parts)
        return known[1]

    def variants(self, given: Any) -> list[Node]:
        """The schema, then its alternatives at any depth."""
        found, seen = [self.merged(given)], set()
        for schema in found:
            for other in map(self.merged, alternatives(schema)):
                if id(other) not in seen:
                    seen.add(id(other))
                    found.append(other)
        return found

    def _parts(self, schema: Node) -> Iterator[Node]:
        waiting, seen = [schema], set()
        while waiting:
            if id(part := mapping(waiting.pop())) in seen:
                continue
            seen.add(id(part))
            if any(key not in ("$ref", "allOf") for key in part):
                yield part
            waiting += reversed(sequence(part.get("allOf")))
            if "$ref" in part:
                waiting.append(self._document.target(part["$ref"]))

    def _joined(self, parts: list[Node]) -> Node:
        joined: dict[Any, Any] = {}
        properties: dict[Any, dict[int, Any]] = {}
        for part in reversed(parts):
            joined.update(part)
        for part in parts:
            for name, schema in mapping(part.get("properties")).items():
                properties.setdefault(name, {})[id(schema)] = schema
        joined.pop("$ref", None)
        joined.pop("allOf", None)
        if sum("properties" in part or "additionalProperties" in part for part in parts) > 1:
            joined.pop("additionalProperties", None)  # One part's would shut out the others' properties.
        if properties:
            joined["properties"] = {name: self._all_of(schemas) for name, schemas in properties.items()}
        joined["required"] = [name for part in parts for name in sequence(part.get("required"))]
        for key in ("nullable", "x-nullable", "readOnly"):
            joined[key] = any(flag(part.get(key)) for part in parts)
        return joined

    def _all_of(self, schemas: dict[int, Any]) -> Any:
        if len(schemas) == 1:
            return next(iter(schemas.values()))
        # A later part usually narrows what an earlier one declares, so it goes first.
        return self._both.setdefault(tuple(sorted(schemas)), {"allOf": list(reversed(schemas.values()))})


def alternatives(schema: Node) -> Sequence[Any]:
    return sequence(schema.get("oneOf") or schema.get("anyOf"))


def types_of(schema: Node) -> list[str]:
    """Empty if it names none. In YAML, an unquoted `null` among them is no text."""
    given = schema.get("type")
    if isinstance(given, str):
        return [given]
    return ["null" if each is None else text(each) for each in sequence(given)]


def is_file(schema: Node) -> bool:
    kind = text(schema.get("contentMediaType"))
    is_raw = bool(kind) and "contentEncoding" not in schema and not kind.startswith("text/") and "json" not in kind
    return is_raw or schema.get("type") == "file" or schema.get("format") == "binary"
