"""What data libraries return, as the model gets it."""

import json
from array import array
from collections import UserList
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypedDict
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field, field_serializer
from pydantic.dataclasses import dataclass as pydantic_dataclass
from sqlalchemy import create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, Session, mapped_column

from skills_di import IgnoreDepends, Implicit, Toolbox

SALES = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "n": [1, 2, 3]})


async def result_of(value, returns=Any, **options):
    def f():
        return value

    f.__annotations__["return"] = returns
    return await Toolbox(tools=[f], **options).call("f")


def rows(query):
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        found = connection.execute(text(query)).all()
    engine.dispose()
    return found


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ([np.int64(1), np.bool_(True), np.float32(0.1), np.longdouble(2)], [1, True, 0.1, 2.0]),
        ({np.int64(1): np.arange(4).reshape(2, 2)}, {"1": [[0, 1], [2, 3]]}),
        (np.array([[0.1, np.nan]], dtype="float32"), [[0.1, "NaN"]]),
        (np.array(3, dtype="float16"), 3.0),
        (np.ma.array([1, 2], mask=[0, 1], dtype="float32"), [1.0, None]),
        (np.array([(1, "a")], dtype=[("n", "i4"), ("s", "U1")]), [{"n": 1, "s": "a"}]),
        (np.array(["2027-01-02", "NaT"], dtype="M8[D]"), ["2027-01-02", None]),
        (np.array(["2027-01-02"], dtype="M8[ns]"), ["2027-01-02T00:00:00.000000000"]),
        (np.timedelta64(10**9, "ns"), "PT1S"),
        (SALES[SALES.n > 2], [{"city": "Oslo", "n": 3}]),
        (SALES.groupby("city").sum(), [{"city": "Oslo", "n": 4}, {"city": "Rome", "n": 2}]),
        (SALES.groupby("city").agg(["max"]).head(1), [{"city": "Oslo", "n,max": 3}]),
        (SALES.groupby(["city", "n"]).size().head(1), [{"city": "Oslo", "n": 1, "value": 1}]),
        (SALES.describe().head(1), [{"index": "count", "n": 3.0}]),
        (SALES.city.value_counts(), {"Oslo": 2, "Rome": 1}),
        (SALES.n, [1, 2, 3]),
        (SALES.city.unique(), ["Oslo", "Rome"]),
        (SALES.columns, ["city", "n"]),
        (pd.Series([1, 2], index=["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
        (pd.DataFrame([[1.5, np.nan]], columns=["a", "a"]), [{"a": 1.5, "a_2": None}]),
        (pd.Series(pd.to_datetime(["2027-01-02", None])), ["2027-01-02T00:00:00", None]),
        ([pd.NA, pd.NaT, pd.Period("2027-01"), pd.Interval(0, 1)], [None, None, "2027-01", "(0, 1]"]),
        (rows("select 1 as id, 2 as id, 3 as keys"), [{"id": 1, "id_2": 2, "keys": 3}]),
        (rows("select 1 as id")[0]._mapping, {"id": 1}),
        ([range(2), {"a": 1}.keys(), {"a": 1}.values(), {"a": 1}.items()], [[0, 1], ["a"], [1], [["a", 1]]]),
        ([array("i", [1]), UserList([2]), memoryview(b"a")], [[1], [2], "a"]),
        (SimpleNamespace(a=np.int8(1), _private=2), {"a": 1}),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_a_value_is_sent_as_json(value, sent):
    assert json.loads((await result_of(value)).content) == sent


@pytest.mark.parametrize(
    "holding",
    [
        lambda key: np.array([key]),
        lambda key: np.array([key.encode()]),
        lambda key: pd.DataFrame({key: [key]}, index=[key]),
        lambda key: pd.Series([int(key), None]),
        lambda key: rows(f"select {key} as n"),
        lambda key: SimpleNamespace(key=memoryview(key.encode())),
    ],
)
async def test_a_secret_is_hidden_in_it(holding):
    key = "4111111111"
    content = (await result_of(holding(key), scopes=[Implicit[str]("key", secret=True).bind(key)])).content
    assert "[hidden]" in content and key not in content


def test_such_a_value_as_a_default_stays_out_of_the_schema():
    def f(options: Any = SimpleNamespace(host="internal")):
        return options

    assert Toolbox(tools=[f]).tools["f"].parameters["properties"] == {"options": {}}


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    name: Mapped[str] = mapped_column(primary_key=True)
    password: Mapped[str]


class Member(MappedAsDataclass, Base):
    __tablename__ = "members"
    name: Mapped[str] = mapped_column(primary_key=True)
    password: Mapped[str]


class AsModel(BaseModel):
    name: str


@dataclass
class AsDataclass:
    name: str


class AsDict(TypedDict):
    name: str


class Page(BaseModel):
    items: list[Any]


@pytest.mark.parametrize("mapped", [User, Member])
@pytest.mark.parametrize("shown", [AsModel, AsDataclass, AsDict])
async def test_an_orm_object_is_read_into_the_result_type_before_its_session_closes(mapped, shown):
    def database():
        engine = create_engine("sqlite://")
        Base.metadata.create_all(engine)
        with Session(engine) as session:
            session.add(mapped(name="ann", password="hunter2"))
            yield session
            session.commit()
        engine.dispose()

    def f(session=IgnoreDepends(database)) -> dict[str, list[shown] | None]:
        return {"found": session.scalars(select(mapped)).all()}

    assert (await Toolbox(tools=[f]).call("f")).content == '{"found":[{"name":"ann"}]}'


@pytest.mark.parametrize("mapped", [User, Member])
@pytest.mark.parametrize("returns", [Any, dict, Page])
async def test_an_orm_object_is_not_sent_without_one(mapped, returns):
    result = await result_of({"items": [mapped(name="ann", password="hunter2")]}, returns)
    assert result.content == "Error: the tool ran, but its result cannot be sent as text or JSON."
    assert "only through a declared result type" in str(result.exception.__cause__)


async def test_a_mapped_dataclass_can_be_its_own_result_type():
    assert (await result_of(Member("ann", "x"), Member)).content == '{"name":"ann","password":"x"}'


@pytest.mark.parametrize(
    "holding",
    [
        lambda member: UserList([member]),
        lambda member: {"ann": member}.items(),
        lambda member: np.array([member], dtype=object),
        lambda member: np.array([(member,)], dtype=[("member", "O")]),
        lambda member: pd.Series([member]),
        lambda member: pd.DataFrame({"n": [1], "member": [member]}),
    ],
)
async def test_an_orm_object_is_not_sent_inside_any_container(holding):
    result = await result_of(holding(Member("ann", "hunter2")))
    assert "hunter2" not in result.content
    assert "only through a declared result type" in str(result.exception.__cause__)


class Card(BaseModel):
    uses: Any
    number: str = "4111111111"

    @field_serializer("number", when_used="json")
    def masked(self, number):
        return number[-2:]


@pydantic_dataclass
class Login:
    uses: Any
    password: str = Field("hunter2", exclude=True)


@pytest.mark.parametrize(("cls", "sent"), [(Card, {"uses": 1, "number": "11"}), (Login, {"uses": 1})])
async def test_a_field_stays_masked_or_excluded_next_to_a_numpy_value(cls, sent):
    result = await result_of([cls(uses=np.int64(1)), cls(uses=1), np.int64(2)])
    assert json.loads(result.content) == [sent, sent, 2]


@dataclass(slots=True)
class Slotted:
    item: Any


@pytest.mark.parametrize("holding", [lambda item: Page(items=[uuid4(), item]), Slotted, AsDataclass])
async def test_an_orm_object_is_found_inside_a_record(holding):
    result = await result_of([holding(1), holding(Member("ann", "hunter2"))])
    assert "only through a declared result type" in str(result.exception.__cause__)
