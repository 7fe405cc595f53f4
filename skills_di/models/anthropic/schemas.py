"""JSON Schemas in the forms that the Messages API takes. Whatever is left out here, the session still validates."""

from collections.abc import Mapping
from typing import Any

from skills_di.models.anthropic.arguments import as_sent, sent_name

Schema = Mapping[str, Any]

_COMBINERS = ("anyOf", "oneOf", "allOf")
_FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_MOST_OPTIONAL, _MOST_UNIONS = 24, 16


def input_schema(parameters: Schema) -> Schema:
    schema = _as_one_object(parameters)
    if (properties := as_sent(schema.get("properties"))) is schema.get("properties"):
        return schema
    required = {"required": list(map(sent_name, schema["required"]))} if "required" in schema else {}
    return {**schema, "properties": properties, **required}


def _as_one_object(parameters: Schema) -> Schema:
    """A tool's schema must be an object with no combiner at its root, so their properties are listed together."""
    if parameters.get("type") == "object" and not any(key in parameters for key in _COMBINERS):
        return parameters
    branches = [branch for key in _COMBINERS for branch in parameters.get(key, ()) if isinstance(branch, Mapping)]
    properties = {key: value for each in (*branches, parameters) for key, value in each.get("properties", {}).items()}
    rest = {key: value for key, value in parameters.items() if key not in _COMBINERS}
    return rest | {"type": "object", "properties": properties}


def enforceable(root: Schema) -> Schema | None:
    """The schema for `output_config.format`, or None if the API could only enforce a narrower one."""
    narrowing = _Narrowing(root.get("$defs", {}))
    try:
        schema = narrowing.narrowed(root, ())
    except (_Unenforceable, LookupError, TypeError, AttributeError):
        return None
    return schema if narrowing.optional <= _MOST_OPTIONAL and narrowing.unions <= _MOST_UNIONS else None


class _Unenforceable(Exception):
    """It is recursive, or takes values of any type or under any key."""


class _Narrowing:
    """Keeps the keywords that the API knows, writes references out, and counts what it limits."""

    def __init__(self, definitions: Schema) -> None:
        self._definitions = definitions
        self.optional = self.unions = 0

    def narrowed(self, schema: Schema, within: tuple[str, ...]) -> dict[str, Any]:
        kept = {key: schema[key] for key in ("description", "type", "enum", "const") if key in schema}
        if "$ref" in schema:
            if (name := schema["$ref"].removeprefix("#/$defs/")) in within:
                raise _Unenforceable
            return self.narrowed(self._definitions[name], (*within, name)) | kept
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            self.unions += 1
            return kept | {"anyOf": [self.narrowed(choice, within) for choice in choices]}
        if not kept.keys() - {"description"}:
            raise _Unenforceable
        kinds = kind if isinstance(kind := schema.get("type"), list) else [kind]
        self.unions += len(kinds) > 1
        if schema.get("format") in _FORMATS:
            kept["format"] = schema["format"]
        if "array" in kinds:
            kept["items"] = self.narrowed(schema["items"], within)
        if "object" in kinds:
            if schema.get("additionalProperties", False) is not False:
                raise _Unenforceable
            kept["properties"] = {name: self.narrowed(each, within) for name, each in schema["properties"].items()}
            kept |= {"required": list(schema.get("required", ())), "additionalProperties": False}
            self.optional += len(kept["properties"].keys() - kept["required"])
        return kept
