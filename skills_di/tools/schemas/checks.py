"""Checking a JSON Schema when it is declared, so that no call can fail for a fault of the schema."""

import json
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError
from skills_di.tools.schemas.ordinary import is_ordinary

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Schema = dict[str, Any]


def checked_schema(tool: str, schema: Schema) -> tuple["Validator", list[Schema]]:
    """A validator that fetches nothing, and every part of the schema that describes the root object itself."""
    with needs_extra("A tool from a JSON Schema", "schema"):
        import regex  # noqa: F401
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry
        from referencing.jsonschema import specification_with

    def refuse(reason: str) -> DeclarationError:
        return DeclarationError(f"the parameters of tool `{tool}` are not a valid JSON Schema: {reason}")

    dialect: Any = Draft202012Validator
    if isinstance(schema.get("$schema"), str) and "draft-03" not in schema["$schema"]:
        dialect = validators.validator_for(schema, default=dialect)
    # The library's own default registry downloads what a $ref names. An empty one cannot.
    registry: Registry[Any] = Registry()
    walk = _Walk(dialect, specification_with(dialect.ID_OF(dialect.META_SCHEMA)))
    try:
        if is_ordinary(schema):
            resolver = registry.resolver_with_root(walk.specification.create_resource(rules := schema))
        else:
            _check_keywords(dialect, rules := json.loads(json.dumps(schema)))
            resolver = registry.resolver_with_root(walk.specification.create_resource(rules))
            for part in walk.check(rules, resolver):
                part.pop("$schema", None)  # The library would go back to its own keywords for that part.
        return _extended(dialect)(rules, registry=registry), walk.in_place(rules, resolver)
    except SchemaError as error:
        cause = f" ({error.cause})" if error.cause else ""
        raise refuse(f"at {error.json_path}, {error.message[:300]}{cause}.") from None
    except _BadReference as error:
        raise refuse(str(error)) from None
    except RecursionError:
        raise refuse("it is nested too deeply.") from None


@cache
def _extended(dialect: Any) -> Any:
    from jsonschema import validators

    from skills_di.tools.schemas.keywords import KEYWORDS

    keywords = {name: check for name, check in KEYWORDS.items() if name in dialect.VALIDATORS}
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


def _check_keywords(dialect: Any, schema: Any) -> None:
    dialect.check_schema(schema, format_checker=_formats())


@cache
def _formats() -> Any:
    """The metaschema calls each pattern a `regex`. It must suit the engine that will match it."""
    from jsonschema import FormatChecker

    from skills_di.tools.schemas.patterns import compiled

    formats = FormatChecker(formats=())
    formats.checks("regex", raises=ValueError)(lambda text: not isinstance(text, str) or bool(compiled(text)))
    return formats


class _BadReference(Exception):
    pass


class _Walk:
    """Follows the references of one schema. A `resolver` is `referencing`'s, which does not export its type."""

    def __init__(self, dialect: Any, specification: Any) -> None:
        self.specification = specification
        self._dialect = dialect
        self._parts: dict[int, list[Schema] | None] = {}

    def check(self, root: Schema, resolver: Any) -> list[Schema]:
        """All its parts. Raises if a reference leads nowhere, to something invalid, or only back to itself."""
        nested, targets = [(root, resolver)], list[tuple[Any, Any]]()
        checked: dict[int, tuple[Schema, Any]] = {}
        while nested or targets:
            is_target = not nested
            schema, resolver = (nested or targets).pop()
            if isinstance(schema, bool) or id(schema) in checked:
                continue
            if is_target:  # It lies under a keyword that the metaschema does not know, such as `components`.
                _check_keywords(self._dialect, schema)
            # Draft 4's metaschema does not look at these.
            for pattern in schema.get("patternProperties", ()):
                _check_keywords(self._dialect, {"pattern": pattern})
            checked[id(schema)] = schema, resolver
            targets += self._targets(schema, resolver)
            nested += (self._entered(part, resolver) for part in self.specification.subresources_of(schema))
        for schema, resolver in checked.values():
            self.in_place(schema, resolver)
        return [schema for schema, _ in checked.values()]

    def in_place(self, schema: Any, resolver: Any) -> list[Schema]:
        """The schema, and those that apply to the same value through `$ref`, `allOf` and the like."""
        if not isinstance(schema, dict):
            return []
        if id(schema) not in self._parts:
            self._parts[id(schema)] = None
            branches = [*self._targets(schema, resolver), *(self._entered(b, resolver) for b in _branches(schema))]
            found = {id(part): part for branch in branches for part in self.in_place(*branch)}
            self._parts[id(schema)] = [schema, *found.values()]
        if (parts := self._parts[id(schema)]) is None:
            raise _BadReference("a $ref leads back to itself, so no value could ever be checked against it.")
        return parts

    def _entered(self, schema: Any, resolver: Any) -> tuple[Any, Any]:
        if isinstance(schema, dict):
            resolver = resolver.in_subresource(self.specification.create_resource(schema))
        return schema, resolver

    def _targets(self, schema: Schema, resolver: Any) -> Iterator[tuple[Any, Any]]:
        from referencing.exceptions import Unresolvable

        for reference in (schema[keyword] for keyword in ("$ref", "$dynamicRef") if keyword in schema):
            try:
                target = resolver.lookup(str(reference))
            except (Unresolvable, ValueError, TypeError):
                raise _BadReference(
                    f"the reference {reference!r:.200} is not in the schema. Nothing is ever fetched: "
                    "copy what it names into $defs."
                ) from None
            yield target.contents, target.resolver


def _branches(schema: Schema) -> Iterator[Any]:
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from schema.get(keyword, ())
    for keyword in ("if", "then", "else", "not"):
        yield schema.get(keyword)
    for keyword in ("dependentSchemas", "dependencies"):
        if isinstance(schema.get(keyword), dict):
            yield from schema[keyword].values()
