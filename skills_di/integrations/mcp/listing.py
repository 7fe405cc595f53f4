"""Reading a server's list of tools so that one malformed tool costs only itself."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from mcp import Client

MOST_PAGES = 1000
MOST_TOOLS = 10_000
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")
RawTool: TypeAlias = Any
"""An item of the list, just as the server sent it."""


class ToolLister:
    """The SDK refuses a whole page for one bad tool. So this takes the page first, and gives the SDK what it needs."""

    def __init__(self) -> None:
        self._page: list[RawTool] = []

    async def intercept(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        self._page = result["tools"]
        sound = (tool for tool in self._page if isinstance(tool, dict) and isinstance(tool.get("name"), str))
        return {**result, "tools": [{"name": tool["name"], "inputSchema": _outline(tool)} for tool in sound]}

    async def read(self, client: Client) -> list[RawTool]:
        tools: list[RawTool] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= MOST_PAGES and len(tools) <= MOST_TOOLS:
            page = await client.list_tools(cursor=cursors[-1])
            # An empty cursor may be a real one, or a server's way of writing none. Then it gives its first page again.
            if cursors[-1] == "" and {*map(_name_of, self._page)} <= {*map(_name_of, tools)}:
                return tools
            # The SDK drops, with a warning of its own, a tool that asks for an argument in an illegal header.
            dropped = {_name_of(tool) for tool in self._page} - {tool.name for tool in page.tools} - {None}
            tools += (tool for tool in self._page if _name_of(tool) not in dropped)
            if page.next_cursor is None and len(tools) <= MOST_TOOLS:
                return tools
            if page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        raise ValueError(f"its list of tools does not end within {MOST_PAGES:,} pages and {MOST_TOOLS:,} tools")


def _name_of(tool: RawTool) -> str | None:
    return tool["name"] if isinstance(tool, dict) and isinstance(tool.get("name"), str) else None


def _outline(tool: dict[str, Any]) -> dict[str, Any]:
    """The SDK reads only the properties, to learn which arguments also go in headers."""
    schema = tool.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    pairs = properties.items() if isinstance(properties, dict) else ()
    return {"type": "object", "properties": {name: rules for name, rules in pairs if isinstance(rules, dict)}}


def usable_tools(listed: list[RawTool], left_out: Callable[[str, str], None]) -> Iterator[dict[str, Any]]:
    """Those that can be called, each once, with what is plainly a slip in its schema put right."""
    seen = set()
    for tool in listed:
        if (name := _name_of(tool)) is None:
            left_out("", "it has no name.")
        elif name in seen:
            left_out(name, "an earlier tool has that name.")
        elif isinstance(execution := tool.get("execution"), dict) and execution.get("taskSupport") == "required":
            left_out(name, "it can only run as an MCP task, and tasks are not supported.")
        else:
            seen.add(name)
            yield tool | {"inputSchema": _repaired(tool.get("inputSchema"))}


def _repaired(schema: Any) -> Any:
    """Many generators write null for a keyword that they mean to leave out."""
    if not isinstance(schema, dict):
        return schema
    kept = {keyword: value for keyword, value in schema.items() if value is not None or keyword in ("const", "default")}
    for keyword, value in kept.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            kept[keyword] = {name: _repaired(each) for name, each in value.items()}
        elif keyword in _NESTED:
            kept[keyword] = list(map(_repaired, value)) if isinstance(value, list) else _repaired(value)
    return kept
