"""The schema and the validation of a Python function's visible parameters."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, get_args, get_type_hints

from pydantic import (
    AliasChoices,
    ConfigDict,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_json
from typing_extensions import TypedDict, is_typeddict

from skills_di.errors import DeclarationError
from skills_di.injection.callables import hints
from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.signatures import EMPTY, Parameter
from skills_di.injection.settings import is_marker
from skills_di.json_values import to_json_value
from skills_di.limits import Limits
from skills_di.tools.schemas.arguments import decoded_if_json, invalid_arguments, unknown_arguments
from skills_di.tools.schemas.finite import FiniteAdapter

_NO_SCHEMA = (PydanticUserError, PydanticUndefinedAnnotation)


class UntitledSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a property's name, and cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(_in_order(dft))

    def emit_warning(self, kind: object, detail: str) -> None:
        """A default that JSON cannot hold is left out of the schema, and that is no fault."""


class _Field:
    def __init__(self, parameter: Parameter) -> None:
        self.name = parameter.name
        self.has_loader = parameter.marker is not None
        self.hint, self.default = parameter.hint, parameter.default
        base, metadata = hints.split(self.hint)
        if isinstance(self.default, FieldInfo):
            self.hint, self.default = hints.annotate(base, (*metadata, self.default)), EMPTY
        info = FieldInfo.from_annotation(self.hint)
        aliases = info.validation_alias.choices if isinstance(info.validation_alias, AliasChoices) else ()
        self.wire_name = next(name for name in (info.validation_alias, *aliases, self.name) if isinstance(name, str))
        self.optional = self.has_loader or self.default is not EMPTY or not info.is_required()
        self.documentation = next((item.documentation for item in metadata if hasattr(item, "documentation")), "")
        classes = Caster(base, "").classes
        self.takes_none = isinstance(None, classes)
        self.takes_text = isinstance("", classes)


class TypedParameters:
    """Built on a TypedDict and not on a model, so that no parameter name is reserved."""

    def __init__(self, tool: str, parameters: Sequence[Parameter], descriptions: Mapping[str, str]) -> None:
        fields = [_Field(parameter) for parameter in parameters]
        self.fields = {field.wire_name: field for field in fields}
        for field in fields:
            _refuse_inner_markers(tool, field.name, field.hint, set())
        try:
            adapter = _adapter(fields)
            schema = adapter.json_schema(schema_generator=UntitledSchema)
        except _NO_SCHEMA as error:
            raise _no_schema(tool, fields) from error
        self._adapter = FiniteAdapter(adapter, {field.name: field.wire_name for field in fields})
        schema.pop("title", None)
        for name, field in self.fields.items():
            described = schema["properties"].get(name, {})
            if description := field.documentation or descriptions.get(field.name):
                described.setdefault("description", description)
            if field.default is not EMPTY and not field.has_loader:
                described.update(_default(field.default))
        self.schema: dict[str, Any] = schema | {"additionalProperties": False}

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        if not sent.keys() <= self.schema["properties"].keys():
            known = self.schema["properties"]
            raise unknown_arguments((name for name in sent if name not in known), known)
        given = {}
        for name, value in sent.items():
            field = self.fields[name]
            if value is None and field.optional and (not field.takes_none or (field.has_loader and not frozen)):
                continue
            given[name] = decoded_if_json(value, limits) if isinstance(value, str) and not field.takes_text else value
        try:
            try:
                # In JSON mode, where a strict date is still a string and a strict tuple an array.
                values: dict[str, Any] = self._adapter.validate_json(to_json(given), frozen=frozen)
            except PydanticSerializationError:
                values = self._adapter.validate_python(given, frozen=frozen)
            # pydantic validates an `Iterable` lazily, and only once.
            values = {name: list(value) if isinstance(value, Iterator) else value for name, value in values.items()}
        except ValidationError as error:
            raise invalid_arguments(describe_problems(error)) from None
        for name, field in self.fields.items():
            if field.has_loader and name not in given:
                values.pop(field.name, None)
        return values

    def to_json(self, values: Mapping[str, Any], *, defaults: bool = False) -> dict[str, Any]:
        shown = {}
        for name, field in self.fields.items():
            if field.name in values:
                shown[name] = to_json_value(values[field.name])
            elif defaults and "default" in self.schema["properties"].get(name, ()):
                shown[name] = to_json_value(self.schema["properties"][name]["default"])
        return shown


def describe_problems(error: ValidationError) -> list[str]:
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    return [f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}" for problem in problems]


def _adapter(fields: Sequence[_Field]) -> TypeAdapter[Any]:
    define: Any = TypedDict
    keys = {field.name: NotRequired[field.hint] if field.optional else field.hint for field in fields}
    # With this setting, a union such as `float | str` takes "nan" for text.
    return TypeAdapter(with_config(ConfigDict(allow_inf_nan=False))(define("Arguments", keys)))


def _in_order(value: Any) -> Any:
    """A set has no order of its own, and a tool's version must be the same in every process."""
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def _default(value: Any) -> dict[str, Any]:
    try:
        return {"default": to_json_value(_in_order(value))}
    except ValueError:
        return {}


def _no_schema(tool: str, fields: Sequence[_Field]) -> DeclarationError:
    for field in fields:
        try:
            _adapter([field]).json_schema()
        except _NO_SCHEMA as error:
            return DeclarationError(
                f"parameter `{field.name}` of tool `{tool}` is visible to the model, but its type has no JSON Schema: "
                f"{str(error).split('. ')[0].splitlines()[0]}. To inject it, use IgnoreDepends(loader)."
            )
    return DeclarationError(f"the parameters of tool `{tool}` have no JSON Schema.")


def _refuse_inner_markers(tool: str, name: str, hint: Any, seen: set[int]) -> None:
    """A marker on a field of a visible type would be ignored, and the model would set a value meant to be hidden."""
    if is_marker(hint):
        raise DeclarationError(
            f"the type of parameter `{name}` of tool `{tool}` has a marker inside it, where the model could set the "
            "value. Move the marked field to a parameter of the tool."
        )
    parts = list(get_args(hint))
    if (isinstance(hint, type) or hints.alias_value(hint) is not None) and id(hint) not in seen:
        seen.add(id(hint))
        parts.append(hints.alias_value(hint))
        for info in getattr(hint, "__pydantic_fields__", {}).values():
            parts += [info.annotation, info.default, *info.metadata]
        if dataclasses.is_dataclass(hint):
            parts += [field.default for field in dataclasses.fields(hint)]
        if dataclasses.is_dataclass(hint) or is_typeddict(hint) or hasattr(hint, "_field_defaults"):
            parts += getattr(hint, "_field_defaults", {}).values()
            with contextlib.suppress(NameError):  # pydantic reports these.
                parts += get_type_hints(hint, include_extras=True).values()
    for part in parts:
        _refuse_inner_markers(tool, name, part, seen)
