"""Jinja's sandbox, set up for prompts. Importing this module needs the `templates` extra."""

from collections.abc import Callable
from typing import Any

from jinja2 import StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import Namespace

from skills_di.json_values import to_json_text
from skills_di.prompts.nearest import no_such

BUILT_IN: dict[str, Callable[..., Any]] = {"range": safe_range, "dict": dict, "namespace": Namespace}


class _Environment(ImmutableSandboxedEnvironment):
    """Every mapping here is JSON data, whose keys come before its methods: `order.items` is the order's items."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and (attribute in obj or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict) and isinstance(argument, str):
            return obj[argument] if argument in obj else self.undefined(no_such("key", argument, map(str, obj)))
        return super().getitem(obj, argument)


def _printed(value: Any) -> Any:
    """Lists and objects print as JSON, and a method that was not called is an error."""
    if isinstance(value, Undefined | str | int | float | None):
        return value
    if isinstance(value, list | tuple | dict):
        return to_json_text(value)
    raise TypeError(f"a {type(value).__name__} cannot be printed. Call it, loop over it, or use the `list` filter.")


environment = _Environment(
    enable_async=True, undefined=StrictUndefined, finalize=_printed, trim_blocks=True, lstrip_blocks=True
)
# With no globals, every name that a template does not set is one that it asks for, so none is reserved.
environment.globals.clear()
