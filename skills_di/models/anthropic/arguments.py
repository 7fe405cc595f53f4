"""Arguments whose names the Messages API refuses, such as `filter[name]`. One of them would fail every request."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from skills_di.messages import ToolDefinition

_LEGAL = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def sent_name(name: str) -> str:
    if _LEGAL.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{re.sub(r'[^a-zA-Z0-9_.-]', '_', name)[:57]}_{digest[:6]}"


def as_sent(arguments: Any) -> Any:
    """For a call's arguments, or a schema's properties."""
    if not isinstance(arguments, dict) or all(map(_LEGAL.fullmatch, arguments)):
        return arguments
    return {sent_name(name): value for name, value in arguments.items()}


def as_declared(arguments: Any, tool: object, tools: Iterable[ToolDefinition]) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    declared = next((each.parameters.get("properties", ()) for each in tools if each.name == tool), ())
    names = {sent_name(name): name for name in declared}
    return {names.get(name, name): value for name, value in arguments.items()}
