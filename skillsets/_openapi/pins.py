"""Carrying `pin=` to the places that are not a tool's own arguments: fields of a body, and hidden parameters.

`Tool.from_schemas` owns the rules: spellings, near misses and typos. It is shown each name that a pin could mean as an
argument of its own, and the names that it takes away are the pinned ones. Their values then reach the handler as
arguments, and are put in their places here.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

from skills_di import ToolError
from skillsets._openapi.document import Node, Unusable, flag, mapping, sequence, text
from skillsets._openapi.merging import Schemas
from skillsets._openapi.operations import BODY, Operation

_BETWEEN_PARTS = re.compile(r"[\[\].:]|__")


def folded(name: str) -> str:
    return re.sub("[-_]", "", name.casefold())


def candidates(operation: Operation, schemas: Schemas, pin: Node) -> list[str]:
    """The names in an operation that a pin could mean."""
    settings = _settings(operation, pin)
    pinned = {folded(name) for name in settings}
    guarded = {folded(name) for name, loader in settings.items() if loader is not None}
    for each in operation.parameters:
        # It is not filled, because `org_id[ne]` with the tenant's own id would select all the others.
        if each.argument and folded(each.name) not in pinned and _has_part_among(each.name, guarded):
            raise Unusable(f"its parameter {each.name!r:.100} holds a pinned name. Pin it too, or give it None")
    near = pinned | {f"{name}id" for name in pinned} | {name.removesuffix("id") for name in pinned}
    # A near miss in a header is none of the model's, so it does not withhold the tool.
    names = [each.name for each in operation.parameters if each.argument or folded(each.name) in pinned]
    roots = [each.schema for each in operation.parameters if each.argument]
    if operation.body is not None:
        names.append(BODY)
        roots.append(operation.body.schema)
    return list(dict.fromkeys([*names, *(name for name in _field_names(schemas, roots) if folded(name) in near)]))


def _settings(operation: Operation, pin: Node) -> dict[str, Any]:
    """Each name's loader, or None where it is left to the model."""
    shared = {text(name): loader for name, loader in pin.items() if not isinstance(loader, Mapping)}
    return shared | {text(name): loader for name, loader in mapping(pin.get(operation.name)).items()}


def _field_names(schemas: Schemas, roots: list[Any]) -> Iterator[str]:
    seen = set()
    while roots:
        for schema in schemas.variants(roots.pop()):
            if id(schema) not in seen:
                seen.add(id(schema))
                properties = mapping(schema.get("properties"))
                yield from map(text, properties)
                roots += [*properties.values(), schema.get("items"), schema.get("additionalProperties")]


def pinned_value(arguments: Mapping[str, Any], name: str, *, is_json: bool = False) -> Any:
    """One that looks left out might mean every tenant's data. Only JSON can tell an empty value from a missing one."""
    if (value := arguments[name]) is None or (not is_json and value in ("", [], {})):
        raise ToolError(f"No value is known for `{name}`, which the application sets.")
    return value


class PinnedFields:
    """Fills the `pinned` fields of the objects that a model sends, and refuses its own values for them."""

    def __init__(self, operation: Operation, schemas: Schemas, pin: Node, pinned: list[str], free: list[str]) -> None:
        self.names = pinned
        self._schemas = schemas
        self._free = frozenset(free)
        settings = {folded(name): loader for name, loader in _settings(operation, pin).items()}
        self._guarded = {name for name, loader in settings.items() if loader is not None} | set(map(folded, pinned))

    def filled(self, value: Any, schema: Any, arguments: Mapping[str, Any], *, is_json: bool = False) -> Any:
        """A value of None stands for one that the model left out, which still gets the pinned fields at its top."""
        filled = self._filled(
            {} if value is None else value, [schema], partial(pinned_value, arguments, is_json=is_json)
        )
        return (filled or None) if value is None else filled

    def _filled(self, value: Any, given: list[Any], pinned: Callable[[str], Any]) -> Any:
        if not isinstance(value, dict | list):
            return value
        forms = list({id(form): form for each in given for form in self._schemas.variants(each)}.values())
        if isinstance(value, list):
            return [self._filled(item, [form.get("items") for form in forms], pinned) for item in value]
        refuse_keys([key for key in value if key not in self._free], self._guarded)
        filled = {}
        for key, item in value.items():
            inner = [mapping(form.get("properties")).get(key, form.get("additionalProperties")) for form in forms]
            filled[key] = self._filled(item, inner, pinned)
        # An alternative whose required fields are missing is not the one that the model chose.
        own = [self._schemas.merged(each) for each in given]
        for form in forms:
            if any(form is each for each in own) or self._fits(value, form):
                filled |= {name: pinned(name) for name in self.names if name in mapping(form.get("properties"))}
        return filled

    def _fits(self, value: dict[str, Any], form: Node) -> bool:
        properties = mapping(form.get("properties"))
        lacking = (name for name in map(text, sequence(form.get("required"))) if name not in (*value, *self.names))
        return all(flag(self._schemas.merged(properties.get(name)).get("readOnly")) for name in lacking)


def _has_part_among(name: str, guarded: Collection[str], *, at_start: bool = False) -> bool:
    """Parts that follow each other count together too: PHP reads `org.id`, `org id` and `org[id` as `org_id`."""
    wanted = {"".join(_parts_of(each)) for each in guarded}
    parts, longest = _parts_of(name), max(map(len, wanted), default=0)
    starts = range(1 if at_start else len(parts))
    return any(run in wanted for start in starts for run in accumulate(parts[start : start + longest]))


def _parts_of(name: str) -> list[str]:
    return [part for each in _BETWEEN_PARTS.split(name) if (part := folded("".join(each.split())))]


def refuse_keys(keys: Collection[str], guarded: Collection[str], *, at_start: bool = False) -> None:
    """In any spelling, and as a part of `a[b]`, `a.b`, `a:b` or `a__b`, since servers differ in what they take."""
    for key in keys:
        if _has_part_among(key, guarded, at_start=at_start):
            raise ToolError(f"{key!r:.100} is not yours to set. Nothing was sent. Leave it out.")
