"""Calls to tools from templates and sandboxed code, which get only what a model would."""

import json
import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from skills_di.errors import DeclarationError, ToolError
from skills_di.tools.dispatch import dispatch
from skills_di.tools.frames import Frame
from skills_di.tools.tool import Tool, as_tool


def by_name(given: Iterable[Tool | Callable[..., Any]], caller: str) -> dict[str, Tool]:
    """The tools that were chosen for a caller that names them in its source."""
    if not isinstance(given, Iterable):
        raise DeclarationError("tools= takes a list, as in tools=[...].")
    tools: dict[str, Tool] = {}
    for tool in map(as_tool, given):
        if not tool.name.isidentifier() or keyword.iskeyword(tool.name):
            raise DeclarationError(f"{caller} cannot call `{tool.name}`, which is no Python name. Rename it: name=.")
        if tools.setdefault(tool.name, tool) is not tool:
            raise DeclarationError(f"{caller} is given two tools named `{tool.name}`. Rename one with name=.")
    return tools


async def call_for_value(frame: Frame, tool: Tool, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result as text or JSON values, with secrets hidden. Raises `ToolError` with what a model would be told."""
    names = list(tool._blueprint.definition.parameters.get("properties", ()))
    if len(args) > len(names):
        raise ToolError(f"`{tool.name}` takes at most {len(names)} argument(s), but got {len(args)}.")
    arguments = dict(zip(names, args, strict=False))
    if twice := arguments.keys() & kwargs.keys():
        raise ToolError(f"`{tool.name}` got `{min(twice)}` twice, by position and by name.")
    result = await dispatch(frame, tool, {**arguments, **kwargs})
    if result.is_error:
        raise ToolError(f"`{tool.name}`: {result.content.removeprefix('Error: ')}") from result.exception
    if isinstance(result.value, str | bytes):
        return result.content
    if len(result.content) > frame.limits.result_chars:
        raise ToolError(f"`{tool.name}` returned more than {frame.limits.result_chars:,} characters. Ask it for less.")
    return json.loads(result.content)
