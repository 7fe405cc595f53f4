"""Calls to tools from templates and sandboxed code, which get only what a model would."""

import json
import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from skills_di.errors import DeclarationError, ToolError
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.calling.door import NOBODY_TO_ASK, Dispatch, Request
from skills_di.tools.calling.frame import Frame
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


class NestedCalls:
    """The calls that one run of a template or of code makes. Neither can pause, so nobody is asked for approval."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.has_written = False
        """True once a tool that may write has started, however it ended."""

    async def value_of(self, tool: Tool, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The whole result as text or JSON values, with secrets hidden. Raises `ToolError` with a model's message."""
        step = Dispatch(self._frame, tool, new_call_id())
        result = await step.review(_named(tool, args, kwargs))
        if isinstance(result, Request):
            result = await step.refuse(ToolError(NOBODY_TO_ASK))
        elif result is None:
            self.has_written |= tool.writes
            result = await step.run()
        if result.is_error:
            raise ToolError(f"`{tool.name}`: {result.content.removeprefix('Error: ')}") from result.exception
        # It was cut. A model would read the notice, but a program would take the part for the whole.
        if len(result.content) > (limit := self._frame.limits.result_chars):
            raise ToolError(f"`{tool.name}` returned more than {limit:,} characters. Ask it for less.")
        return result.content if isinstance(result.value, str | bytes) else json.loads(result.content)


def _named(tool: Tool, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = list(tool._blueprint.definition.parameters.get("properties", ()))
    if len(args) > len(names):
        raise ToolError(f"`{tool.name}` takes at most {len(names)} argument(s), but got {len(args)}.")
    arguments = dict(zip(names, args, strict=False))
    if twice := arguments.keys() & kwargs.keys():
        raise ToolError(f"`{tool.name}` got `{min(twice)}` twice, by position and by name.")
    return {**arguments, **kwargs}
