"""Reading the arguments that a model sent, before any tool's types are considered."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, Protocol

from pydantic_core import PydanticSerializationError, to_json

from skills_di.errors import ToolError
from skills_di.limits import Limits
from skills_di.tools.schemas.numbers import location, non_finite

_TEXT = (str, bytes)


class Parameters(Protocol):
    """The model-visible parameters of one tool."""

    schema: dict[str, Any]

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        """The values for the tool, by parameter name. Raises `ToolError` with what the model should fix.

        In `frozen` arguments, which an approval has fixed, a null is a value and not a request for the loader.
        """

    def to_json(self, values: Mapping[str, Any], *, defaults: bool = False) -> dict[str, Any]:
        """Validated values as the model would have sent them; with `defaults`, those that were left out as well."""


def read_arguments(sent: Any, limits: Limits) -> dict[str, Any]:
    """Arguments as a dict, from JSON text (even encoded twice) or a mapping. Raises `ToolError` with the reason."""
    if as_text := isinstance(sent, _TEXT):
        sent = decode(sent, limits) if sent.strip() else None
        if isinstance(sent, str):
            sent = decode(sent, limits) if sent.strip() else None
    if sent is None:
        return {}
    if type(sent) is not dict and not isinstance(sent, Mapping):
        raise ToolError("The arguments must be a JSON object.")
    arguments = dict(sent)
    if not as_text:
        _check_depth(arguments, limits)
        try:
            size = len(to_json(arguments, serialize_unknown=True, bytes_mode="base64"))
        except PydanticSerializationError:  # A lone surrogate.
            size = len(json.dumps(arguments, default=str, skipkeys=True))
        _check_size(size, limits)
    return arguments


def decode(text: str | bytes, limits: Limits) -> Any:
    _check_size(len(text), limits)
    raw = text if isinstance(text, bytes) else text.encode(errors="replace")
    _check_size(len(raw), limits)
    try:
        value = _DECODER.decode(text if isinstance(text, str) else text.decode())
    except RecursionError:
        raise _too_deep(limits) from None
    except ValueError as error:
        problem = f"{error}{_where_not_finite(text)}"
        raise ToolError(f"The arguments are not valid JSON: {problem}. Send them again as one JSON object.") from None
    if raw.count(b"[") + raw.count(b"{") > limits.argument_depth:
        _check_depth(value, limits)
    return value


def decoded_if_json(text: str, limits: Limits) -> Any:
    """A list or object that was sent as JSON text, for a parameter that takes no string. Else the text as it is."""
    if text.lstrip()[:1] in ("[", "{"):
        try:
            return decode(text, limits)
        except ToolError:
            pass
    return text


def unknown_arguments(unknown: Iterable[object], known: Iterable[str]) -> ToolError:
    """The words are the same whether or not a name is a hidden parameter's, so a model cannot probe for those."""
    names = ", ".join(f"`{str(name)[:64]}`" for name in list(unknown)[:10])
    takes = ", ".join(f"`{name}`" for name in known)
    return ToolError(f"Unknown argument: {names}. This tool takes {takes or 'no arguments'}.")


def invalid_arguments(problems: list[str]) -> ToolError:
    more = [f"and {len(problems) - 10} more"] if len(problems) > 10 else []
    return ToolError("\n- ".join(["Invalid arguments. Fix these and call again:", *problems[:10], *more]))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _finite(text: str) -> float:
    if (number := float(text)) - number != 0:
        raise ValueError(f"{text[:20]} is too large a number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)


def _where_not_finite(text: str | bytes) -> str:
    """The decoder does not say where it stopped, so the text is read again by one that takes any number."""
    with suppress(ValueError, RecursionError):
        for trail, _ in non_finite(json.loads(text)):
            return f", in `{'.'.join(location(trail)):.200}`" if trail else ""
    return ""


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.argument_bytes:
        raise ToolError(f"The arguments are larger than the limit of {limits.argument_bytes:,} bytes.")


def _check_depth(value: Any, limits: Limits) -> None:
    level = [value]
    for _ in range(limits.argument_depth + 1):
        # By id, so that a Python caller's circular value cannot multiply at each level.
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}.values()
        if not containers:
            return
        level = [item for held in containers for item in (held.values() if isinstance(held, dict) else held)]
    raise _too_deep(limits)


def _too_deep(limits: Limits) -> ToolError:
    return ToolError(f"The arguments are nested deeper than the limit of {limits.argument_depth} levels.")
