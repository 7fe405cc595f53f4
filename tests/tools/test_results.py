"""What data libraries return, as the model gets it."""

import json
from array import array
from collections import UserList
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from types import SimpleNamespace
from typing import Any, TypedDict
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, computed_field, field_serializer
from pydantic.dataclasses import dataclass as pydantic_dataclass
from sqlalchemy import String, create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, Session, mapped_column

from skills_di import IgnoreDepends, Implicit, Toolbox
from skills_di.json_values import to_json_text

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


class Wallet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    cards: tuple[Card, ...] = ()
    other: Any = None


@pytest.mark.parametrize(
    ("awkward", "sent"),
    [
        (pd.NaT, None),
        (b"\xff", "base64:/w=="),
        (bytearray(b"\xff"), "base64:/w=="),
        (Enum("Mark", {"end": b"\xff"}).end, "base64:/w=="),
        ("\ud83d", "\ufffd"),
        ({"\ud83d": 1, b"\xff": 2}, {"\ufffd": 1, "base64:/w==": 2}),
    ],
    ids=["NaT", "bytes", "bytearray", "enum", "half an emoji", "keys"],
)
@pytest.mark.parametrize(
    ("holding", "shape"),
    [
        (lambda card: card, lambda card: card),
        (lambda card: RootModel[list[Card]]([card]), lambda card: [card]),
        (lambda card: Wallet(cards=[card]), lambda card: {"cards": [card], "other": None}),
        (lambda card: Wallet(other={"a": Slotted(card)}), lambda card: {"cards": [], "other": {"a": {"item": card}}}),
        (lambda card: Wallet(spare=[card]), lambda card: {"cards": [], "other": None, "spare": [card]}),
    ],
    ids=["alone", "root", "typed", "untyped", "extra"],
)
async def test_a_field_stays_masked_next_to_a_value_that_pydantic_refuses(awkward, sent, holding, shape):
    card = Card(uses=awkward)
    result = await result_of(holding(card))
    assert json.loads(result.content) == shape({"uses": sent, "number": "11"})
    assert card.uses is awkward


async def test_a_field_with_its_own_form_for_bytes_keeps_it_next_to_such_a_value():
    class Scan(BaseModel):
        digest: bytes
        raw: bytes
        taken: datetime

        @field_serializer("digest")
        def as_hex(self, digest):
            return digest.hex()

    result = await result_of(Scan.model_construct(digest=b"\xff", raw=b"\xff", taken=pd.NaT))
    assert json.loads(result.content) == {"digest": "ff", "raw": "base64:/w==", "taken": None}


def test_an_iterator_that_was_read_on_the_way_is_not_sent_as_empty():
    with pytest.raises(ValueError, match="read twice"):
        to_json_text(Wallet(other={"first": iter([1]), "then": np.int64(2)}))


async def test_a_mask_that_fails_shows_nothing():
    class Broken(BaseModel):
        number: str = "4111111111"

        @field_serializer("number", when_used="json")
        def masked(self, number):
            raise KeyError("no key to mask with")

    result = await result_of(Broken())
    assert "4111111111" not in result.content
    assert "a serializer of `Broken` gives no JSON" in str(result.exception.__cause__)


class Lazy(BaseModel):
    items: Iterable[Any]


LAZILY = [
    (lambda item: {"items": (each for each in [item])}, lambda item: {"items": [item]}),
    (lambda item: [map(iter, [[item]])], lambda item: [[[item]]]),
    (lambda item: Slotted(iter([item])), lambda item: {"item": [item]}),
    (lambda item: Lazy(items=[item]), lambda item: {"items": [item]}),
]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("holding", "shape"), LAZILY)
async def test_an_orm_object_is_found_inside_an_iterator_and_other_items_are_sent(holding, shape):
    result = await result_of(holding(Member("ann", "hunter2")))
    assert "only through a declared result type" in str(result.exception.__cause__)
    assert json.loads((await result_of(holding(1))).content) == shape(1)


@pytest.mark.parametrize("holding", [lambda item: Page(items=[uuid4(), item]), Slotted, AsDataclass])
async def test_an_orm_object_is_found_inside_a_record(holding):
    result = await result_of([holding(1), holding(Member("ann", "hunter2"))])
    assert "only through a declared result type" in str(result.exception.__cause__)


def behind_a_computed_field(item):
    class Holder(BaseModel):
        @computed_field
        @property
        def item(self) -> Any:
            return item

    return Holder()


def behind_keys(item):
    return type("Holder", (), {"keys": lambda self: ["item"], "__getitem__": lambda self, key: item})()


def behind_model_dump(item):
    return type("Holder", (), {"model_dump": lambda self, by_alias: {"item": item}})()


@pytest.mark.parametrize("hold", [behind_a_computed_field, behind_keys, behind_model_dump])
async def test_an_orm_object_is_refused_in_what_a_value_computes(hold):
    held = hold([Member(name="ann", password="hash")])
    for returns in (Any, list[type(held)]):
        result = await result_of([held], returns)
        assert "hash" not in result.content and "`Member` is an ORM class" in str(result.exception.__cause__)
    assert (await result_of(hold([AsModel(name="ann")]))).content == '{"item":[{"name":"ann"}]}'


class Listed(MappedAsDataclass, Base):
    __tablename__ = "listed"
    name: str = mapped_column(String, primary_key=True)  # pydantic has no schema for `Mapped[str]`.
    __allow_unmapped__ = True


async def test_a_computed_field_may_declare_a_mapped_dataclass():
    class Holder(BaseModel):
        @computed_field
        @property
        def item(self) -> Listed:
            return Listed(name="ann")

    assert (await result_of(Holder(), Holder)).content == '{"item":{"name":"ann"}}'


async def test_a_value_that_computes_new_ones_without_end_is_refused():
    class Endless:
        def model_dump(self, by_alias):
            return [Endless()]

    assert "contains itself" in str((await result_of(Endless())).exception.__cause__)


async def test_no_code_is_run_of_what_a_model_leaves_out():
    class Client:
        keys = __getitem__ = None

    class Holder(BaseModel):
        client: Any = Field(exclude=True)
        item: Any

    assert (await result_of(Holder(client=[Client()], item=1))).content == '{"item":1}'
    held = behind_keys(Member(name="ann", password="hash"))
    assert (await result_of(Holder(client=held, item=held))).is_error
