"""`Tool`: one thing that a model can call."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from skills_di.data_files import FilePath
from skills_di.errors import DeclarationError
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.kinds.code import code_blueprint
from skills_di.tools.kinds.function import function_blueprint
from skills_di.tools.kinds.schema import Handler, Keywords, file_blueprints, schema_blueprint


class Tool:
    """A definition for the model, and what runs when the model calls it. Make one with a `from_` method."""

    __slots__ = ("_blueprint",)

    def __init__(self, blueprint: Blueprint, /) -> None:
        if not isinstance(blueprint, Blueprint):
            raise DeclarationError("make a Tool with Tool.from_function, Tool.from_schema or Tool.from_code.")
        self._blueprint = blueprint

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> "Tool":
        """The tool that a toolbox would make of a function, bound method, `partial` or callable object."""
        if not callable(function):
            raise DeclarationError(f"a tool is a Tool or a callable, not a {type(function).__name__}.")
        return Tool(function_blueprint(function))

    @classmethod
    def from_schema(
        cls, definition: Mapping[str, Any], handler: Handler | None = None, **options: Unpack[Keywords]
    ) -> "Tool":
        """A tool whose arguments are checked against a JSON Schema. Needs the `schema` extra.

        Args:
            definition: `name`, `description` and `parameters`: bare, or as Chat Completions or Responses wrap them.
                A name that is illegal on the wire, such as `math.sum`, is mapped, and a toolbox takes either.
            handler: Its first parameter gets the validated arguments as a dict; its others are injected and hidden.
                With none, the turn pauses until `session.supply` gives the result.
            options: Those of `tool_method`, and `writes`: False makes it a view action, and True a tool method.
        """
        return Tool(schema_blueprint(definition, handler, options))

    @classmethod
    def from_schema_file(
        cls, path: FilePath, handlers: Mapping[str, Handler | None], **options: Unpack[Keywords]
    ) -> "list[Tool]":
        """`from_schema` for a JSON file that holds a definition, a list of them, or `{"tools": [...]}`.

        `handlers` has each tool's handler, or None, under its name in the file. The options apply to all of them.
        """
        return [Tool(blueprint) for blueprint in file_blueprints(path, handlers, options)]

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
        """A tool from Python source, which only ever runs in a sandbox. Needs the `code` extra.

        Args:
            source: One public function, typed and documented. Names of helpers start with an underscore.
            inject: A loader for each of the function's parameters that is hidden from the model.
            tools: What the code may call, by name. It gets the results that a model would, as JSON values.
            memory: The most bytes that the code may hold.
            options: As for `from_schema`. `timeout` is 5 seconds unless set, sleep and tool calls included. The tool
                is a view action unless one of `tools` may write.
        """
        return Tool(code_blueprint(source, inject or {}, blueprints_of(tools), memory, options))

    @property
    def name(self) -> str:
        """The name on the wire."""
        return self._blueprint.name

    @property
    def description(self) -> str:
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
