"""NaN and the infinities reach a tool only where its author asked for them."""

import enum
import json
import math
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    AnyUrl,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    JsonValue,
    RootModel,
    Secret,
    SecretStr,
    SkipValidation,
    create_model,
)
from pydantic.dataclasses import dataclass as pydantic_dataclass
from typing_extensions import TypedDict

from skills_di import ApprovalRequired, SkillsAgent, Tool, Toolbox, tool_method
from skills_di.testing import ScriptedModel, call

Asked = Annotated[float, Field(allow_inf_nan=True)]
NAN, INF = math.nan, math.inf


class Refund(BaseModel):
    amount: float


class Aliased(BaseModel):
    amount: float = Field(alias="Sum")


class Open(BaseModel, extra="allow"):
    pass


class Tree(BaseModel):
    size: Asked = 0
    weight: float = 0
    children: list["Tree"] = []


class Lenient(BaseModel):
    model_config = ConfigDict(allow_inf_nan=True, extra="allow")
    amount: float = 0
    anything: Any = None
    refund: Refund | None = None


class Capped(BaseModel):
    cap: float = INF
    caps: list[float] = Field(default_factory=lambda: [INF])


@dataclass(slots=True)
class Point:
    x: float = 0
    asked: Asked = 0
    cap: float = INF
    caps: list[float] = field(default_factory=lambda: [INF])


@pydantic_dataclass
class Computed:
    text: str

    def __post_init__(self):
        self.number = float(self.text)


class Pair(NamedTuple):
    x: float
    asked: Asked = 0
    cap: float = INF


class Reading(TypedDict):
    kind: Literal["reading"]
    x: Asked


class Payment(TypedDict):
    kind: Literal["payment"]
    x: float


class Measure(BaseModel):
    amount: Asked
    unit: str


class Money:
    def __init__(self, text):
        self.amount = float(text)


class Bound(float, enum.Enum):
    LOW = 0.0
    NONE = INF


def taking(hint):
    """A toolbox whose tool takes the type inside a model, where no setting of the tool's own reaches it."""
    holder, got = create_model("Holder", v=(hint, ...)), []

    def take(it: holder) -> None:
        got.append(it.v)

    return Toolbox(tools=[take]), got


@pytest.mark.parametrize(
    ("hint", "sent", "where"),
    [
        *((float, sent, "") for sent in ("NaN", "nan", "-Infinity", "inf", "1e999", NAN, -INF, 10**400)),
        (Decimal, "NaN", ""),
        (complex, "nan+1j", ""),
        (complex, "1+infj", ""),
        (int | float, "nan", ""),
        (list[Refund], [{"amount": 1}, {"amount": "NaN"}], ".1.amount"),
        (Aliased, {"Sum": "NaN"}, ".Sum"),
        (dict[float, str], {"nan": "a"}, ".[key]"),
        (OrderedDict[str, float], {"a": "inf"}, ".a"),
        *((kind[float], ["nan"], ".0") for kind in (set, frozenset, deque, Sequence, Iterable)),
        (list[Iterable[float]], [[1, "nan"]], ".0.1"),
        (Point, {"x": "nan"}, ".x"),
        (Point, {"cap": "inf"}, ".cap"),
        (Point, {"caps": ["nan"]}, ".caps.0"),
        (Pair, ["nan"], ".x"),
        (Capped, {"cap": "inf"}, ".cap"),
        (Json[list[float]], "[NaN]", ".0"),
        (Json, '{"a": 1e999}', ".a"),
        *((kind, {"a": [NAN]}, ".a.0") for kind in (Any, JsonValue, dict, Open, SkipValidation[int])),
        (Any, {"a": NAN, "b": "\ud800"}, ".a"),
        (RootModel[float], "nan", ".root"),
        (Secret[float], "nan", ""),
        (Annotated[str, AfterValidator(lambda text: float(text))], "nan", ""),
        (Annotated[str, AfterValidator(lambda text: Decimal(text))], "sNaN", ""),
        (Annotated[str, AfterValidator(lambda text: Money(text))], "nan", ""),
        (Computed, {"text": "1e999"}, ".number"),
        (Tree, {"size": "inf", "children": [{"weight": "inf"}]}, ".children.0.weight"),
        (Lenient, {"refund": {"amount": "nan"}}, ".refund.amount"),
        (tuple[Asked, float], ["nan", "nan"], ".1"),
        (dict[float, Asked], {"inf": 1}, ".[key]"),
        (Asked | list[float], ["nan"], ".0"),
        (Measure | Refund, {"amount": "nan"}, ".amount"),
        (Reading | Payment, {"kind": "payment", "x": "nan"}, ".x"),
    ],
)
async def test_a_number_that_is_not_finite_is_refused_and_its_place_is_named(hint, sent, where):
    toolbox, got = taking(hint)
    result = await toolbox.call("take", {"it": {"v": sent}})
    assert result.content.splitlines()[1:] == [f"- it.v{where}: Input should be a finite number"]
    assert got == []


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (Asked, "nan"),
        (Asked | None, "nan"),
        (Annotated[Decimal, Field(allow_inf_nan=True)], "Infinity"),
        (list[Asked], ["nan"]),
        (tuple[Asked, ...], [1, 2, "nan"]),
        (dict[str, Asked], {"a": "nan"}),
        (Json[list[Asked]], "[NaN]"),
        (RootModel[list[Asked]], ["nan"]),
        (Tree, {"children": [{"children": [{"size": "inf"}]}]}),
        (Lenient, {"amount": "nan", "anything": [NAN], "more": INF}),
        (Measure | Refund, {"amount": "nan", "unit": "m"}),
        (Reading | Payment, {"kind": "reading", "x": "nan"}),
        (Point, {"asked": "nan"}),
        (Pair, [1, "nan"]),
        (Capped, {}),
        (Annotated[str, AfterValidator(lambda name: Bound[name])], "NONE"),
    ],
)
async def test_one_that_the_author_asked_for_or_gave_as_a_default_gets_in(hint, sent):
    toolbox, got = taking(hint)
    assert (await toolbox.call("take", {"it": {"v": sent}})).content == "null"
    assert any(word in repr(got).lower() for word in ("nan", "inf"))


async def test_a_tools_own_parameters_follow_the_same_rules():
    def take(
        asked: Asked = 0,
        cap: float = INF,
        floor: float = Field(-INF),
        anything: Annotated[Any, Field(alias="any-thing")] = None,
        many: Iterable[float] = (),
    ) -> str:
        return repr((asked, cap, floor, anything, many))

    toolbox = Toolbox(tools=[take])
    result = await toolbox.call("take", {"asked": "nan", "any-thing": "NaN", "many": [1]})
    assert result.content == "(nan, inf, -inf, 'NaN', [1.0])"
    assert "any-thing.0: Input should be a finite" in (await toolbox.call("take", {"any-thing": [NAN]})).content


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
async def test_json_text_with_such_a_number_is_refused_with_its_place(number):
    toolbox, _ = taking(Any)
    assert "in `it.v.1`" in (await toolbox.call("take", f'{{"it": {{"v": [1, {number}]}}}}')).content


@pytest.mark.parametrize("sent", [NAN, [INF], {NAN: 1}, Decimal("NaN"), complex(INF, 0), Refund(amount=NAN), {-INF}])
async def test_a_schema_tool_refuses_one_from_a_python_caller(sent):
    toolbox = Toolbox(tools=[Tool.from_schema({"name": "take", "parameters": {"properties": {"v": {}}}}, json.dumps)])
    problem = (await toolbox.call("take", {"v": sent})).content.splitlines()[1]
    assert problem.startswith("- v") and problem.endswith("Input should be a finite number")
    assert (await toolbox.call("take", {"v": ("NaN", 1.5)})).content == '{"v": ["NaN", 1.5]}'


async def test_a_default_that_is_not_finite_survives_an_approval():
    class Order(BaseModel, ser_json_inf_nan="strings"):
        id: UUID = Field(default_factory=uuid4)
        cap: float = INF

    got = []

    @tool_method(approval=True)
    def place(order: Order) -> None:
        got.append(order.cap)

    async with SkillsAgent(model=ScriptedModel(call("place", order={}), "Done."), tools=[place]) as agent:
        session = agent.session()
        with pytest.raises(ApprovalRequired) as paused:
            await session.answer("Place it.")
        await session.approve(paused.value.pending[0].id)
        await session.resume()
    assert got == [INF]


async def test_arguments_whose_types_hold_no_such_number_are_not_searched(monkeypatch):
    searched = []
    monkeypatch.setattr("skills_di.tools.schemas.finite.non_finite", lambda value: searched.append(value) or ())
    for hint in (int, list[str], dict[str, date], Path, AnyUrl, SecretStr, Literal["a"], UUID, tuple[int, bool]):
        toolbox, got = taking(hint | None)
        await toolbox.call("take", {"it": {"v": None}})
        assert (got, searched) == ([None], [])
    await taking(float)[0].call("take", {"it": {"v": 1}})
    assert len(searched) == 1
