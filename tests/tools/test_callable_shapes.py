"""Every shape of callable, as a tool and as a loader, either works or is refused when it is declared."""

import asyncio
import functools
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Generic, TypeVar, Unpack

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    SkillSet,
    Tool,
    Toolbox,
    inject,
    lifetime,
    scope,
    tool_method,
)
from skills_di.errors import CastError, DeclarationError
from skills_di.testing import ScriptedModel, call

T = TypeVar("T")
tenant = Implicit[str]("tenant", identity=True)
WHO = IgnoreDepends(tenant)


def plain(n: int, who: str = WHO):
    return {"n": n, "who": who}


async def coroutine(n: int, who: str = WHO):
    return plain(n, who)


def generator(n: int, who: str = WHO):
    yield plain(n, who)


async def async_generator(n: int, who: str = WHO):
    yield plain(n, who)


def unmarked(n: int, who: str):
    return plain(n, who)


def variadic(n: int, /, *args, who: str = WHO, **kwargs):
    return plain(n, who) | dict(enumerate(args)) | kwargs


def marked_variadic(n: int, **kwargs: Annotated[str, WHO]):
    return kwargs


def with_field(n: int = Field(1), who: str = WHO):
    return plain(n, who)


def with_required_field(n: int = Field(gt=0), who: str = WHO):
    return plain(n, who)


def wrapped(shape):
    return functools.wraps(shape)(lambda *args, **kwargs: shape(*args, **kwargs))


def bare_wrapper(shape):
    def wrapper(*args, **kwargs):
        return shape(*args, **kwargs)

    return wrapper


def callable_object(decorate, function):
    return type("Object", (), {"__call__": decorate(function)})()


class Methods:
    def sync(self, n: int, who: str = WHO):
        return plain(n, who)

    async def later(self, n: int, who: str = WHO):
        return plain(n, who)

    def yields(self, n: int, who: str = WHO):
        yield plain(n, who)

    async def yields_later(self, n: int, who: str = WHO):
        yield plain(n, who)

    of_class = classmethod(later)
    static = staticmethod(coroutine)
    partial = functools.partialmethod(sync)
    dispatching = functools.singledispatchmethod(sync)


class Repository(dict, Generic[T]):
    def __init__(self, n: int, who: "str" = WHO):
        super().__init__(plain(n, who))


class Meta(type):
    def __call__(cls, *args, **kwargs):
        return super().__call__(*args, **kwargs)


class WithMetaclass(Repository, metaclass=Meta):
    pass


class WithNew(Repository):
    def __new__(cls, *args, **kwargs):
        return super().__new__(cls)


@dataclass
class Record(Generic[T]):
    n: int
    who: str = WHO


class Model(BaseModel, Generic[T]):
    n: T
    who: str = WHO


@dataclass
class Unfilled:
    n: int
    who: str = field(default=WHO, init=False)


@dataclass
class Holder:
    who: str = WHO

    def __call__(self, n: int):
        return plain(n, self.who)


dispatching = functools.singledispatch(plain)
unevenly_dispatching = functools.singledispatch(unmarked)
unevenly_dispatching.register(int, plain)

WORKS, YIELDS, CACHED = (None, None), ("is a generator", None), ("is under a cache",) * 2
SHAPES = {
    "function": (plain, WORKS),
    "coroutine": (coroutine, WORKS),
    "generator": (generator, YIELDS),
    "async generator": (async_generator, YIELDS),
    "manager": (contextmanager(generator), YIELDS),
    "async manager": (asynccontextmanager(async_generator), YIELDS),
    "manager over inject": (contextmanager(inject(generator)), YIELDS),
    "inject over manager": (wrapped(inject(contextmanager(generator))), YIELDS),
    "inject over async manager": (wrapped(inject(asynccontextmanager(async_generator))), YIELDS),
    "partial of a manager": (functools.partial(asynccontextmanager(async_generator)), YIELDS),
    "manager of the wrong kind": (contextmanager(async_generator), ("Use @asynccontextmanager",) * 2),
    "async manager of the wrong kind": (asynccontextmanager(generator), ("Use @contextmanager",) * 2),
    "manager already made": (contextmanager(generator)(1), ("without calling it",) * 2),
    "object": (callable_object(wrapped, Methods.sync), WORKS),
    "async object": (callable_object(wrapped, Methods.later), WORKS),
    "manager object": (callable_object(contextmanager, Methods.yields), YIELDS),
    "async manager object": (callable_object(asynccontextmanager, Methods.yields_later), YIELDS),
    "object with a marked field": (Holder(), ("as its attribute `who`",) * 2),
    "method": (Methods().later, WORKS),
    "class method": (Methods.of_class, WORKS),
    "static method": (Methods.static, WORKS),
    "staticmethod object": (staticmethod(coroutine), WORKS),
    "partialmethod": (Methods().partial, WORKS),
    "class": (Repository, WORKS),
    "generic class": (Repository[int], WORKS),
    "generic dataclass": (Record[int], WORKS),
    "generic model": (Model[int], WORKS),
    "annotated generic": (Annotated[Record[int], "note"], WORKS),
    "partial of a generic": (functools.partial(Record[int]), WORKS),
    "metaclass": (WithMetaclass, WORKS),
    "__new__": (WithNew, WORKS),
    "field outside __init__": (Unfilled, ("as its attribute `who`",) * 2),
    "wrapper": (wrapped(coroutine), WORKS),
    "wrapper of positions": (functools.wraps(plain)(lambda *args: plain(*args)), WORKS),
    "wrapper without wraps": (bare_wrapper(plain), ("functools.wraps",) * 2),
    "lru_cache": (functools.lru_cache(plain), WORKS),
    "cached coroutine": (functools.lru_cache(coroutine), CACHED),
    "cached generator": (functools.cache(generator), CACHED),
    "cached async generator": (functools.cache(async_generator), CACHED),
    "cached manager": (functools.cache(contextmanager(generator)), CACHED),
    "wrapped cache": (wrapped(functools.cache(coroutine)), CACHED),
    "cached object": (callable_object(functools.cache, Methods.later), CACHED),
    "marker bound by name": (functools.partial(unmarked, who=WHO), WORKS),
    "marker bound by position": (functools.partial(plain, WHO), ("bound by a partial",) * 2),
    "singledispatch": (dispatching, WORKS),
    "uneven singledispatch": (unevenly_dispatching, ("on the main function too",) * 2),
    "singledispatchmethod": (Methods().dispatching, ("singledispatchmethod",) * 2),
    "catch-alls": (variadic, WORKS),
    "marker on **kwargs": (marked_variadic, ("not one value",) * 2),
    "required Field": (with_required_field, WORKS),
    "marked class attribute": (type("Marked", (), {"who": WHO}), ("as its attribute `who`",) * 2),
    "Field default": (with_field, WORKS),
}


def box_with(shape, role):
    if role == "tool":
        return Toolbox(tools=[Tool.from_function(shape)])

    def sync(n: int, value=IgnoreDepends(shape)):
        return value

    async def later(n: int, value=IgnoreDepends(shape)):
        return value

    return Toolbox(tools=[sync if role == "loader" else later])


@pytest.mark.parametrize("role", ["tool", "loader", "loader of an async tool"])
@pytest.mark.parametrize("name", SHAPES)
async def test_a_shape_works_for_each_tenant_or_is_refused(name, role):
    shape, refusals = SHAPES[name]
    if refusal := refusals[role != "tool"]:
        with pytest.raises(DeclarationError, match=refusal):
            box_with(shape, role)
        return
    box = box_with(shape, role)
    (tool,) = box.tools
    assert list(box.tools[tool].parameters["properties"]) == ["n"]
    for who in ("ann", "bob", "ann"):
        with scope([tenant.bind(who)]):
            assert (await box.call(tool, {"n": 1})).content == f'{{"n":1,"who":"{who}"}}'


async def test_an_injected_manager_keeps_its_loaders_open_for_the_block():
    events = []

    def connection():
        try:
            yield "db"
        finally:
            events.append("closed")

    @inject
    @contextmanager
    def sync(db=IgnoreDepends(connection)):
        yield db

    @inject
    @asynccontextmanager
    async def later(db=IgnoreDepends(connection)):
        yield db

    with sync() as db:
        events.append(db)
    with pytest.raises(KeyError):
        async with later() as db:
            events.append(db)
            raise KeyError
    assert events == ["db", "closed"] * 2


async def test_a_generic_class_keeps_its_lifetime():
    @lifetime("agent")
    class Pool(Generic[T]):
        pass

    def f(pool=IgnoreDepends(Pool[int])):
        return pool

    async with Toolbox(tools=[f]) as box:
        first, second = (await box.call("f")).value, (await box.call("f")).value
    assert isinstance(first, Pool) and first is second


@pytest.mark.parametrize(
    ("loader", "advice"), [(lambda: coroutine(1), "awaits it"), (lambda: contextmanager(generator)(1), "enter it")]
)
def test_a_value_that_was_not_awaited_or_entered_is_no_stand_in(loader, advice):
    @inject
    def f(value: Methods = IgnoreDepends(loader)):
        return value

    with pytest.raises(CastError, match=advice):
        f()


async def test_typed_extras_are_validated_and_never_replace_a_hidden_or_bound_value():
    def search(text: str, who: str = WHO, **filters: int):
        return [text, who, filters]

    box = Toolbox(tools=[functools.partial(search, shop=7)], scopes=[tenant.bind("ann")])
    assert box.tools["search"].parameters["additionalProperties"] == {"type": "integer"}
    result = await box.call("search", {"text": "a", "size": "2", "not a name": 3})
    assert result.value == ["a", "ann", {"shop": 7, "size": 2, "not a name": 3}]
    assert "- size: Input should be a valid integer" in (await box.call("search", {"text": "a", "size": "x"})).content
    for name in ("who", "shop"):
        assert f"Unknown argument: `{name}`" in (await box.call("search", {"text": "a", name: 1})).content


async def test_an_approval_predicate_sees_the_extras():
    @tool_method(approval=lambda changes: "price" in changes)
    def update(**changes: int):
        return changes

    box = Toolbox(tools=[update])
    assert (await box.call("update", {"stock": 1})).value == {"stock": 1}
    assert "approv" in (await box.call("update", {"price": 1})).content


async def test_extras_are_shown_for_approval_and_then_passed():
    ran = []

    @tool_method(approval=True)
    def update(item: str, **changes: int):
        ran.append((item, changes))

    model = ScriptedModel([call("update", item="a", price="2")], "done")
    session = SkillsAgent(model=model, tools=[update]).session()
    with pytest.raises(ApprovalRequired) as paused:
        await session.answer("go")
    (pending,) = paused.value.pending
    assert pending.arguments == {"item": "a", "price": 2}
    await session.approve(pending.id)
    await session.resume()
    assert ran == [("a", {"price": 2})]


def test_a_skill_does_not_silently_lose_a_dispatching_tool():
    class Skill(SkillSet):
        find = functools.singledispatchmethod(tool_method(Methods.sync))

    with pytest.raises(DeclarationError, match=r"`Skill\.find` is a singledispatchmethod"):
        Toolbox(skills=[Skill])


class Filters(TypedDict):
    size: int


def unpacking(**filters: Unpack[Filters]):
    return filters


@functools.cache
def cached_total(numbers: list[int]):
    return sum(numbers)


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        (lambda text, **filters: text, "Give it a type"),
        (lambda **kwargs: kwargs, "Give it a type"),
        (lambda *numbers: numbers, "Take a list"),
        (unpacking, "as one parameter"),
        (cached_total, "Take a tuple"),
    ],
)
def test_parameters_that_no_call_could_fill_are_refused(shape, advice):
    with pytest.raises(DeclarationError, match=advice):
        box_with(tool_method(shape, name="f"), "tool")


@pytest.mark.parametrize("shape", [lambda **kwargs: "ok", lambda text="", *rest: "ok"])
async def test_variadics_that_the_body_never_reads_take_nothing(shape):
    box = box_with(tool_method(shape, name="f"), "tool")
    assert (await box.call("f")).content == "ok"
    assert "Unknown argument: `size`" in (await box.call("f", {"size": 1})).content


async def test_extras_never_reach_a_keyword_that_a_wrapper_reads():
    def defaulting(name, function):
        @functools.wraps(function)
        def wrapper(**kwargs):
            kwargs.setdefault(name, "ann")
            return "everything" if kwargs.pop("as_admin", "") else function(**kwargs)

        return wrapper

    def search(**filters: str):
        return filters

    box = Toolbox(tools=[defaulting("owner", search)])
    assert (await box.call("search", {"size": "L"})).value == {"size": "L", "owner": "ann"}
    for name in ("owner", "as_admin"):
        assert f"Unknown argument: `{name}`" in (await box.call("search", {name: "bob"})).content


@functools.wraps(coroutine)
def blocking(*args, **kwargs):
    return asyncio.run(coroutine(*args, **kwargs))


@functools.wraps(coroutine)
def blocking_outside_a_loop(*args, **kwargs):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(coroutine(*args, **kwargs))
    return coroutine(*args, **kwargs)


@pytest.mark.parametrize("role", ["tool", "loader"])
@pytest.mark.parametrize("shape", [blocking, functools.cache(blocking), blocking_outside_a_loop])
async def test_a_sync_wrapper_may_run_its_async_function_itself(shape, role):
    box = box_with(shape, role)
    (tool,) = box.tools
    for who in ("ann", "bob", "ann"):
        with scope([tenant.bind(who)]):
            assert (await box.call(tool, {"n": 1})).value == {"n": 1, "who": who}


async def test_an_untyped_parameter_gets_the_coroutine_or_manager_that_a_plain_loader_returns():
    async def f(
        later=IgnoreDepends(lambda: coroutine(1, "ann")),
        manager=IgnoreDepends(lambda: contextmanager(generator)(2, "bob")),
    ):
        with manager as entered:
            return [await later, entered]

    assert (await Toolbox(tools=[f]).call("f")).value == [{"n": 1, "who": "ann"}, {"n": 2, "who": "bob"}]
