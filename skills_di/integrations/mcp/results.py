"""What a remote tool answered, as the text and files that a tool of ours returns."""

import json
from base64 import b64decode
from typing import Any
from urllib.parse import unquote

from mcp import types
from pydantic import TypeAdapter, ValidationError

from skills_di.errors import ToolError, UsageError
from skills_di.files import File, mention, reference_to, too_large
from skills_di.integrations.mcp.outputs import FILE_NAME

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_LONGEST_ODD_BLOCK = 2000


async def repair_result(message: Any, call_next: Any) -> Any:
    """Middleware. The SDK refuses a whole result for one odd block, although the tool has run."""
    result = await call_next(message)
    if message.method != "tools/call" or result.get("resultType", "complete") != "complete":
        return result
    content = result.get("content") or []
    return {**result, "content": list(map(_readable, content))} if isinstance(content, list) else result


def _readable(block: Any) -> Any:
    if isinstance(block, dict) and "data" in block and not block.get("mimeType"):
        block = block | {"mimeType": "application/octet-stream"}
    try:
        _BLOCK.validate_python(block, by_name=False)
    except ValidationError:
        said = block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
        is_short = len(said) <= _LONGEST_ODD_BLOCK  # To cut it might leave half of a secret.
        return {"type": "text", "text": said if is_short else "[a part that cannot be read was left out]"}
    return block


def value_of(result: types.CallToolResult, file_bytes: int) -> Any:
    """Text, or JSON data if that is all there is, or a list of texts and files. Raises `ToolError` for a failure."""
    parts = [_part_of(block, file_bytes) for block in result.content]
    texts, structured = [part for part in parts if isinstance(part, str)], result.structured_content
    if structured is not None and not (any(parts) or result.is_error):
        return structured
    if structured is not None and not _says_the_same(texts, structured):
        parts.append(json.dumps(structured, ensure_ascii=False, separators=(",", ":")))
    if not result.is_error and any(isinstance(part, File) for part in parts):
        return parts
    text = "\n".join(part if isinstance(part, str) else mention(reference_to(part)) for part in parts)
    if result.is_error:
        raise ToolError(text.removeprefix("Error: ") or "The MCP server reported a failure.")
    return text


def _says_the_same(texts: list[str], structured: Any) -> bool:
    """Servers are asked to repeat their data as text. Some wrap it in `result`, and give a block for each item."""
    meant = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        meant.append(structured["result"])
    decoded = list(map(_decoded, texts))
    return any(said in meant for said in (texts, decoded, *texts, *decoded))


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _part_of(block: types.ContentBlock, limit: int) -> str | File:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[resource: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, types.EmbeddedResource):
        return _file(block.data, block.mime_type, (block.meta or {}).get(FILE_NAME), limit)
    if isinstance(resource := block.resource, types.TextResourceContents):
        return resource.text
    name = unquote(resource.uri.partition("?")[0].rpartition("/")[2])
    return _file(resource.blob, resource.mime_type, name, limit)


def _file(encoded: str, media_type: str | None, name: object, limit: int) -> File | str:
    """A file that cannot be passed on becomes a note, so that the rest of the result still is."""
    name = name if isinstance(name, str) else None
    try:
        data = b64decode(encoded.rpartition("base64,")[2].replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        return "[a file was left out: its data is not base64]"
    try:
        file = File(data, media_type or "", name)
    except UsageError:  # It is not what its label says, and a model's API would refuse it as that.
        file = File(data, "application/octet-stream")
    return f"[a file was left out: {problem}]" if (problem := too_large(file, limit)) else file
