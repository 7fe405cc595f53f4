"""Whether every call that fitted an old schema still fits, and means the same, under a new one."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from skills_di.json_values import spelling

Schema = dict[str, Any]
_NOTES = {"title", "description", "examples", "deprecated", "$comment", "$defs", "definitions"}
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_RULES = ("pattern", "format", "multipleOf", "uniqueItems", "$schema")
_STRUCTURE = ("type", "enum", "const", "default", "properties", "required", "additionalProperties", "items")
_UNDERSTOOD = {*_FLOORS, *_CEILINGS, *_RULES, *_STRUCTURE}
_MOST_STEPS = 20_000


def breaks(old: Schema, new: Schema) -> list[str]:
    """Each way in which `new` may refuse or misread a call that `old` took. What cannot be proved safe is listed."""
    if spelling(old) == spelling(new):
        return []
    try:
        return list(dict.fromkeys(_Comparison(old, new).between(_closed(old), _closed(new), "")))
    except (_TooHard, RecursionError, AttributeError, TypeError, ValueError):  # A file may hold any JSON as a schema.
        return ["the parameters changed, and cannot be compared"]


class _TooHard(Exception):
    pass


class _Comparison:
    def __init__(self, old: Schema, new: Schema) -> None:
        self._old, self._new = old, new
        self._open: set[str] = set()
        self._steps = 0

    def between(self, old: Any, new: Any, path: str) -> list[str]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _TooHard
        pair = spelling([old, new])
        if old is False or pair in self._open:  # A recursive type differs only if it does at its first level.
            return []
        self._open.add(pair)
        found = list(self._differences(_bare(old, self._old), _bare(new, self._new), path))
        self._open.remove(pair)
        return found

    def _differences(self, old: Schema, new: Schema, path: str) -> Iterator[str]:
        subject = f"`{path}`" if path else "the arguments"
        if "default" in old and ("default" not in new or spelling(old["default"]) != spelling(new["default"])):
            yield f"the default of {subject} changed"
        old, new = _without(old, "default"), _without(new, "default")
        if not new:
            return
        if old.keys() == {"anyOf"} or new.keys() == {"anyOf"}:
            for was in _alternatives(old):
                yield from min((self.between(was, now, path) for now in _alternatives(new)), key=len)
        elif not {*old, *new} <= _UNDERSTOOD:
            if not self._same(old, new, set()):
                yield f"the schema of {subject} changed in a way that may refuse old calls"
        else:
            yield from (f"{subject} {narrowing}" for narrowing in _narrowings(old, new))
            yield from self._members(old, new, path)
            if "items" in new:
                yield from self.between(old.get("items", True), new["items"], f"{path}[]")

    def _members(self, old: Schema, new: Schema, path: str) -> Iterator[str]:
        prefix = f"{path}." if path else ""
        before, after = old.get("properties", {}), new.get("properties", {})
        others = old.get("additionalProperties", True)
        for name in new.get("required", ()):
            if name not in old.get("required", ()):
                yield f"`{prefix}{name}` is {'now' if name in before else 'new and'} required"
        for name in dict.fromkeys([*before, *after]):
            if name not in after:
                yield f"`{prefix}{name}` was removed"
            elif name in before:
                yield from self.between(before[name], after[name], prefix + name)
            elif "additionalProperties" in old or not before:  # Else no caller was invited to send this name.
                yield from self.between(others, after[name], prefix + name)
        if new.get("additionalProperties") is False and others is not False:
            yield f"`{prefix}*`, any name that is not declared, is no longer taken"
        elif "additionalProperties" in new:
            yield from self.between(others, new["additionalProperties"], f"{prefix}*")

    def _same(self, old: Any, new: Any, seen: set[str]) -> bool:
        """True if they are written alike, and so is everything that they refer to."""
        if spelling(old) != spelling(new):
            return False
        for reference in set(_references(old)) - seen:
            seen.add(reference)
            was, now = _target(reference, self._old), _target(reference, self._new)
            if was is None or not self._same(was, now, seen):
                return False
        return True


def _narrowings(old: Schema, new: Schema) -> Iterator[str]:
    if "type" in new:
        taken = _types(new) | ({"integer"} if "number" in _types(new) else set())
        if lost := _types(old) - taken:
            yield f"no longer takes the type {' or '.join(sorted(lost))}"
    if (allowed := _values(new)) is not None:
        if (listed := _values(old)) is None:
            yield "now takes only listed values"
        elif lost := listed - allowed:
            yield f"no longer takes {', '.join(sorted(lost))}"
    for key in (*_FLOORS, *_CEILINGS, *_RULES):
        if key in new and not (key in old and _no_stricter(key, old[key], new[key])):
            yield f"now has {key} {spelling(new[key])}"


def _no_stricter(key: str, old: Any, new: Any) -> bool:
    if key in _RULES or not all(type(bound) in (int, float) for bound in (old, new)):
        return spelling(old) == spelling(new)
    return bool(new <= old if key in _FLOORS else new >= old)


def _types(schema: Schema) -> set[str]:
    declared = schema.get("type", ["array", "boolean", "null", "number", "object", "string"])
    return {declared} if isinstance(declared, str) else set(declared)


def _values(schema: Schema) -> set[str] | None:
    listed = set(map(spelling, schema["enum"])) if "enum" in schema else None
    if "const" not in schema:
        return listed
    only = {spelling(schema["const"])}
    return only if listed is None else only & listed


def _alternatives(schema: Schema) -> list[Any]:
    return list(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def _closed(root: Schema) -> Schema:
    """A tool's own arguments are closed unless its schema opens them, and a required name counts as declared."""
    properties = dict.fromkeys(root.get("required", ()), root.get("additionalProperties", True))
    return {"additionalProperties": False} | root | {"properties": properties | root.get("properties", {})}


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def _bare(schema: Any, root: Schema) -> Schema:
    """The schema as a dict with no notes, and with what it refers to in place of a lone `$ref`."""
    if isinstance(schema, bool):
        return {} if schema else {"enum": []}
    if not isinstance(schema, dict):  # The list that older drafts allow for `items`.
        return {"prefixItems": schema}
    bare = _without(schema, *_NOTES)
    if bare.keys() - {"default"} == {"$ref"} and (target := _target(bare["$ref"], root)) is not None:
        return _bare(target, root) | _without(bare, "$ref")
    return bare


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # Under an `$id`, a pointer starts from another root. No target has that name, so the two are not the same.
        yield from (value[key] for key in ("$ref", "$dynamicRef", "$id") if isinstance(value.get(key), str))
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(part)


def _target(reference: str, root: Schema) -> Any:
    """What a JSON pointer names, or None for any other kind of reference."""
    start, *steps = unquote(reference).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target
