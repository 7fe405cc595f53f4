"""Validation that lets in NaN and the infinities only where a type's author asked for them.

pydantic's own setting stops at a model's edge, and misses `Any`, `complex` and what validators return. So the validated
value is searched, and the type's core schema is consulted about whatever is found.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails

from skills_di.tools.schemas.numbers import KEY, Step, Trail, location, non_finite

Schema = Mapping[str, Any]
_OPEN_TYPES = ("float", "decimal", "complex", "any", "is-instance", "call")
_SEQUENCES = ("list", "tuple", "set", "frozenset", "deque", "generator")


class FiniteAdapter:
    """Validates as `adapter` does, and raises `ValidationError` for a number that is not finite.

    `aliases` are the model's names for the keys at the top. In `frozen` input, which an approval has fixed, the
    author's defaults may have been written out.
    """

    def __init__(self, adapter: TypeAdapter[Any], aliases: Mapping[str, str] | None = None) -> None:
        self._adapter = adapter
        self._aliases = aliases or {}
        schemas = list(_all(adapter.core_schema))
        self._definitions = {schema["ref"]: schema for schema in schemas if "ref" in schema}
        self._searches = any(map(_may_hold_one, schemas))
        self._lazy = any(schema.get("type") == "generator" for schema in schemas)

    def validate_json(self, text: bytes, *, frozen: bool = False) -> Any:
        validate = self._adapter.validate_json
        return self._checked(validate, text, frozen) if self._searches else validate(text)

    def validate_python(self, given: Any, *, frozen: bool = False) -> Any:
        validate = self._adapter.validate_python
        return self._checked(validate, given, frozen) if self._searches else validate(given)

    def _checked(self, validate: Callable[[Any], Any], given: Any, frozen: bool) -> Any:
        value = validate(given)
        problems: list[InitErrorDetails] = []
        # An `Iterable` can be read only once, so the search gets a copy of its own.
        for trail, number in non_finite(validate(given) if self._lazy else value):
            if not self._allows(self._adapter.core_schema, trail, number, frozen, by_config=False):
                where = location(trail)
                where[:1] = (self._aliases.get(name, name) for name in where[:1])
                problems.append({"type": "finite_number", "loc": tuple(where), "input": number})
        if problems:
            raise ValidationError.from_exception_data("numbers", problems)
        return value

    def _allows(self, schema: Schema, trail: Trail, number: Any, frozen: bool, *, by_config: bool) -> bool:
        """Whether the number at the end of the trail is a default, or stands where `allow_inf_nan=True` applies."""
        kind = schema.get("type")
        if "config" in schema:
            by_config = schema["config"].get("allow_inf_nan", False)
        if kind == "default" and _is_default(schema, number, frozen):
            return True
        if kind in ("model", "dataclass", "named-tuple", "typed-dict") and not (trail and _fits(schema, trail[0])):
            return False  # The value is of another member of a union.
        if kind == "definition-ref":
            inner = [self._definitions[schema["schema_ref"]]]
        elif schema.get("root_model"):
            inner, trail = [schema["schema"]], trail[1:]
        elif trail and (held := _held(schema, trail[0])) is not None:
            inner, trail = [held], trail[1:]
        else:
            inner = [schema["schema"]] if "schema" in schema else list(_parts(schema))
        if not inner:
            return bool(by_config if trail else schema.get("allow_inf_nan", by_config))
        return any(self._allows(part, trail, number, frozen, by_config=by_config) for part in inner)


def _is_default(schema: Schema, number: Any, frozen: bool) -> bool:
    made = "default_factory" in schema and not schema.get("default_factory_takes_data")
    default = schema["default_factory"]() if made else schema.get("default")
    # A default that was made anew, or read back from JSON, is another object. And NaN equals nothing but by its repr.
    return any(repr(own) == repr(number) if made or frozen else own is number for _, own in non_finite(default))


def _fits(schema: Schema, step: Step) -> bool:
    if schema["type"] != "typed-dict":
        return isinstance(step.holder, schema["cls"])
    # A TypedDict has no class when it runs, so it is known by its keys and its tags.
    return isinstance(step.holder, dict) and all(
        step.holder[name] in field["schema"].get("expected", [step.holder[name]])
        if name in step.holder
        else not field.get("required")
        for name, field in schema["fields"].items()
    )


def _held(schema: Schema, step: Step) -> Schema | None:
    """The schema of what a container holds at this step, or None if this is no container's schema."""
    found: Any
    if schema.get("type") in _SEQUENCES:
        found = schema.get("items_schema") if isinstance(step.key, int) else None
        if isinstance(found, list):  # A tuple has one for each position, and the last may repeat.
            found = found[min(step.key, len(found) - 1)] if found else None
    elif "keys_schema" in schema:
        found = schema.get("keys_schema" if step.key is KEY else "values_schema")
    elif isinstance(fields := schema.get("fields", schema.get("arguments_schema")), dict | list):
        if schema["type"] in ("dataclass", "call"):  # The fields are in the schema that these wrap.
            return None
        by_name = fields if isinstance(fields, dict) else {field["name"]: field for field in fields}
        found = by_name.get(step.key, schema.get("extras_schema"))
    else:
        return None
    return found or {"type": "any"}


def _may_hold_one(schema: Schema) -> bool:
    kind = schema.get("type", "")
    if kind.startswith("function-"):  # pydantic's own validators, as for a path or a URL, make up no numbers.
        return not str(getattr(schema["function"]["function"], "__module__", "")).startswith("pydantic.")
    if kind in (*_SEQUENCES, "dict", "json") and not any(_parts(schema)):
        return True
    extras = schema.get("extra_behavior") or schema.get("config", {}).get("extra_fields_behavior")
    return kind in _OPEN_TYPES or extras == "allow" or bool(schema.get("post_init") or schema.get("custom_init"))


def _parts(schema: Schema) -> Iterator[Schema]:
    """The schemas directly inside one. Where JSON and Python input differ, that for JSON says what the type holds."""
    for key, value in schema.items():
        if key in ("fields", "choices", "steps", "definitions"):
            members = value.values() if isinstance(value, dict) else value
        elif key.endswith("schema") and key not in ("python_schema", "json_schema_input_schema"):
            members = value if isinstance(value, list) else [value]
        else:
            continue
        unlabelled = (member[0] if isinstance(member, tuple) else member for member in members)
        yield from (member for member in unlabelled if isinstance(member, dict))


def _all(schema: Schema) -> Iterator[Schema]:
    yield schema
    for part in _parts(schema):
        yield from _all(part)
