"""What people are used to writing for other frameworks, and what models are used to sending."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, NotRequired, TypedDict, TypeVar

import pytest
from agents import RunContextWrapper
from agents.tool_context import ToolContext
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.resolve import Resolve
from pydantic import BaseModel, Field, StrictInt
from pydantic_ai import RunContext

from skills_di import IgnoreDepends, Toolbox
from skills_di.errors import DeclarationError

T = TypeVar("T")


def taking(hint, doc=None):
    def f(x):
        return x

    f.__annotations__, f.__doc__ = {"x": hint}, doc
    return Toolbox(tools=[f])


class Tree(TypedDict, Generic[T]):
    value: Annotated[T, "What it holds"]
    children: NotRequired[list["Tree[T]"]]


class Point(TypedDict):
    x: Annotated[int, "Across"]


@dataclass
class Shape:
    corner: Annotated[Point, "Top left"]


class Order(BaseModel):
    sizes: Annotated[list[Literal[1, 2]], "One for each"]


class Arguments(BaseModel):
    user: Annotated[str, InjectedToolArg]


class Level(enum.Enum):
    LOW = 1


@pytest.mark.parametrize(
    ("hint", "doc", "description"),
    [
        (Annotated[int, "How many"], None, "How many"),
        (Annotated[int, "How many"] | None, None, "How many"),
        (Annotated[Annotated[int, "A count"], "How many"], None, "How many"),
        (Annotated[int, "Text", Field(description="Field")], None, "Field"),
        (Annotated[int, "Text"], "Do.\n\nArgs:\n    x: Docstring", "Docstring"),
    ],
)
def test_text_in_a_hint_describes_a_parameter(hint, doc, description):
    assert taking(hint, doc).tools["f"].parameters["properties"]["x"]["description"] == description


def test_text_in_a_hint_describes_a_field():
    types = taking(Shape | Order).tools["f"].parameters["$defs"]
    found = {name: field["description"] for each in types.values() for name, field in each["properties"].items()}
    assert found == {"x": "Across", "corner": "Top left", "sizes": "One for each"}


@pytest.mark.parametrize(
    ("hint", "sent", "value"),
    [
        (Point, {"x": "1"}, {"x": 1}),
        (Shape, {"corner": '{"x": 1}'}, Shape({"x": 1})),
        (Tree[int], {"value": "1", "children": [{"value": "2"}]}, {"value": 1, "children": [{"value": 2}]}),
        (Literal[1, 2], "2", 2),
        (Literal["1", 1], "1", "1"),
        (Literal[True], "true", True),
        (Level, "1", Level.LOW),
        (int | None, "null", None),
        (str | None, "null", "null"),
        (Sequence[str], '["a"]', ["a"]),
        (list[Order | Point], ['{"sizes": "[\\"2\\"]"}'], [Order(sizes=[2])]),
    ],
)
async def test_arguments_are_read_as_they_were_meant(hint, sent, value):
    result = await taking(hint).call("f", {"x": sent})
    assert (result.is_error, result.value) == (False, value)


@pytest.mark.parametrize(
    ("hint", "sent", "problem"),
    [
        (Literal[1, 2], "3", "x: Input should be 1 or 2"),
        (StrictInt, "1", "x: Input should be a valid integer"),
        (int, "null", "x: Input should be a valid integer"),
        (list[list[float]], ["[NaN]"], "x.0: Input should be a valid array"),
        (Point, {}, "x.x: Field required"),
    ],
)
async def test_a_wrong_value_is_still_refused(hint, sent, problem):
    assert problem in (await taking(hint).call("f", {"x": sent})).content


@pytest.mark.parametrize(
    ("hint", "library"),
    [
        (RunContext[str], "pydantic-ai"),
        (RunContext | None, "pydantic-ai"),
        (RunContextWrapper[str], "Agents SDK"),
        (ToolContext, "Agents SDK"),
        (Annotated[str, InjectedToolArg], "LangChain"),
        (Annotated[str, InjectedToolCallId()], "LangChain"),
        (Annotated[str, InjectedState("user")], "LangChain"),
        (list[Arguments], "LangChain"),
        (ToolRuntime, "LangChain"),
        (RunnableConfig, "LangChain"),
        (CallbackManagerForToolRun | None, "LangChain"),
        (Context, "MCP SDK"),
        (Annotated[str, Resolve(lambda: "ann")], "MCP SDK"),
    ],
)
def test_what_another_framework_hides_is_never_shown(hint, library):
    with pytest.raises(DeclarationError, match=f"parameter `x` of tool `f` uses .*{library} fills in.*IgnoreDepends"):
        taking(hint)


async def test_a_loader_can_fill_such_a_parameter():
    def f(user: Annotated[str, InjectedToolArg] = IgnoreDepends(lambda: "ann")):
        return user

    box = Toolbox(tools=[f])
    assert (box.tools["f"].parameters["properties"], (await box.call("f")).content) == ({}, "ann")


async def test_null_in_quotes_stays_text_where_the_type_takes_text():
    def f(code: Annotated[str, Field(min_length=5)] | None = None):
        return code

    assert "at least 5 characters" in (await Toolbox(tools=[f]).call("f", {"code": "null"})).content
