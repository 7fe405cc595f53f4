"""Whether a JSON Schema already meets OpenAI's rules for strict mode.

A wrong yes gets every request refused, while a wrong no only leaves the checking to us. So doubt means no.
"""

from collections.abc import Iterator, Mapping
from typing import Any

Schema = Mapping[str, Any]

_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "anyOf", "$defs"}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
_FORMATS = (None, "date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MAX_PROPERTIES = 5000
_MAX_LEVELS = 10
_MAX_ENUM_VALUES = 1000
# The API allows 120,000 characters of names and values in all, and 15,000 in one long enum.
_MAX_VALUE_CHARACTERS = 15_000
_MAX_NAME_CHARACTERS = 120_000 - _MAX_VALUE_CHARACTERS


def is_strict(root: Schema) -> bool:
    """True if the API would accept this schema, as it is, with `strict: true`."""
    try:
        return _qualifies(root)
    except (TypeError, AttributeError, RecursionError):  # A remote tool's schema may be of an old draft, or of none.
        return False


def _qualifies(root: Schema) -> bool:
    if root.get("type") != "object" or "anyOf" in root:
        return False
    targets = {"#": root} | {f"#/$defs/{name}": schema for name, schema in root.get("$defs", {}).items()}
    schemas = list(_walk(root))
    if not all(_allowed(schema, targets) for schema in schemas):
        return False
    names = [name for schema in schemas for name in schema.get("properties", ())]
    values = [value for schema in schemas for value in schema.get("enum", ())]
    constants = [schema["const"] for schema in schemas if "const" in schema]
    return (
        len(names) <= _MAX_PROPERTIES
        and len(values) <= _MAX_ENUM_VALUES
        and sum(len(str(text)) for text in (*values, *constants)) <= _MAX_VALUE_CHARACTERS
        and sum(map(len, (*names, *targets))) <= _MAX_NAME_CHARACTERS
        and _levels(root, targets, {"#": 0}) <= _MAX_LEVELS
    )


def _parts(schema: Schema) -> list[Any]:
    items = [schema["items"]] if "items" in schema else []
    return [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items]


def _walk(schema: Schema) -> Iterator[Schema]:
    yield schema
    for inner in (*_parts(schema), *schema.get("$defs", {}).values()):
        yield from _walk(inner)


def _allowed(schema: Schema, targets: Schema) -> bool:
    if "$ref" in schema:
        return len(schema) == 1 and schema["$ref"] in targets
    kind = schema.get("type", [])
    kinds = [kind] if isinstance(kind, str) else kind
    if "object" in kinds and not (
        schema.get("additionalProperties") is False
        and "properties" in schema
        and set(schema.get("required", ())) == set(schema["properties"])
    ):
        return False
    return (
        schema.keys() <= _KEYWORDS
        and bool(kinds or "anyOf" in schema)
        and ("array" not in kinds or "items" in schema)
        and schema.get("format") in _FORMATS
        and "(?" not in schema.get("pattern", "")
    )


def _levels(schema: Schema, targets: Schema, known: dict[str, int]) -> int:
    """How deeply objects and arrays nest, through references. A recursive one adds nothing."""
    if (ref := schema.get("$ref")) is None:
        inner = max((_levels(part, targets, known) for part in _parts(schema)), default=0)
        return inner + ("properties" in schema or "items" in schema)
    if ref not in known:
        known[ref] = 0
        known[ref] = _levels(targets[ref], targets, known)
    return known[ref]
