"""The keywords for which `jsonschema`'s own checks would refuse good arguments, pass bad ones, or take minutes."""

from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import ValidationError

from skills_di.tools.schemas.patterns import matches


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """By the numbers as they were written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"is not a multiple of {step}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for pattern, rules in patterns.items() if isinstance(value, dict) else ():
        for name in value:
            if matches(pattern, name):
                yield from validator.descend(value[name], rules, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rules: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from _others(validator, rules, value, _described(value, schema))


def _unevaluated_properties(validator: Any, rules: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        rest = {key: part for key, part in schema.items() if key != "unevaluatedProperties"}
        yield from _others(validator, rules, value, _evaluated(validator, value, rest))


def _others(validator: Any, rules: Any, value: dict[str, Any], known: set[str]) -> Iterator[ValidationError]:
    others = [name for name in value if name not in known]
    if rules is not False:
        for name in others:
            yield from validator.descend(value[name], rules, path=name)
    elif others:
        which = f"{', '.join(map(repr, others))} {'was' if len(others) == 1 else 'were'}"
        yield ValidationError(f"Additional properties are not allowed ({which} unexpected)")


def _described(value: dict[str, Any], schema: Any) -> set[str]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return {name for name in value if name in named or any(matches(pattern, name) for pattern in patterns)}


def _evaluated(validator: Any, value: dict[str, Any], schema: Any) -> set[str]:
    """The names that this schema says something about, itself or through a part that applies to the value."""
    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(value)

    def fits(part: Any) -> bool:
        return next(validator.descend(value, part), None) is None

    parts = [*schema.get("allOf", ()), *filter(fits, (*schema.get("anyOf", ()), *schema.get("oneOf", ())))]
    parts += (part for name, part in schema.get("dependentSchemas", {}).items() if name in value)
    if "if" in schema:
        parts += [schema["if"], schema.get("then")] if fits(schema["if"]) else [schema.get("else")]
    names = _described(value, schema).union(*(_evaluated(validator, value, part) for part in parts))
    for keyword in schema.keys() & validator.VALIDATORS.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
        # The library gives a keyword no public way to follow a reference.
        target = validator._resolver.lookup(schema[keyword])  # noqa: SLF001
        names |= _evaluated(validator.evolve(schema=target.contents, _resolver=target.resolver), value, target.contents)
    return names


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """By hashing: the library compares every pair of objects, on the event loop."""
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("has non-unique elements")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # As text, since a model could choose numbers whose hashes all collide. 1.0 is 1, and neither is true.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


KEYWORDS = {
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
    # In these four the library matches patterns with no limit on time.
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}
