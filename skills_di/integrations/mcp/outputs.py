"""A `ToolResult` as MCP sends it: always text, and structured as well where the tool's return type says how."""

import json
from typing import Any
from weakref import WeakKeyDictionary

from jsonschema import Draft202012Validator
from mcp.types import CallToolResult, TextContent
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

from skills_di.tools.hosting import Blueprint, ToolResult

UNFIT = "The tool ran, but its result was cut or does not fit its output schema. Here it is as text:\n"


class OutputSchema:
    """The output schema of one return type. `schema` is None if the type is text, or says nothing in JSON Schema."""

    def __init__(self, returns: Any) -> None:
        schema = _schema_of(returns)
        # Up to 2025-11-25 structured content is an object. The SDK's own servers put all else under "result".
        self._wrapped = schema is not None and schema.get("type") != "object"
        if schema is not None and self._wrapped:
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"result": schema}, "required": ["result"], **definitions}
        self.schema = schema
        self._validator = Draft202012Validator(schema or {})

    def of(self, result: ToolResult) -> CallToolResult:
        """Made from `content`, the only part that is redacted and bounded. `value` just says whether that is JSON."""
        if self.schema is None or result.is_error:
            return as_text(result.content, is_error=result.is_error)
        try:
            data = result.content if isinstance(result.value, str | bytes) else json.loads(result.content)
        except ValueError:
            return as_text(UNFIT + result.content, is_error=True)
        structured = {"result": data} if self._wrapped else data
        if not self._validator.is_valid(structured):
            # Clients throw away a success that breaks its schema, text and all. An error may be plain text.
            return as_text(UNFIT + result.content, is_error=True)
        return CallToolResult(content=[TextContent(text=result.content)], structured_content=structured)


_known: WeakKeyDictionary[Blueprint, OutputSchema] = WeakKeyDictionary()
"""By the tool itself, as tenants may share a name; and weakly, as a scoped tool holds its tenant's skill."""


def output_schema(tool: Blueprint) -> OutputSchema:
    if (schema := _known.get(tool)) is None:
        schema = _known[tool] = OutputSchema(tool.returns)
    return schema


def as_text(text: str, *, is_error: bool) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=is_error)


def _schema_of(returns: Any) -> dict[str, Any] | None:
    if returns in (Any, None, type(None), str, bytes):
        return None
    try:
        return TypeAdapter(returns).json_schema(mode="serialization") or None
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return None
