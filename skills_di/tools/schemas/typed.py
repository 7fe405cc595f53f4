"""The schema and the validation of a Python function's visible parameters."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NotRequired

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
from typing_extensions import TypedDict

from skills_di.errors import DeclarationError
from skills_di.injection.callables import hints
from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.foreign_params import filled_by, foreign_use
from skills_di.injection.callables.signatures import EMPTY, Parameter
from skills_di.injection.callables.typed_dicts import admit_typed_dicts
from skills_di.injection.settings import is_marker
from skills_di.json_values import to_json_text, to_json_value
from skills_di.limits import Limits
from skills_di.tools.schemas.arguments import decoded_if_json, invalid_arguments, unknown_arguments
from skills_di.tools.schemas.descriptions import describe_fields, text_in
from skills_di.tools.schemas.finite import FiniteAdapter
from skills_di.tools.schemas.lax import unquoted

_MOST_UNQUOTINGS = 4
_NO_SCHEMA = (PydanticUserError, PydanticUndefinedAnnotation)


class UntitledSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a property's name, and cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(_in_order(dft))

    def emit_warning(self, kind: object, detail: str) -> None:
        """A default that JSON cannot hold is left out of the schema, and that is no fault."""


class _DescribedSchema(UntitledSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        return describe_fields(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return describe_fields(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        described, cls = super().typed_dict_schema(schema), schema.get("cls")
        # The parameters themselves are described afterwards, since a docstring comes first.
        return described if getattr(cls, "__module__", "") == __name__ else describe_fields(described, cls)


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
        self.takes_text = isinstance("", classes) and Iterable not in classes


class TypedParameters:
    """Built on a TypedDict and not on a model, so that no parameter name is reserved."""

    def __init__(
        self,
        tool: str,
        parameters: Sequence[Parameter],
        descriptions: Mapping[str, str],
        extras: str | None = None,
        reserved: Collection[str] = (),
    ) -> None:
        """`extras` names the parameter that gathers all other arguments in a dict, except those that are `reserved`."""
        self._extras, self._reserved = extras, reserved
        mapping: Any = dict
        fields = [_Field(replace(p, hint=mapping[str, p.hint]) if p.name == extras else p) for p in parameters]
        self.fields = {field.wire_name: field for field in fields if field.name != extras}
        for field in fields:
            _refuse_hidden_parts(tool, field)
            admit_typed_dicts(field.hint)
        try:
            adapter = _adapter(fields)
            schema = adapter.json_schema(schema_generator=_DescribedSchema)
        except _NO_SCHEMA as error:
            raise _no_schema(tool, fields) from error
        self._adapter = FiniteAdapter(adapter, {field.name: field.wire_name for field in fields})
        schema.pop("title", None)
        for name, field in self.fields.items():
            described = schema["properties"].get(name, {})
            if description := field.documentation or descriptions.get(field.name) or text_in(field.hint):
                described.setdefault("description", description)
            if field.default is not EMPTY and not field.has_loader:
                described.update(_default(field.default))
        others: bool | dict[str, Any] = False
        if extras is not None:
            others = schema["properties"].pop(extras)["additionalProperties"]
            schema["required"].remove(extras)
            if text := descriptions.get(f"**{extras}") or descriptions.get(extras) or text_in(parameters[-1].hint):
                others = {"description": text} | (others if isinstance(others, dict) else {})
        self.schema: dict[str, Any] = schema | {"additionalProperties": others}

    def validate(self, sent: dict[str, Any], limits: Limits, *, frozen: bool = False) -> dict[str, Any]:
        known = self.schema["properties"]
        given: dict[str, Any] = {}
        if self._extras is not None:
            given[self._extras] = {n: value for n, value in sent.items() if n not in known and n not in self._reserved}
            sent = {name: value for name, value in sent.items() if name not in given[self._extras]}
        if not sent.keys() <= known.keys():
            raise unknown_arguments((name for name in sent if name not in known), known)
        for name, value in sent.items():
            field = self.fields[name]
            if value is None and field.optional and (not field.takes_none or (field.has_loader and not frozen)):
                continue
            given[name] = decoded_if_json(value, limits) if isinstance(value, str) and not field.takes_text else value
        values = self._validated(given, limits, frozen)
        for name, field in self.fields.items():
            if field.has_loader and name not in given:
                values.pop(field.name, None)
        return values

    def _validated(
        self, given: dict[str, Any], limits: Limits, frozen: bool, retries: int = _MOST_UNQUOTINGS
    ) -> dict[str, Any]:
        try:
            try:
                # In JSON mode, where a strict date is still a string and a strict tuple an array.
                values: dict[str, Any] = self._adapter.validate_json(to_json(given), frozen=frozen)
            except PydanticSerializationError:
                values = self._adapter.validate_python(given, frozen=frozen)
            # pydantic validates an `Iterable` lazily, and only once.
            return {name: list(value) if isinstance(value, Iterator) else value for name, value in values.items()}
        except ValidationError as error:
            if not retries or (again := unquoted(given, error, limits)) is None:
                problems = describe_problems(error)
                raise invalid_arguments([text.removeprefix(f"{self._extras or ''}.") for text in problems]) from None
        return self._validated(again, limits, frozen, retries - 1)

    def to_json(self, values: Mapping[str, Any], *, defaults: bool = False) -> dict[str, Any]:
        extras = values.get(self._extras) if self._extras else None
        shown: dict[str, Any] = to_json_value(extras) if isinstance(extras, dict) else {}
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
        # The object of some library, as a default, is the author's own: it stays out of the schema and the version.
        return {"default": json.loads(to_json_text(_in_order(value), libraries=False))}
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


def _refuse_hidden_parts(tool: str, field: _Field) -> None:
    """A marker on a field of a visible type, or another framework's, would leave a hidden value to the model."""
    subject = f"parameter `{field.name}` of tool `{tool}`"
    if field.name == "run_manager" and field.hint is Any:
        raise DeclarationError(f"{subject} {filled_by('LangChain', 'a name')}")
    for part in (field.default, *hints.parts_of(field.hint)):
        if use := foreign_use(part):
            raise DeclarationError(f"{subject} {use}")
        if is_marker(part):
            raise DeclarationError(
                f"the type of {subject} has a marker inside it, where the model could set the value. "
                "Move the marked field to a parameter of the tool."
            )
