"""Short names for Python types and JSON Schemas."""

import json
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from skills_di.injection.callables import hints


def type_name(hint: Any) -> str:
    """As it would be written, without modules or `Annotated` metadata, whose reprs could hold anything."""
    hint = hints.split(hint)[0]
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " | ".join(map(type_name, arguments))
    if origin is Literal:
        return " | ".join(json.dumps(argument, default=str, ensure_ascii=False) for argument in arguments)
    if isinstance(hint, list):
        return f"[{', '.join(map(type_name, hint))}]"
    if hint is None or hint is NoneType or hint is ...:
        return "..." if hint is ... else "None"
    name = getattr(origin or hint, "__name__", "Any")
    return f"{name}[{', '.join(map(type_name, arguments))}]" if arguments else name


def schema_type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in schema["enum"])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(schema_type, options))
    kind = schema.get("type") or schema.get("$ref", "any").rpartition("/")[2]
    return " | ".join(kind) if isinstance(kind, list) else str(kind)
