"""A tool from a definition in JSON: a name, a description and a JSON Schema."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from skills_di.data_files import FilePath, read_json
from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY, name_of, provider_of
from skills_di.injection.plans.injector import Injector
from skills_di.messages import ToolDefinition
from skills_di.plain_arguments import require_values
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.kinds.function import declared_options, innermost
from skills_di.tools.kinds.pinning import pinning
from skills_di.tools.options import Access, OptionKeywords, Options, wire_name
from skills_di.tools.schemas.given import SchemaParameters
from skills_di.tools.schemas.pins import Pin, PinnedParameters, Pins
from skills_di.tools.schemas.stripping import description_without, schema_without

Handler = Callable[..., Any]
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_PLAIN_KEYS = ("type", "name", "title", "description", "strict")


class Keywords(OptionKeywords, total=False):
    writes: bool
    """In place of the choice between the two decorators."""


Entry = tuple[Mapping[str, Any], Handler | None, Mapping[str, Any]]
"""What `Tool.from_schema` takes: a definition, its handler and its options."""
LeftOut = Callable[[str, DeclarationError], object]


def with_keywords(options: Options, keywords: Mapping[str, Any]) -> Options:
    changes: dict[str, Any] = dict(keywords)
    if unknown := changes.keys() - Keywords.__optional_keys__:
        raise DeclarationError(f"`{min(unknown)}` is not an option. There are: {', '.join(Keywords.__annotations__)}.")
    if "writes" in changes:
        if not isinstance(writes := changes.pop("writes"), bool):
            require_values(writes=writes)
            raise DeclarationError("`writes` is True, or False for a tool that only reads.")
        changes["access"] = Access.WRITE if writes else Access.VIEW
    return replace(options, **changes)


class _Draft:
    """A definition that has been read and checked, before its pins are applied."""

    def __init__(self, definition: Mapping[str, Any], handler: Handler | None, keywords: Mapping[str, Any]) -> None:
        require_values(definition=definition)
        self.declared = declared = _read_definition(definition)
        # A decorated handler keeps its options, so that its need for approval is not silently lost.
        options = with_keywords(replace(declared_options(handler) or Options(), name=None, description=None), keywords)
        self.name = options.name or declared.name
        self.options = replace(options, name=self.name)
        self.parameters = SchemaParameters(self.name, dict(declared.parameters))
        self.injector = None if handler is None else _injector(self.name, handler)

    def blueprint(self, all_pins: Pins) -> Blueprint:
        name, options, parameters, injector = self.name, self.options, self.parameters, self.injector
        pins = all_pins.of(self.declared.name, parameters.names)
        pins.require_settled(self.declared.name)
        description = self.declared.description if options.description is None else options.description
        if pins.loaders:
            if injector is None:
                raise DeclarationError(f"tool `{name}` has no handler that could be given its pinned arguments.")
            description, injector = description_without(description, pins.loaders), pinning(injector, pins.loaders)
            parameters = SchemaParameters(name, schema_without(parameters.schema, pins.loaders))
        return Blueprint(
            definition=ToolDefinition(wire_name(name), description, parameters.schema),
            parameters=PinnedParameters(parameters, pins) if pins else parameters,
            options=options,
            injector=injector,
            positional=1,
            keywords=parameters.names,
            takes_dict=True,
            declared_in=f"the definition of {name}",
        ).checked()


def schema_blueprint(
    definition: Mapping[str, Any], handler: Handler | None, keywords: Keywords, pin: Pin | None = None
) -> Blueprint:
    return schema_blueprints([(definition, handler, keywords)], Pins(pin), None)[0]


def schema_blueprints(entries: Iterable[Entry], pins: Pins, left_out: LeftOut | None) -> list[Blueprint]:
    """One `pin=` for all the entries. A pin that none of them matches is an error, whatever `left_out` is."""
    drafts: list[_Draft] = []
    arguments: dict[str, Collection[str]] = {}
    for definition, handler, keywords in entries:
        try:
            drafts.append(draft := _Draft(definition, handler, keywords))
            arguments[draft.declared.name] = draft.parameters.names
        except DeclarationError as error:
            if left_out is None:
                raise
            name, properties = _outline(definition)
            arguments[name] = properties  # A pin that is meant for a broken tool is no typo.
            left_out(name, error)
    pins.check(arguments)
    blueprints = []
    for draft in drafts:
        try:
            blueprints.append(draft.blueprint(pins))
        except DeclarationError as error:
            if left_out is None:
                raise
            left_out(draft.declared.name, error)
    return blueprints


def _outline(definition: Any) -> tuple[str, list[str]]:
    """The name and the arguments of a definition that cannot be used, as far as they can be made out."""
    try:
        declared = _read_definition(definition)
    except DeclarationError:
        return str(definition.get("name", "") if isinstance(definition, Mapping) else ""), []
    properties = declared.parameters["properties"]
    return declared.name, list(properties) if isinstance(properties, dict) else []


def file_blueprints(
    path: FilePath, handlers: Mapping[str, Handler | None], keywords: Keywords, pin: Pin | None
) -> list[Blueprint]:
    require_values(path=path)
    if not isinstance(handlers, Mapping):
        raise DeclarationError("`handlers` maps each tool's name to its handler, or to None.")
    data = read_json(path)
    data = data.get("tools", [data]) if isinstance(data, dict) else data
    if not (isinstance(data, list) and data):
        raise DeclarationError(f'{path} must hold a definition, a list of them, or {{"tools": [...]}}.')
    found: dict[str, _Draft] = {}
    for number, definition in enumerate(data, 1):
        try:
            name = _read_definition(definition).name
            if name in found:
                raise DeclarationError(f"an earlier definition is also named `{name}`.")
            if name not in handlers:
                raise DeclarationError(f"`handlers` has no `{name}`. Give None if the application supplies the result.")
            found[name] = _Draft(definition, handlers[name], keywords)
        except DeclarationError as error:
            raise DeclarationError(f"definition {number} in {path}: {error}") from None
    if unused := [name for name in handlers if name not in found]:
        raise DeclarationError(f"`handlers` has `{unused[0]}`, but {path} defines only: {', '.join(found)}.")
    pins = Pins(pin)
    pins.check({name: draft.parameters.names for name, draft in found.items()})
    return [draft.blueprint(pins) for draft in found.values()]


def _read_definition(definition: Any) -> ToolDefinition:
    """Bare, wrapped for Chat Completions, or flat as for Responses. The result shares nothing with what was given."""
    if not isinstance(definition, Mapping):
        raise DeclarationError(
            f"a definition is a mapping with `name`, `description` and `parameters`, not a {type(definition).__name__}."
        )
    if definition.get("type", "function") != "function":
        raise DeclarationError(f"only a definition of type 'function' can be a tool, not {definition['type']!r:.100}.")
    if "function" in definition:
        return _read_definition(definition["function"])
    name, description = definition.get("name"), definition.get("description")
    if not (isinstance(name, str) and name.strip()):
        raise DeclarationError("a definition needs a `name`, as text.")
    if not isinstance(description, str | None):
        raise DeclarationError(f"the description of tool `{name}` must be text.")
    return ToolDefinition(name, description or "", _read_schema(name, definition))


def _read_schema(name: str, definition: Mapping[str, Any]) -> dict[str, Any]:
    key = next((key for key in _SCHEMA_KEYS if key in definition), None)
    if key is None and (stray := [key for key in definition if key not in _PLAIN_KEYS]):
        raise DeclarationError(f"tool `{name}` has `{stray[0]}` but no `parameters`, which is where its schema goes.")
    given = {} if key is None or definition[key] is None else definition[key]
    if not (isinstance(given, Mapping) and given.get("type", "object") == "object"):
        raise DeclarationError(f'the parameters of tool `{name}` must be a JSON Schema with "type": "object".')
    try:
        schema: dict[str, Any] = {"type": "object"} | json.loads(json.dumps(dict(given), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise DeclarationError(f"the parameters of tool `{name}` must hold only JSON values: {error}.") from None
    schema.setdefault("properties", {})  # OpenAI refuses an object without it.
    return schema


def _injector(name: str, handler: Handler) -> Injector:
    def refuse(reason: str) -> DeclarationError:
        return DeclarationError(f"the handler `{name_of(handler)}` of tool `{name}` {reason}")

    if not callable(handler):
        raise refuse("is not callable.")
    injector = Injector(handler, provider_of(innermost(handler)), subject=f"tool `{name}`", all_hidden=True)
    if injector.signature.kind.yields:
        raise refuse("is a generator. Return its result; only loaders may yield.")
    first = next((parameter for parameter in injector.signature.parameters if parameter.position == 0), None)
    if not (first.marker is None if first else _takes_one(handler)):
        raise refuse("needs a first parameter, with no marker, to take the arguments as a dict.")
    for parameter in injector.signature.parameters:
        if parameter.position != 0 and parameter.marker is None and parameter.default is EMPTY:
            raise refuse(f"has nothing to supply `{parameter.name}`. Read it from the dict, or use IgnoreDepends.")
    return injector


def _takes_one(handler: Handler) -> bool:
    try:
        inspect.signature(handler).bind_partial({})
    except TypeError:
        return False
    except ValueError:  # Built-ins such as `dict` have no signature.
        pass
    return True
