import enum
import functools
import json
import sqlite3
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field
from typing_extensions import Doc, TypeAliasType, TypedDict

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    Provider,
    SkillSet,
    Tool,
    Toolbox,
    inject,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError

who = Implicit[int]("who", default=7)


async def run(tool, **arguments):
    box = Toolbox(tools=[tool])
    result = await box.call(next(iter(box.tools)), arguments)
    assert not result.is_error, result
    return result.value


DOCSTRINGS = {
    "google": "Find.\n\nMore.\n\nArgs:\n    topic: What to\n        find.\n    owner (int): The tenant,\n        hush.",
    "numpy": "Find.\n\nMore.\n\nParameters\n----------\nowner : int\n    hush\ntopic : str\n    What to find.",
    "rest": "Find.\n\nMore.\n\n:param int owner: hush\n:type owner: int\n:param topic: What to find.",
}


@pytest.mark.parametrize("docstring", DOCSTRINGS.values(), ids=DOCSTRINGS)
def test_docstrings_describe_visible_parameters_only(docstring):
    def find(topic: str, owner: int = IgnoreDepends(who)): ...

    find.__doc__ = docstring
    assert Toolbox(tools=[find]).schemas()[0]["function"] == {
        "name": "find",
        "description": "Find.\n\nMore.",
        "parameters": {
            "type": "object",
            "properties": {"topic": {"type": "string", "description": "What to find."}},
            "required": ["topic"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize(
    "docstring",
    ["Args:\n    owner: hush", "Find.\n\nInputs:\n- owner: hush", "Find.\nArgs:\n    topic: a\n      owner: hush"],
)
def test_a_hidden_parameter_leaves_no_trace_even_in_a_malformed_docstring(docstring):
    class Tenant(BaseModel):
        hush: int

    def find(topic: str, owner: Tenant = IgnoreDepends(who)): ...

    find.__doc__ = docstring
    text = json.dumps(Toolbox(tools=[find]).schemas())
    assert not any(word in text for word in ("owner", "hush", "Tenant"))


async def test_annotated_metadata_and_field_defaults():
    def f(
        a: Annotated[int, Doc("An a."), Field(gt=0)],
        b: list[int] = Field(default_factory=list, description="A b."),
        from_: Annotated[str, Field(alias="from")] = "here",
    ):
        return a, b, from_

    schema = Tool.from_function(f).parameters
    assert schema["required"] == ["a"]
    assert schema["properties"]["a"] == {"type": "integer", "exclusiveMinimum": 0, "description": "An a."}
    assert schema["properties"]["from"]["default"] == "here"
    assert await run(f, a=1, **{"from": "there"}) == (1, [], "there")


@pytest.mark.parametrize(
    "name",
    "stack nested func config args kwargs schema model_config _x title self run scope v0 c3 properties".split(),  # noqa: SIM905
)
async def test_no_parameter_name_is_reserved(name):
    namespace = {}
    exec(f"def tool({name}: int): return {name}", namespace)
    box = Toolbox(tools=[tool_method(namespace["tool"])])
    assert box.tools["tool"].parameters["properties"] == {name: {"type": "integer"}}
    assert (await box.call("tool", {name: "1"})).value == 1
    refused = await box.call("tool", {name: "x"})
    assert refused.is_error and f"- {name}: Input should be a valid integer" in refused.content


class Tree(BaseModel):
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Colour(enum.Enum):
    RED = "red"


class Pair(TypedDict):
    left: int


@dataclass
class Span:
    start: date


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (Tree, {"children": [{}]}, Tree(children=[Tree()])),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog")),
        (Colour, "red", Colour.RED),
        (Annotated[date, Field(strict=True)], "2027-01-02", date(2027, 1, 2)),
        (Pair, {"left": 1}, {"left": 1}),
        (Span, {"start": "2027-01-02"}, Span(date(2027, 1, 2))),
        (dict[str, int], {"a": 1}, {"a": 1}),
    ],
)
async def test_rich_types_have_valid_schemas(hint, sent, expected):
    def f(value: hint):
        return value

    jsonschema.validate({"value": sent}, Tool.from_function(f).parameters)
    assert await run(f, value=sent) == expected


async def test_partials_objects_wrappers_and_positional_only_parameters():
    def add(a: int, b: int = 2, /, *, key: str = "", me: int = IgnoreDepends(who)):
        """Add.

        Args:
            key: hush
        """
        return a + b + me, key

    class Adder:
        """Add too."""

        async def __call__(self, a: int, me: int = IgnoreDepends(who)):
            return a + me

    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs)

        return wrapper

    for bound in (functools.partial(add, 1, key="k"), functools.partial(tool_method(add), 1, key="k")):
        tool = Tool.from_function(bound)
        assert (tool.name, tool.description, list(tool.parameters["properties"])) == ("add", "Add.", ["b"])
        assert await run(bound, b=3) == (11, "k")
    assert await run(add, a=1) == (10, "")
    assert await run(Adder(), a=1) == 8 and Tool.from_function(Adder()).description == "Add too."
    assert await run(doubled(view_action(add)), a=1) == await run(view_action(doubled(add)), a=1) == (10, "") * 2


@pytest.mark.parametrize("order", ["tsi", "tis", "sti", "sit", "its", "ist"])
async def test_decorators_go_in_any_order(order):
    provider = Provider()
    provider.override(who, lambda: 8)
    decorators = {"t": view_action(name="named"), "s": staticmethod, "i": inject(dependency_provider=provider)}

    def method(me: int = IgnoreDepends(who)):
        return me

    skill = type("Skill", (SkillSet,), {"method": functools.reduce(lambda f, d: decorators[d](f), order, method)})
    assert (await Toolbox(skills=[skill]).call("named")).value == skill.method() == skill().method() == 8


class Parent(SkillSet):
    """Inherited instructions."""

    @view_action
    def inherited(self):
        return self.token

    @view_action
    def withdrawn(self): ...

    @classmethod
    @tool_method
    def of_class(cls):
        return cls.__name__

    @property
    def exploding(self):
        raise AssertionError


@dataclass
class AsDataclass(Parent):
    token: str = field(default="hush")

    def withdrawn(self): ...


class AsModel(Parent, BaseModel):
    token: str = "hush"

    def withdrawn(self): ...


@pytest.mark.parametrize("skill", [AsDataclass, AsModel])
async def test_a_skill_exposes_decorated_methods_and_nothing_else(skill):
    box = Toolbox(skills=[skill, skill(token="other").prefixed("b"), skill.prefixed("c")])
    assert sorted(box.tools) == sorted(p + n for p in ("", "b_", "c_") for n in ("inherited", "of_class"))
    assert box.instructions == "Inherited instructions."
    assert [(await box.call(n)).value for n in ("inherited", "b_inherited", "of_class")] == [
        "hush",
        "other",
        skill.__name__,
    ]


def test_a_clash_names_both_owners_and_adds_nothing():
    box = Toolbox(tools=[view_action(name="of_class")(lambda: 1)])
    with pytest.raises(DeclarationError, match=r"`of_class`.*<lambda>.*AsModel.*prefixed"):
        box.add(AsModel)
    assert list(box.tools) == ["of_class"]


async def test_a_marker_in_a_type_alias_is_hidden():
    Me = TypeAliasType("Me", Annotated[int, IgnoreDepends(who)])

    def f(me: Me):
        return me

    assert Tool.from_function(f).parameters["properties"] == {} and await run(f) == 7


@dataclass
class Smuggler:
    me: int = IgnoreDepends(who)


class AnnotatedSmuggler(BaseModel):
    me: Annotated[int, IgnoreDepends(who)]


key = Implicit[str]("key", secret=True)


def no_schema(db: sqlite3.Connection = Depends(who)): ...
def secret_below(x: str = Depends(lambda k=IgnoreDepends(key): k)): ...
def optional_marker(me: Annotated[int, IgnoreDepends(who)] | None = None): ...
def in_a_dataclass(query: list[Smuggler]): ...
def in_a_model(query: AnnotatedSmuggler): ...
def two_markers(me: Annotated[int, IgnoreDepends(who)] = Depends(who)): ...
def hidden_by_name(me: int = IgnoreDepends(who), x: int = IgnoreDepends(lambda me: me)): ...
def two_named_alike(a: int = IgnoreDepends(who), b: int = IgnoreDepends(Implicit[int]("who"))): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (no_schema, "`db`.*no JSON Schema.*IgnoreDepends"),
        (secret_below, "(?s)secret `key`.*IgnoreDepends"),
        (optional_marker, "marker inside"),
        (in_a_dataclass, "marker inside"),
        (in_a_model, "marker inside"),
        (two_markers, "more than one marker"),
        (hidden_by_name, "not a visible argument"),
        (two_named_alike, "two different implicits"),
        (generator, "generator"),
        (lambda: 1, "name="),
        (Parent.inherited, "needs an instance"),
        (tool_method(name="pay", approval=lambda amount: True)(lambda total: 1), "predicate.*needs `amount`"),
        (sqlite3.Row, "not a SkillSet"),
        (42, "callable"),
    ],
)
def test_an_unsound_declaration_is_refused_with_the_reason(tool, message):
    with pytest.raises(DeclarationError, match=message):
        Toolbox(tools=[tool])


def bare_implicit(me: int = who): ...
def annotated_implicit(me: Annotated[int, who]): ...
def getter(k: str = Depends(key.get)): ...


@dataclass
class MarkedField(SkillSet):
    me: int = IgnoreDepends(who)


@pytest.mark.parametrize("item", [bare_implicit, annotated_implicit, getter, MarkedField])
def test_a_near_miss_of_a_marker_is_refused(item):
    with pytest.raises(DeclarationError, match=r"IgnoreDepends|not injected"):
        Toolbox().add(item)


@pytest.mark.parametrize("predicate", [lambda amount=0: amount > 9, lambda **arguments: bool(arguments)])
def test_a_predicate_that_would_never_get_its_argument_is_refused(predicate):
    with pytest.raises(DeclarationError, match="Remove"):
        Toolbox(tools=[tool_method(name="pay", approval=predicate)(lambda amount: 1)])


def fetch(token: str, topic: str = "t", host: str = ""):
    return token, topic, host


def named(call):
    return functools.update_wrapper(call, fetch)


def wrapping(call):
    return functools.wraps(call)(lambda *args, **kwargs: call(*args, **kwargs))


@pytest.mark.parametrize(
    "tool",
    [
        named(functools.partial(fetch, "hush", host="hush")),
        wrapping(named(functools.partial(fetch, token="hush", host="hush"))),
        functools.partial(named(functools.partial(fetch, token="hush")), host="hush"),
        functools.partial(view_action(functools.partial(fetch, host="hush")), "hush"),
    ],
)
async def test_what_a_partial_binds_stays_hidden_under_any_wrapping(tool):
    assert list(Tool.from_function(tool).parameters["properties"]) == ["topic"]
    assert await run(tool, topic="x") == ("hush", "x", "hush")


@pytest.mark.parametrize(
    "docstring",
    [
        "Erase.\n\nArgs:\n    topic: A topic.\n\nReturns:\n    Nothing.\n\nWarning:\n    It is final.",
        "Erase.\n\nParameters\n----------\ntopic : str\n    A topic.\n\nWarning\n-------\nIt is final.",
        "Erase.\n\n:param topic: A topic.\n:returns: Nothing.\n\nIt is final.",
    ],
)
def test_prose_after_the_parameters_reaches_the_model(docstring):
    def erase(topic: str): ...

    erase.__doc__ = docstring
    description = Tool.from_function(erase).description
    assert description.endswith("It is final.") and "topic" not in description and "Nothing" not in description


@pytest.mark.parametrize("function", ["def add(a: int, b: int): ...", "def add(a=IgnoreDepends(who), b: int = 0): ..."])
def test_a_method_with_no_self_is_refused_and_a_static_one_is_not(function):
    exec(function, namespace := {"IgnoreDepends": IgnoreDepends, "who": who})
    tool = view_action(namespace["add"])
    with pytest.raises(DeclarationError, match=r"no `self`, so `a` would get the instance.*staticmethod"):
        Toolbox(skills=[type("Sums", (SkillSet,), {"add": tool})])
    assert "add" in Toolbox(skills=[type("Sums", (SkillSet,), {"add": staticmethod(tool)})]).tools
