import asyncio
import functools
import sqlite3
import threading
import traceback
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Literal, NewType, Protocol

import anyio
import pytest
from pydantic import BaseModel, Field

from skills_di import Depends, IgnoreDepends, Implicit, Toolbox, inject, scope, view_action
from skills_di.errors import CastError, DeclarationError, UnboundError, UsageError


def one():
    return 1


async def async_one():
    return 1


def yields_one():
    yield 1


async def async_yields_one():
    yield 1


class One(int):
    def __new__(cls):
        return super().__new__(cls, 1)


@dataclass
class Unhashable:
    value: int = 1

    def __call__(self):
        return self.value


def passed_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


LOADERS = [
    one,
    async_one,
    yields_one,
    async_yields_one,
    One,
    Unhashable(),
    Unhashable().__call__,
    functools.partial(max, 0, 1),
    passed_through(async_one),
    passed_through(yields_one),
    contextmanager(yields_one),
    asynccontextmanager(async_yields_one),
    Implicit[int]("one", default=1),
]


@pytest.mark.parametrize("loader", LOADERS)
async def test_any_callable_is_a_loader_or_a_replacement(loader):
    def zero():
        return 0

    @inject
    async def both(a: Annotated[int, IgnoreDepends(loader)], b: int = Depends(zero)):
        return a, b

    with scope({zero: loader}):
        assert await both() == (1, 1)


def test_the_caller_may_pass_any_parameter_and_its_loader_does_not_run():
    def never():
        raise AssertionError

    @inject
    def f(a, /, b=IgnoreDepends(never), *rest, c=Depends(one), d=Field(4), **more):
        return a, b, rest, c, d, more

    assert f(0, 2, 3, x=5) == (0, 2, (3,), 1, 4, {"x": 5})
    assert f(0, b=2, c=7, **{"not a name'": 1}) == (0, 2, (), 7, 4, {"not a name'": 1})
    with pytest.raises(TypeError, match="'a'"):
        f()


def test_a_loader_runs_once_a_call_unless_a_use_opts_out():
    counter = iter(range(100)).__next__

    def outer(n=Depends(counter)):
        return n

    @inject
    def f(fresh=Depends(counter, use_cache=False), a=Depends(counter), b=Depends(outer)):
        return fresh, a, b

    assert [f(), f()] == [(0, 1, 1), (2, 3, 3)]


def test_a_loader_takes_by_name_only_what_has_no_default():
    def account(number: int, role="guest"):
        return number, role

    @inject
    def f(number, role, found=IgnoreDepends(account)):
        return found

    assert f("7", role="admin") == (7, "guest")


class Point(BaseModel):
    x: int


class Readable(Protocol):
    def read(self): ...


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [(int, "42", 42), (int | None, "4", 4), (Point, {"x": "1"}, Point(x=1)), (NewType("Id", int), "3", 3)],
)
def test_cast_converts(hint, given, expected):
    @inject
    def f(cast: hint = Depends(lambda: given), raw: hint = Depends(lambda: given, cast=False)):
        return cast, raw

    assert f() == (expected, given)


@pytest.mark.parametrize(
    ("hint", "given"), [(list[int], [1]), (Point, Point(x=1)), (Readable, object()), (sqlite3.Connection, object())]
)
def test_an_instance_or_a_stand_in_is_never_copied(hint, given):
    @inject
    def f(value: hint = Depends(lambda: given)):
        return value

    assert f() is given


@pytest.mark.parametrize("hint", [int, Literal["a"], Point])
def test_a_failed_cast_does_not_show_the_value(hint):
    value = "hunter" + "2"

    @inject
    def f(key: hint = IgnoreDepends(lambda: value)): ...

    with pytest.raises(CastError, match="`key` of `f`") as caught:
        f()
    assert value not in "".join(traceback.format_exception(caught.value))


def ping(x: "Annotated[int, Depends(pong)]"): ...
def pong(y: "Annotated[int, Depends(ping)]"): ...


def test_a_cycle_is_drawn():
    @view_action
    def tool(z: int = IgnoreDepends(ping)): ...

    with pytest.raises(DeclarationError, match=r"(?s)cycle.*tool\(z\).*-> ping\(x\).*-> pong\(y\).*-> ping"):
        Toolbox(tools=[tool])


def test_an_unbound_implicit_is_drawn_with_the_fix():
    owner = Implicit[int]("owner")

    def connect(who=IgnoreDepends(owner)): ...

    @inject
    def visits(db=IgnoreDepends(connect)): ...

    with pytest.raises(UnboundError) as caught:
        visits()
    lines = str(caught.value).splitlines()
    assert lines[0] == "`visits` needs `owner`, which is not bound."
    assert lines[2].split()[0] == "visits(db)" and "test_resolution.py:" in lines[2]
    assert lines[3].startswith("      -> connect(who)")
    assert lines[4] == "        -> Implicit `owner`, no default"
    assert "owner.bind(...)" in lines[6]


def test_a_sync_function_called_directly_cannot_have_an_async_loader():
    @view_action
    def f(x: int = IgnoreDepends(async_one)): ...

    with pytest.raises(UsageError, match="async loader `async_one`"):
        f()


def recorder(log, name, fails=False):
    def loader():
        try:
            yield name
        except BaseException as error:
            log.append((name, type(error)))
            return  # Swallowing the error must not turn the call into a success.
        if fails:
            raise OSError("commit failed")
        log.append((name, None))

    return loader


@pytest.mark.parametrize(
    ("body_fails", "commit_fails", "raised", "seen"),
    [(True, False, KeyError, [("b", KeyError), ("a", KeyError)]), (False, True, OSError, [("a", OSError)])],
)
def test_generators_close_in_reverse_and_see_failures(body_fails, commit_fails, raised, seen):
    log = []

    @inject
    def f(a=Depends(recorder(log, "a")), b=Depends(recorder(log, "b", commit_fails))):
        if body_fails:
            raise KeyError

    with pytest.raises(raised):
        f()
    assert log == seen


@pytest.mark.parametrize("cancelled_in", ["body", "clean-up"])
async def test_clean_up_finishes_however_often_the_call_is_cancelled(cancelled_in):
    reached, log = asyncio.Event(), []

    async def resource():
        try:
            yield
        finally:
            reached.set()
            for _ in range(20):
                await asyncio.sleep(0)
            log.append("closed")

    @inject
    async def f(_=Depends(resource)):
        if cancelled_in == "body":
            reached.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(f())
    await reached.wait()
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled() and log == ["closed"]


async def test_clean_up_finishes_in_a_cancelled_anyio_scope():
    log = []

    async def resource():
        try:
            yield
        finally:
            await asyncio.sleep(0.01)
            log.append("closed")

    @inject
    async def f(_=Depends(resource)):
        cancel_scope.cancel()
        await asyncio.Event().wait()

    with anyio.CancelScope() as cancel_scope:
        await f()
    assert log == ["closed"]


async def test_sync_loaders_run_inline_unless_blocking_and_their_writes_are_seen():
    variable, threads = ContextVar("variable", default=None), []

    def blocking():
        token = variable.set("set")
        threads.append(threading.get_ident())
        yield
        threads.append(threading.get_ident())
        variable.reset(token)

    @inject
    async def f(here=Depends(threading.get_ident), _=Depends(blocking, blocking=True)):
        return here, variable.get()

    assert await f() == (threading.get_ident(), "set")
    assert threads[0] == threads[1] != threading.get_ident()
    assert variable.get() is None


async def test_injected_generators_keep_their_loaders_open_until_they_end():
    log = []

    @contextmanager
    @inject
    def sync(name=Depends(recorder(log, "sync"))):
        yield name

    @asynccontextmanager
    @inject
    async def asynchronous(name=Depends(recorder(log, "async"))):
        yield name

    with pytest.raises(KeyError), sync() as first:
        async with asynchronous() as second:
            assert (first, second, log) == ("sync", "async", [])
            raise KeyError
    assert log == [("async", KeyError), ("sync", KeyError)]


def test_tracebacks_show_the_generated_plan():
    @inject
    def f(x=Depends(lambda: 1 / 0)): ...

    with pytest.raises(ZeroDivisionError) as caught:
        f()
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [frame.line[:4] for frame in frames if "skills-di plan" in frame.filename] == ["v0 ="]


def test_a_marker_takes_a_loader_not_its_result():
    with pytest.raises(DeclarationError, match="without calling it"):
        Depends(one())
