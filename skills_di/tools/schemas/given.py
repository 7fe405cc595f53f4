"""The validation of arguments against a JSON Schema that someone else wrote."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

from skills_di.errors import ToolError
from skills_di.json_values import to_json_value
from skills_di.limits import Limits
from skills_di.tools.schemas.arguments import decoded_if_json, invalid_arguments, unknown_arguments
from skills_di.tools.schemas.checks import checked_schema
from skills_di.tools.schemas.numbers import location, non_finite

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MOST_ERRORS = 1000
_LONGEST_PROBLEM = 300


class SchemaParameters:
    """The schema goes to the model as it was written, but is read as closed unless it says that it is open."""

    def __init__(self, tool: str, schema: dict[str, Any]) -> None:
        self.schema = schema
        self._validator, parts = checked_schema(tool, schema)
        declared = (name for part in parts for key in ("properties", "required") for name in part.get(key, ()))
        self.names = tuple(dict.fromkeys(declared))
        self._known = frozenset(self.names)
        self._patterns = [pattern for part in parts for pattern in part.get("patternProperties", ())]
        openings = (part.get(key, False) for part in parts for key in ("additionalProperties", "unevaluatedProperties"))
        self._open = any(opening is not False for opening in openings)

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        try:
            values: dict[str, Any] = to_json_value(sent)
        except ValueError:
            raise ToolError("The arguments must hold only JSON values.") from None
        if unknown := self.unknown(values):
            raise unknown_arguments(unknown, self.names)
        # The copy differs if a Python caller sent what JSON lacks, and would hold NaN as text.
        if values != sent and (found := [".".join(location(trail)) for trail, _ in non_finite(sent)]):
            raise invalid_arguments([f"{where}: Input should be a finite number" for where in found])
        if (errors := self._errors(values)) and self._repair(values, errors, limits):
            errors = self._errors(values)
        if errors:
            raise invalid_arguments([_describe(error) for error in errors])
        return values

    def to_json(self, values: Mapping[str, Any], *, defaults: bool = False) -> dict[str, Any]:
        shown = dict(values)
        for name, described in self.schema["properties"].items() if defaults else ():
            if isinstance(described, dict) and "default" in described:
                shown.setdefault(name, described["default"])
        copied: dict[str, Any] = to_json_value(shown)
        return copied

    def unknown(self, names: Iterable[str]) -> list[str]:
        """Those of the names that the schema does not take."""
        others = [] if self._open else [name for name in names if name not in self._known]
        if not (others and self._patterns):
            return others
        from skills_di.tools.schemas.patterns import matches

        with _in_bounded_time():
            return [name for name in others if not any(matches(pattern, name) for pattern in self._patterns)]

    def _errors(self, values: dict[str, Any]) -> list["ValidationError"]:
        with _in_bounded_time():
            return list(islice(self._validator.iter_errors(values), _MOST_ERRORS))

    def _repair(self, values: dict[str, Any], errors: list["ValidationError"], limits: Limits) -> bool:
        """Drop refused nulls of optional arguments, and decode refused JSON text. True if that changed anything."""
        before = dict(values)
        for error in _with_causes(errors):
            if len(error.absolute_path) == 1:
                name, value = str(error.absolute_path[0]), error.instance
                if value is None and name not in self.schema.get("required", ()):
                    values.pop(name, None)
                elif isinstance(value, str) and error.validator == "type" and values[name] is value:
                    values[name] = decoded_if_json(value, limits)
        return values != before


class SchemaCheck:
    """Checks any value against a schema as JSON Schema reads it, with the same bounds as for arguments."""

    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        self._validator = checked_schema(name, schema)[0]

    def problem(self, value: Any) -> str | None:
        from jsonschema.exceptions import best_match

        try:
            with _in_bounded_time():
                error = best_match(islice(self._validator.iter_errors(value), _MOST_ERRORS))
        except ToolError as refusal:
            return str(refusal)
        return None if error is None else f"at {error.json_path}, {error.message[-_LONGEST_PROBLEM:]}"


@contextmanager
def _in_bounded_time() -> Iterator[None]:
    """A pattern that runs out of time refuses the whole value. As a mere mismatch, it would pass a `not`."""
    from skills_di.tools.schemas.patterns import TooSlow, time_allowance

    try:
        with time_allowance():
            yield
    except TooSlow as error:
        raise invalid_arguments([f"a text {error}, and most likely does not match it"]) from None


def _with_causes(errors: Iterable["ValidationError"]) -> Iterator["ValidationError"]:
    for error in errors:
        yield error
        yield from _with_causes(error.context or ())


def _describe(error: "ValidationError") -> str:
    # The library quotes the whole value, which the model already has and which may be a megabyte long.
    message = error.message.removeprefix(f"{error.instance!r} ")
    if error.context:
        message = f"fits none of its alternatives: {'; or '.join(map(_describe, error.context[:5]))}"
    where = ".".join(str(step)[:64] for step in error.relative_path)
    text = f"{where}: {message}" if where else message
    return text if len(text) <= _LONGEST_PROBLEM else f"{text[:_LONGEST_PROBLEM]}..."
