"""`Tool`: one thing that a model can call."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from skills_di.data_files import FilePath
from skills_di.errors import DeclarationError
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.kinds.function import function_blueprint
from skills_di.tools.kinds.schema import (
    Entry,
    Handler,
    Keywords,
    LeftOut,
    file_blueprints,
    schema_blueprint,
    schema_blueprints,
)
from skills_di.tools.schemas.pins import Pin, Pins


class Tool:
    """A definition for the model, and what runs when the model calls it. Make one with a `from_` method."""

    __slots__ = ("_blueprint",)

    def __init__(self, blueprint: Blueprint, /) -> None:
        if not isinstance(blueprint, Blueprint):
            raise DeclarationError("make a Tool with Tool.from_function, Tool.from_schema or Tool.from_code.")
        self._blueprint = blueprint

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> "Tool":
        """Make a tool of a function, bound method, `partial` or callable object, as `tools=[...]` does."""
        if not callable(function):
            raise DeclarationError(f"a tool is a Tool or a callable, not a {type(function).__name__}.")
        return Tool(function_blueprint(function))

    @classmethod
    def from_schema(
        cls,
        definition: Mapping[str, Any],
        handler: Handler | None = None,
        *,
        pin: Pin | None = None,
        **options: Unpack[Keywords],
    ) -> "Tool":
        """Make a tool whose arguments are checked against a JSON Schema. Needs the `schema` extra.

        Args:
            definition: `name`, `description` and `parameters`, either bare or wrapped as in Chat Completions or
                Responses. A name that model APIs refuse, such as `math.sum`, is mapped to a legal one, and a toolbox
                takes either.
            handler: A function whose first parameter gets the validated arguments as a dict. Its other parameters are
                injected and hidden. With no handler, the turn pauses until `session.supply` gives the result.
            pin: `{argument: loader}`, for arguments to remove from the schema and fill from loaders. The handler gets
                them in its dict as JSON values, spelt as in the schema. Matching ignores case, `_` and `-`. To apply
                one `pin=` to many tools, use `from_schemas`.
            **options: The options of `tool_method`, and `writes`: False makes a view action, and True a tool method.

        Raises:
            DeclarationError: A pin matches no argument, or has a near miss: an argument that differs from the pin only
                by a final `id`. Settle a near miss with `{tool: {argument: loader or None}}`.
        """
        return Tool(schema_blueprint(definition, handler, options, pin))

    @classmethod
    def from_schemas(
        cls, entries: Iterable[Entry], *, pin: Pin | None = None, left_out: LeftOut | None = None
    ) -> "list[Tool]":
        """Make all the tools of an API, in order, as `from_schema` does.

        Args:
            entries: For each tool, `(definition, handler, options)`, with the options in a dict.
            pin: `{argument: loader}` pins the argument in every tool that has it. `{tool: {argument: loader or None}}`
                applies to one tool, named as in its definition.
            left_out: A function that gets the name and the `DeclarationError` of each tool that has a near miss or
                cannot be made, typically to log a warning. That tool is then left out.

        Raises:
            DeclarationError: A pin matches no tool. Or there is no `left_out`, and a tool would be left out.
        """
        return [Tool(blueprint) for blueprint in schema_blueprints(entries, Pins(pin), left_out)]

    @classmethod
    def from_schema_file(
        cls,
        path: FilePath,
        handlers: Mapping[str, Handler | None],
        *,
        pin: Pin | None = None,
        **options: Unpack[Keywords],
    ) -> "list[Tool]":
        """Make tools from a JSON file, as `from_schema` does. `pin` and the options apply to all of them.

        Args:
            path: A file that holds a definition, a list of definitions, or `{"tools": [...]}`.
            handlers: Each tool's handler, or None, under the tool's name in the file.
        """
        return [Tool(blueprint) for blueprint in file_blueprints(path, handlers, options, pin)]

    @classmethod
    def from_code(
        cls,
        source: str,
        *,
        inject: Mapping[str, Callable[..., Any]] | None = None,
        tools: "Iterable[Tool | Callable[..., Any]]" = (),
        memory: int = 128 * 1024 * 1024,
        **options: Unpack[Keywords],
    ) -> "Tool":
        """Make a tool from Python source, which only ever runs in a sandbox. Needs the `code` extra.

        Args:
            source: One public function, typed and documented. Names of helpers start with an underscore.
            inject: A loader for each of the function's parameters that is hidden from the model.
            tools: The tools that the code may call, by name. It gets the results that a model would, as JSON values.
            memory: The most bytes that the code may hold.
            **options: As for `from_schema`. The default `timeout` is 5 seconds, which includes sleep and tool calls.
                The tool is a view action unless one of `tools` may write.
        """
        from skills_di.tools.kinds.code import code_blueprint

        return Tool(code_blueprint(source, inject or {}, blueprints_of(tools), memory, options))

    @property
    def name(self) -> str:
        """The name that the model calls."""
        return self._blueprint.name

    @property
    def description(self) -> str:
        """What the model reads about the tool."""
        return self._blueprint.definition.description

    @property
    def parameters(self) -> dict[str, Any]:
        """A copy of the JSON Schema that the model sees."""
        return self._blueprint.copy_of_schema()

    @property
    def writes(self) -> bool:
        """False only for a view action."""
        return self._blueprint.writes

    @property
    def version(self) -> str:
        """A hash of the definition (and source, for code and snippets), the same in every process."""
        return self._blueprint.version

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


def as_tool(item: Tool | Callable[..., Any]) -> Tool:
    return item if isinstance(item, Tool) else Tool.from_function(item)


def blueprint_of(tool: Tool) -> Blueprint:
    return tool._blueprint  # noqa: SLF001


def blueprints_of(items: Iterable[Tool | Callable[..., Any]]) -> list[Blueprint]:
    if not isinstance(items, Iterable):
        raise DeclarationError("tools= takes a list, as in tools=[...].")
    return [blueprint_of(as_tool(item)) for item in items]
