"""A tool from a definition in JSON: a name, a description and a JSON Schema."""

import inspect
import json
from collections.abc import Callable, Mapping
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
from skills_di.tools.options import Access, OptionKeywords, Options, wire_name
from skills_di.tools.schemas.given import SchemaParameters

Handler = Callable[..., Any]
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_PLAIN_KEYS = ("type", "name", "title", "description", "strict")


class Keywords(OptionKeywords, total=False):
    writes: bool
    """In place of the choice between the two decorators."""


def with_keywords(options: Options, keywords: Keywords) -> Options:
    changes: dict[str, Any] = dict(keywords)
    if unknown := changes.keys() - Keywords.__optional_keys__:
        raise DeclarationError(f"`{min(unknown)}` is not an option. There are: {', '.join(Keywords.__annotations__)}.")
    if "writes" in changes:
        if not isinstance(writes := changes.pop("writes"), bool):
            require_values(writes=writes)
            raise DeclarationError("`writes` is True, or False for a tool that only reads.")
        changes["access"] = Access.WRITE if writes else Access.VIEW
    return replace(options, **changes)


def schema_blueprint(definition: Mapping[str, Any], handler: Handler | None, keywords: Keywords) -> Blueprint:
    require_values(definition=definition)
    declared = _read_definition(definition)
    # A decorated handler keeps its options, so that its need for approval is not silently lost.
    options = with_keywords(replace(declared_options(handler) or Options(), name=None, description=None), keywords)
    name = options.name or declared.name
    description = declared.description if options.description is None else options.description
    parameters = SchemaParameters(name, dict(declared.parameters))
    return Blueprint(
        definition=ToolDefinition(wire_name(name), description, parameters.schema),
        parameters=parameters,
        options=replace(options, name=name),
        injector=None if handler is None else _injector(name, handler),
        positional=1,
        keywords=parameters.names,
        takes_dict=True,
        declared_in=f"the definition of {name}",
    ).checked()


def file_blueprints(path: FilePath, handlers: Mapping[str, Handler | None], keywords: Keywords) -> list[Blueprint]:
    require_values(path=path)
    if not isinstance(handlers, Mapping):
        raise DeclarationError("`handlers` maps each tool's name to its handler, or to None.")
    data = read_json(path)
    data = data.get("tools", [data]) if isinstance(data, dict) else data
    if not (isinstance(data, list) and data):
        raise DeclarationError(f'{path} must hold a definition, a list of them, or {{"tools": [...]}}.')
    found: dict[str, Blueprint] = {}
    for number, definition in enumerate(data, 1):
        try:
            name = _read_definition(definition).name
            if name in found:
                raise DeclarationError(f"an earlier definition is also named `{name}`.")
            if name not in handlers:
                raise DeclarationError(f"`handlers` has no `{name}`. Give None if the application supplies the result.")
            found[name] = schema_blueprint(definition, handlers[name], keywords)
        except DeclarationError as error:
            raise DeclarationError(f"definition {number} in {path}: {error}") from None
    if unused := [name for name in handlers if name not in found]:
        raise DeclarationError(f"`handlers` has `{unused[0]}`, but {path} defines only: {', '.join(found)}.")
    return list(found.values())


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
    if not _takes_one(handler) or any(p.position == 0 and p.marker for p in injector.signature.parameters):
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
