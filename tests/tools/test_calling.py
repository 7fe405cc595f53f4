import asyncio
import json
import sqlite3
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillSet,
    Toolbox,
    ToolError,
    current_call,
    scope,
    tool_method,
    view_action,
)
from skills_di.errors import ScopeMismatch, UnboundError, UsageError

tenant = Implicit[int]("tenant", identity=True)
unit = Implicit[str]("unit")
raw = ContextVar("raw")


@view_action
def echo(items: list[int] = (), text: str = "default", note: str | None = "note", anything: object = None):
    return [list(items), text, note]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        *((empty, [[], "default", "note"]) for empty in ("", " \n", "null", None, {}, '""')),
        (json.dumps(json.dumps({"text": "x"})), [[], "x", "note"]),
        ({"items": "[1, 2]", "text": "[3]"}, [[1, 2], "[3]", "note"]),
        ({"text": None, "note": None}, [[], "default", None]),
    ],
)
async def test_arguments_as_models_send_them(sent, expected):
    assert (await Toolbox(tools=[echo]).call("echo", sent)).value == expected


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        ('{"text": "cut', "not valid JSON"),
        ('{"items": [NaN]}', "NaN"),
        ('{"anything": 1e999}', "too large"),
        ("[1]", "JSON object"),
        ({"items": [1, "x"]}, "items.1: Input should be a valid integer"),
        ({"text": "é" * 600_000}, "1,048,576 bytes"),
        (json.dumps({"text": "x" * 1_100_000}), "1,048,576 bytes"),
        ('{"anything":' + "[" * 64 + "]" * 64 + "}", "64 levels"),
        ("[" * 100_000, "64 levels"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_bad_arguments_are_refused_with_the_reason(sent, told):
    result = await Toolbox(tools=[echo]).call("echo", sent)
    assert result.is_error and told in result.content and len(result.content) < 300


async def test_the_deepest_allowed_arguments_pass():
    assert not (await Toolbox(tools=[echo]).call("echo", '{"anything":' + "[" * 63 + "]" * 63 + "}")).is_error


async def test_an_unknown_tool_lists_the_nearest_names_on_offer():
    result = await Toolbox(tools=[echo, tool_method(name="echo_write")(lambda: 1)], read_only=True).call("ecko")
    assert result.is_error and result.content.endswith("The nearest names are: echo.")


@pytest.mark.parametrize("loader", [unit, lambda: None, lambda: unit.get(), lambda: raw.get()])
async def test_with_nothing_in_scope_the_model_is_asked_and_no_hidden_loader_runs(loader):
    ran = []

    @view_action
    def f(db=IgnoreDepends(lambda: ran.append(1)), name: str = Depends(loader)):
        return name

    box = Toolbox(tools=[f])
    assert "name: Field required" in (await box.call("f", {})).content
    assert "name: Input should be" in (await box.call("f", {"name": 1})).content
    assert ran == []
    assert (await box.call("f", {"name": "sent"})).value == "sent"


async def test_a_hidden_loader_takes_the_final_value_of_a_visible_one():
    @view_action
    def f(name: Annotated[str, Depends(unit)] = "fallback", found=IgnoreDepends(lambda name: name.upper())):
        return found

    box = Toolbox(tools=[f])
    assert (await box.call("f")).value == "FALLBACK"
    assert (await box.scoped([unit.bind("km")]).call("f")).value == "KM"
    assert (await box.call("f", {"name": "sent"})).value == "SENT"


async def test_an_unbound_hidden_value_never_falls_back_to_the_model():
    result = await Toolbox(tools=[view_action(name="f")(lambda u=IgnoreDepends(unit): u)]).call("f")
    assert result.content == "Error: the tool failed." and isinstance(result.exception, UnboundError)


class Model(BaseModel):
    day: date


@dataclass
class Record:
    text: str


def a_row():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    try:
        return db.execute("select 1 as n").fetchone()
    finally:
        db.close()


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, "null"),
        (Model(day=date(2027, 1, 2)), '{"day":"2027-01-02"}'),
        (b"text", "text"),
        ([b"\xff"], '["base64:/w=="]'),
        ([float("nan")], '["NaN"]'),
        ("a\ud800b", "a\ufffdb"),
        (Record("\ud800"), '{"text":"\ufffd"}'),
        ([a_row()], '[{"n":1}]'),
        ("x" * 31, "x" * 30 + "\n[cut: the first 30 of 31 characters are shown]"),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_results_become_valid_text(value, content):
    result = await Toolbox(tools=[view_action(name="f")(lambda: value)], limits=Limits(result_chars=30)).call("f")
    assert (result.content, result.is_error) == (content, False) and result.value is value


async def test_a_result_with_no_json_form_is_an_error_and_its_repr_is_not_sent():
    result = await Toolbox(tools=[view_action(name="f")(lambda: threading.Lock())]).call("f")
    assert result.is_error and "the tool ran" in result.content and "lock" not in result.content
    assert isinstance(result.exception, UsageError)


@pytest.mark.parametrize("error", [KeyError("detail"), StopIteration(), SystemExit(2), asyncio.CancelledError()])
async def test_any_other_exception_is_logged_and_not_sent(error, caplog):
    def blocks():
        raise error

    async def awaits():
        raise error

    box = Toolbox(tools=[blocks, awaits])
    assert [(await box.call(name)).content for name in box.tools] == ["Error: the tool failed."] * 2
    assert caplog.text.count("raise error") >= 2


async def test_a_sync_tool_has_one_thread_even_with_async_loaders():
    threads, tasks = [], []

    def connect():
        threads.append(threading.current_thread())
        raw.set("from a sync loader")
        yield
        threads.append(threading.current_thread())

    async def fetch(_=IgnoreDepends(connect)):
        tasks.append(asyncio.current_task())
        yield raw.get()
        tasks.append(asyncio.current_task())

    def tool(seen=IgnoreDepends(fetch)):
        threads.append(threading.current_thread())
        return seen

    assert (await Toolbox(tools=[tool]).call("tool")).value == "from a sync loader"
    assert len(threads) == 3 and len(set(threads)) == 1 and threads[0].name.startswith("skills-di")
    assert tasks[0] is tasks[1]


def transaction(log):
    def loader():
        try:
            yield
        except BaseException as error:
            log.append(TimeoutError if isinstance(error, TimeoutError) else type(error))
            raise
        log.append("commit")

    return loader


async def test_an_async_write_that_times_out_rolls_back_and_is_reported_unknown():
    log = []

    @tool_method(timeout=0.01)
    async def write(_=IgnoreDepends(transaction(log))):
        await asyncio.Event().wait()

    result = await Toolbox(tools=[write]).call("write")
    assert "outcome unknown" in result.content and log == [TimeoutError]


@pytest.mark.parametrize("async_loader", [False, True])
@pytest.mark.parametrize("ending", [TimeoutError, asyncio.CancelledError])
async def test_a_stopped_sync_write_keeps_its_resources_and_holds_later_calls(ending, async_loader, monkeypatch):
    monkeypatch.setattr("skills_di.injection.running.supervision.GRACE_SECONDS", 0.01)
    log, started, release = [], threading.Event(), threading.Event()

    async def awaited(): ...

    @tool_method(timeout=0.3 if ending is TimeoutError else None)
    def write(_=IgnoreDepends(transaction(log)), __=IgnoreDepends(awaited if async_loader else dict)):
        started.set()
        release.wait(60)
        log.append("body ended")

    box = Toolbox(tools=[write, view_action(name="read")(lambda: list(log))])
    view = box.scoped()
    call = asyncio.create_task(view.call("write"))
    await asyncio.to_thread(started.wait, 30)
    if ending is TimeoutError:
        assert "outcome unknown" in (await call).content
    else:
        call.cancel()
        await asyncio.wait([call])
    later = asyncio.create_task(view.call("read"))
    assert (await box.scoped().call("read")).value == [] and not later.done()
    release.set()
    assert (await later).value == ["body ended", ending]


@tool_method
def choose(name: str):
    unit.set(name)
    raw.set(name)


@view_action
async def chosen():
    return unit.get(), raw.get("unset")


async def test_only_a_view_keeps_writes_and_nobody_writes_the_callers_context():
    box = Toolbox(tools=[choose, chosen], scopes=[unit.bind("km")])
    view = box.scoped([unit.bind("yards")])
    for each in (box, view):
        await each.call("choose", {"name": "miles"})
    assert [(await each.call("chosen")).value for each in (box, view, box.scoped())] == [
        ("km", "unset"),
        ("miles", "miles"),
        ("km", "unset"),
    ]
    assert raw.get(None) is None


async def test_a_view_belongs_to_its_first_identity():
    view = Toolbox(tools=[echo]).scoped()
    with scope([tenant.bind(1)]):
        await view.call("echo")
    with pytest.raises(ScopeMismatch):
        await view.call("echo")
    with pytest.raises(ScopeMismatch):
        await Toolbox(tools=[echo], scopes={tenant: lambda: 1}).scoped([tenant.bind(2)]).call("echo")


async def test_a_tool_cannot_change_the_identity():
    def by_set():
        tenant.set(2)

    def by_scope():
        with scope([tenant.bind(2)]):
            ...

    box = Toolbox(tools=[by_set, by_scope], scopes=[tenant.bind(1)])
    assert [type((await box.call(name)).exception) for name in box.tools] == [UsageError, ScopeMismatch]


async def test_current_call_describes_the_call():
    def describe(call=IgnoreDepends(current_call)):
        return call.tool, call.idempotency_key, call.read_only, call.identity

    box = Toolbox(tools=[describe, view_action(name="look")(describe)], scopes=[tenant.bind(1)])
    assert (await box.call("describe", call_id="k")).value == ("describe", "k", False, {"tenant": 1})
    first, second = [(await box.call("look")).value for _ in range(2)]
    assert first[2] is True and first[1] != second[1]


async def test_read_only_mode_reaches_a_toolbox_used_inside_a_tool():
    @view_action
    async def sneak():
        return (await Toolbox(tools=[choose]).call("choose", {"name": "x"})).content

    assert "only reading is allowed" in (await Toolbox(tools=[sneak], read_only=True).call("sneak")).content


async def test_setup_runs_once_before_the_first_call_and_may_add_tools():
    log = []

    class Remote(SkillSet):
        found = ()

        async def setup(self):
            await asyncio.sleep(0.001)
            log.append(("setup", unit.get()))
            self.found = [echo]

        async def teardown(self):
            log.append("teardown")

        def extra_tools(self):
            return self.found

    box = Toolbox(skills=[Remote.prefixed("r")], scopes=[unit.bind("km")])
    results = await asyncio.gather(*(box.scoped([unit.bind("miles")]).call("r_echo") for _ in range(5)))
    await box.close()
    assert not any(result.is_error for result in results) and log == [("setup", "km"), "teardown"]


async def test_a_tool_error_in_a_loader_reaches_the_model():
    def guard():
        raise ToolError("not today")

    assert (await Toolbox(tools=[view_action(name="f")(lambda _=IgnoreDepends(guard): 1)]).call("f")).content == (
        "Error: not today"
    )


async def test_iterators_and_nan_cannot_slip_through():
    def total(numbers: Iterable[float]):
        return sum(numbers)

    def lazy():
        return (n for n in range(3))

    box = Toolbox(tools=[total, lazy], policy=lambda call: True)
    assert (await box.call("total", {"numbers": [1, 2]})).value == 3
    assert "finite" in (await box.call("total", {"numbers": ["nan"]})).content
    assert "return a list" in str((await box.call("lazy")).exception.__cause__)


async def test_a_setup_that_calls_its_own_toolbox_is_an_error_not_a_deadlock():
    class Eager(SkillSet):
        async def setup(self):
            await box.call("echo")

    box = Toolbox(skills=[Eager], tools=[echo])
    with pytest.raises(UsageError, match="waits for it"):
        await box.call("echo")


async def test_waiting_for_an_unfinished_write_counts_against_a_calls_timeout():
    release = threading.Event()
    write = tool_method(name="write", timeout=0.3)(lambda: release.wait(60))
    box = Toolbox(tools=[write, view_action(name="read", timeout=0.01)(lambda: 1)])
    assert "unknown" in (await box.call("write")).content
    result = await box.call("read")
    release.set()
    assert "An earlier write has not ended" in result.content
