"""A `ToolResult` as MCP sends it: text and files, and structured as well where the tool's return type says how."""

import json
from base64 import b64encode
from typing import Any, get_args
from urllib.parse import quote
from weakref import WeakKeyDictionary

from mcp import types
from mcp.types import CallToolResult, TextContent
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

from skills_di.errors import DeclarationError
from skills_di.files import File, mention, reference_to
from skills_di.tools.hosting import Blueprint, SchemaCheck, ToolResult

FILE_NAME = "skills-di/name"
"""The key in `_meta` for the name of an image or a sound, for which MCP has no field."""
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
        try:
            self.schema, self._check = schema, schema and SchemaCheck("output", schema)
        except DeclarationError:  # A type's own schema may be invalid, and a client would then refuse every result.
            self.schema = self._check = None

    def of(self, result: ToolResult) -> CallToolResult:
        """Made from `content`, the only part that is redacted and bounded. `value` just says whether that is JSON."""
        if not self._check or result.is_error:
            return CallToolResult(content=_blocks(result.content, result.files), is_error=result.is_error)
        try:
            data = _data_of(result)
        except ValueError:
            return _unfit(result)
        structured = {"result": data} if self._wrapped else data
        if self._check.problem(structured):
            # Clients throw away a success that breaks its schema, text and all. An error may be plain text.
            return _unfit(result)
        return CallToolResult(content=_blocks(result.content, result.files), structured_content=structured)


def _data_of(result: ToolResult) -> Any:
    if result.files:
        return result.content.split("\n")
    return result.content if isinstance(result.value, str | bytes) else json.loads(result.content)


def _unfit(result: ToolResult) -> CallToolResult:
    return CallToolResult(content=_blocks(UNFIT + result.content, result.files), is_error=True)


def _blocks(text: str, files: tuple[File, ...]) -> list[types.ContentBlock]:
    """Each file takes the place of its mention in the text."""
    if not files:
        return [TextContent(text=text)]
    blocks: list[types.ContentBlock] = []
    for file in files:
        before, _, text = text.partition(mention(reference_to(file)))
        blocks += [*_unless_empty(before), _block_of(file)]
    return blocks + _unless_empty(text)


def _unless_empty(text: str) -> list[types.ContentBlock]:
    text = text.removeprefix("\n").removesuffix("\n")
    return [TextContent(text=text)] if text else []


def _block_of(file: File) -> types.ContentBlock:
    data, kind = b64encode(file.data).decode(), file.media_type.partition("/")[0]
    if kind in ("image", "audio"):
        block = types.ImageContent if kind == "image" else types.AudioContent
        return block(data=data, mime_type=file.media_type, _meta={FILE_NAME: file.name} if file.name else None)
    uri = f"attachment://{file.id}/{quote(file.name or '', safe='')}"
    return types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, mime_type=file.media_type, blob=data))


_known: WeakKeyDictionary[Blueprint, OutputSchema] = WeakKeyDictionary()
"""By the tool itself, as tenants may share a name; and weakly, as a scoped tool holds its tenant's skill."""


def output_schema(tool: Blueprint) -> OutputSchema:
    if (schema := _known.get(tool)) is None:
        schema = _known[tool] = OutputSchema(tool.returns)
    return schema


def as_text(text: str, *, is_error: bool) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=is_error)


def _schema_of(returns: Any) -> dict[str, Any] | None:
    if returns in (Any, None, type(None), str, bytes) or _names_file(returns):
        return None
    try:
        return TypeAdapter(returns).json_schema(mode="serialization") or None
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return None


def _names_file(hint: Any) -> bool:
    """pydantic would leave `File` out of a union, and describe only the rest."""
    return hint is File or any(map(_names_file, get_args(hint)))
