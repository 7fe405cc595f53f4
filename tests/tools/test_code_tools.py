import asyncio
import logging
import subprocess
import sys
from dataclasses import dataclass
from datetime import date

import pytest

from examples import code_tools
from skills_di import (
    Decision,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    Tool,
    Toolbox,
    ToolError,
    tool_method,
    view_action,
)
from skills_di.errors import CastError, DeclarationError, MissingExtra, UnboundError
from skills_di.testing import ScriptedModel

patient = Implicit[int]("patient", identity=True)
token = Implicit[str]("token", secret=True)


def code(body, parameters="", **options):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return Tool.from_code(f'def run({parameters}):\n    "Run."\n{lines}', **options)


async def run(tool, arguments=None, **toolbox):
    return await Toolbox(tools=[tool], **toolbox).call(tool.name, arguments)


@dataclass
class Visit:
    day: date
    who: int


@view_action
def visits(limit: int = 2, who: int = IgnoreDepends(patient)) -> list[Visit]:
    return [Visit(date(2027, 1, day + 1), who) for day in range(limit)]


async def test_the_schema_comes_from_hints_and_docstring_and_arguments_arrive_typed():
    tool = Tool.from_code('''
        from __future__ import annotations
        from datetime import date, timedelta

        def _later(day, days):
            return day + timedelta(days=days)

        def due(start: date, days: int = 30, *, unit: Literal["day", "week"] = "day") -> date:
            """When an invoice falls due.

            Args:
                start: The invoice's date.
            """
            return _later(start, days * (7 if unit == "week" else 1))
    ''')
    assert (tool.name, tool.description, tool.writes) == ("due", "When an invoice falls due.", False)
    assert tool.parameters["required"] == ["start"]
    assert tool.parameters["properties"]["start"] == {
        "type": "string",
        "format": "date",
        "description": "The invoice's date.",
    }
    assert tool.parameters["properties"]["days"] == {"type": "integer", "default": 30}
    assert (await run(tool, {"start": "2027-01-01"})).value == "2027-01-31"
    assert (await run(tool, {"start": "2027-01-01", "days": 1, "unit": "week"})).value == "2027-01-08"
    assert "unit" in (await run(tool, {"start": "2027-01-01", "unit": "year"})).content


async def test_each_supported_type_has_the_schema_that_a_host_function_would():
    hints = [
        "list[dict[str, float]]",
        "typing.Optional[bool]",
        "typing.Union[int, list]",
        "tuple[int, ...]",
        "tuple[str, datetime.time]",
        "typing.Set[int] | None",
        "'decimal.Decimal'",
        "typing.Any",
        "datetime.timedelta | datetime.datetime",
    ]
    parameters = ", ".join(f"p{number}: {hint}" for number, hint in enumerate(hints))
    namespace = {}
    exec(f"import datetime, decimal, typing\ndef run({parameters}): 'Run.'", namespace)
    assert code("pass", parameters).parameters == Tool.from_function(namespace["run"]).parameters


async def test_results_leave_as_json_values():
    body = """import dataclasses, datetime, decimal
@dataclasses.dataclass
class Row:
    price: decimal.Decimal
return [Row(decimal.Decimal("1.50")), {3}, (None, "é"), datetime.timedelta(minutes=1), datetime.time(9, 30)]"""
    assert (await run(code(body))).value == [{"price": "1.50"}, [3], [None, "é"], 60, "09:30:00"]
    assert "has no JSON form" in str((await run(code("return run"))).exception)


async def test_an_async_function_runs():
    tool = Tool.from_code('import asyncio\nasync def nap():\n "Nap."\n await asyncio.sleep(0.001)\n return "up"')
    assert (await run(tool)).content == "up"


async def test_nothing_of_the_source_runs_on_the_host(tmp_path):
    mark = tmp_path / "mark"
    touch = f"open({str(mark)!r}, 'w')"
    for source in (
        f"{touch}\ndef run(): 'Run.'",
        f"def run(x: int = {touch}): 'Run.'",
        f"def run() -> {touch}: 'Run.'\n{touch}",
    ):
        assert "PermissionError" in str((await run(Tool.from_code(source))).exception)
    for source in (
        f"def run(x: {touch}): 'Run.'",
        f"def run(x: {touch!r}): 'Run.'",
        f"def run(x: Literal[{touch}]): 'Run.'",
        f"def run(x: list[{touch!r}]): 'Run.'",
        f"@{touch}\ndef run(): 'Run.'",
    ):
        with pytest.raises(DeclarationError):
            Tool.from_code(source)
    assert not mark.exists()


async def test_a_default_that_is_no_literal_is_computed_in_the_sandbox():
    tool = code("return size", "size: int = 2 ** 10")
    assert tool.parameters["properties"]["size"] == {"type": "integer"}
    assert (await run(tool)).value == 1024


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def run(:", {}, "line 1 of the code is not valid Python"),
        ("x = 1\0", {}, "null bytes"),
        (b"def run(): pass", {}, "is text"),
        pytest.param("#" * 2_000_000, {}, "at most", id="huge"),
        ("x = 1", {}, "has none"),
        ("def a(): 'A.'\ndef b(): 'B.'", {}, "`a`, `b`"),
        ("def run(): pass", {}, "needs a docstring"),
        ("def run(x): 'Run.'", {}, "parameter `x` of `run`, on line 1, needs a type"),
        ("def run(x: list[int, str]): 'Run.'", {}, "needs a type"),
        ("def run(x: int, x: int): 'Run.'", {}, "(?i)duplicate"),
        ("def run(*xs: int): 'Run.'", {}, "by its name"),
        ("def run():\n 'Run.'\n yield 1", {}, "cannot run line 3 of `run`.*yield"),
        ("def run(x: int): 'Run.'", {"inject": {"y": patient}}, "inject= has `y`"),
        ("def run(x: int): 'Run.'", {"inject": {"x": 3}}, "takes a loader"),
        ("def run(): 'Run.'", {"memory": 0}, "`memory` must be"),
        ("def run(): 'Run.'", {"tools": [visits, view_action(name="visits")(lambda: 1)]}, "two tools"),
        ("def run(): 'Run.'", {"tools": visits}, "takes a list"),
        ("def run(): 'Run.'", {"tools": [view_action(lambda: 1, name="import")]}, "no Python name"),
        ("def visits(): 'Run.'", {"tools": [visits]}, "its own name"),
        ("async def run():\n 'Run.'\n await visits()", {"tools": [visits]}, "plain function"),
    ],
)
def test_bad_code_is_refused_when_declared(source, options, message):
    with pytest.raises(DeclarationError, match=message):
        Tool.from_code(source, **options)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(MissingExtra, match=r"\[code\]"):
        code("pass")


async def test_there_are_no_files_environment_or_sockets(tmp_path, monkeypatch):
    (tmp_path / "note").write_text("private")
    monkeypatch.setenv("SANDBOX_TEST", "private")
    for body, error in [
        (f"return open({str(tmp_path / 'note')!r}).read()", "PermissionError"),
        ("import os\nreturn os.getenv('SANDBOX_TEST')", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("return visits()", "NameError"),
    ]:
        result = await Toolbox(tools=[code(body), visits]).call("run")
        assert result.content == "Error: the tool failed."
        assert error in str(result.exception)


@pytest.mark.parametrize("body", ["while True: pass", "import time\ntime.sleep(600)"])
async def test_the_time_limit_covers_work_and_sleep(body):
    assert "timed out" in (await run(code(body, timeout=0.1))).content


@pytest.mark.slow
async def test_the_default_time_limit_is_five_seconds():
    assert "within 5 seconds" in (await run(code("import time\ntime.sleep(600)"))).content


async def test_memory_is_limited():
    tool = code("return len('x' * size)", "size: int")
    assert (await run(tool, {"size": 1_000_000})).value == 1_000_000
    assert "memory limit of 134,217,728" in (await run(tool, {"size": 200_000_000})).content
    assert "more than 8,388,608" in (await run(code("return 'x' * 9_000_000"))).content


async def test_a_small_value_that_unfolds_to_a_huge_one_fails_inside_the_sandbox():
    tool = code("x = ['x' * 1000]\nfor _ in range(40): x = [x, x]\nreturn x", memory=8_000_000)
    assert "memory limit" in (await run(tool)).content


async def test_busy_code_leaves_the_event_loop_free_and_can_be_cancelled():
    began = asyncio.Event()

    @view_action
    async def begin() -> None:
        began.set()

    busy = asyncio.create_task(run(code("begin()\nwhile True: pass", tools=[begin], timeout=None)))
    await began.wait()
    assert (await run(code("return 1", timeout=60))).value == 1
    assert not busy.done()
    busy.cancel()
    with pytest.raises(asyncio.CancelledError):
        await busy


@pytest.mark.slow
def test_a_program_that_ends_straight_after_a_call_exits_cleanly():
    program = """
import asyncio
from skills_di import Tool, Toolbox
asyncio.run(Toolbox(tools=[Tool.from_code("def run(): 'Run.'")]).call("run"))
"""
    assert [subprocess.run([sys.executable, "-c", program]).returncode for _ in range(5)] == [0] * 5


async def test_calls_share_no_state_and_print_nothing(capfd):
    tool = Tool.from_code("seen = []\ndef run(x: int):\n 'Run.'\n print('noise')\n seen.append(x)\n return seen")
    box = Toolbox(tools=[tool])
    assert (await box.call("run", {"x": 9})).value == [9]
    results = await asyncio.gather(*(box.call("run", {"x": x}) for x in range(4)))
    assert [result.value for result in results] == [[0], [1], [2], [3]]
    assert "noise" not in "".join(capfd.readouterr())


async def test_injected_values_are_hidden_and_arrive_as_data():
    source = '''
        def run(note: str, who: int, last, today: date):
            """Run.

            Args:
                who: The patient.
            """
            return [note, who, last, today.year]
    '''
    inject = {"who": patient, "last": lambda note: Visit(date(2027, 1, len(note)), 1), "today": lambda: "2027-02-03"}
    tool = Tool.from_code(source, inject=inject)
    box = Toolbox(tools=[tool], scopes=[patient.bind(42)])
    assert list(tool.parameters["properties"]) == ["note"]
    assert "patient" not in str(box.schemas())
    assert (await box.call("run", {"note": "hi"})).value == ["hi", 42, {"day": "2027-01-02", "who": 1}, 2027]
    assert "Unknown argument: `who`" in (await box.call("run", {"note": "hi", "who": 7})).content


async def test_an_injected_value_must_be_data_of_the_declared_type():
    not_data = await run(code("return 1", "x", inject={"x": object}))
    assert not_data.content == "Error: the tool failed."
    assert "Unable to serialize unknown type" in str(not_data.exception)
    assert isinstance((await run(code("return 1", "x: int", inject={"x": lambda: "many"}))).exception, CastError)


async def test_only_tool_errors_reach_the_model_and_secrets_reach_neither_it_nor_the_log(caplog):
    scopes = [token.bind("sk-123456789")]
    told = await run(code("raise ToolError('No ' + key)", "key: str", inject={"key": token}), scopes=scopes)
    assert told.content == "Error: No [hidden]"
    with caplog.at_level(logging.ERROR):
        failed = await run(code("raise ValueError(key)", "key: str", inject={"key": token}), scopes=scopes)
    assert failed.content == "Error: the tool failed."
    assert "line 3, in run" in caplog.text
    assert "ValueError: [hidden]" in caplog.text


async def test_chosen_tools_run_under_the_scope_and_are_logged():
    entries = []
    log = type("Log", (), {"record": staticmethod(entries.append)})()
    tool = code("return [visit['who'] for visit in visits(1) + visits(limit=2)]", tools=[visits])
    assert (await run(tool, scopes=[patient.bind(42)], log=log)).value == [42, 42, 42]
    assert [(entry.tool, entry.arguments) for entry in entries] == [
        ("visits", {"limit": 1}),
        ("visits", {"limit": 2}),
        ("run", {}),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("visits(who=7)", "Unknown argument: `who`"),
        ("visits(1, 7)", "at most 1 argument"),
        ("visits(1, limit=1)", "twice"),
        ("visits(20)", "more than 200 characters"),
    ],
)
async def test_code_can_ask_of_a_tool_only_what_a_model_can(call, message):
    result = await run(code(call, tools=[visits]), scopes=[patient.bind(42)], limits=Limits(result_chars=200))
    assert result.is_error
    assert message in result.content


async def test_code_gets_redacted_results_and_can_catch_refusals():
    @view_action
    def settings(fail: str = "", key: str = IgnoreDepends(token)) -> dict:
        if fail:
            raise ToolError("Closed.") if fail == "kindly" else RuntimeError("internal detail")
        return {"key": key}

    body = """found = [settings()["key"][::-1]]
for how in ("kindly", "badly"):
    try:
        settings(how)
    except ToolError as error:
        found.append(str(error))
return found"""
    result = await run(code(body, tools=[settings]), scopes=[token.bind("sk-123456789")])
    assert result.value == ["]neddih[", "`settings`: Closed.", "`settings`: the tool failed."]


async def test_policy_approval_and_read_only_mode_hold_for_chosen_tools():
    booked = []

    @tool_method(approval=lambda day: day > 10)
    def book(day: int) -> None:
        booked.append(day)

    tool = code("book(day)", "day: int", tools=[book])
    assert tool.writes
    assert "only reading" in (await run(tool, {"day": 1}, read_only=True)).content
    assert "needs approval" in (await run(tool, {"day": 11})).content
    denied = await run(tool, {"day": 2}, policy=lambda call: Decision.deny("Shut.") if call.tool == "book" else True)
    assert "Shut." in denied.content
    assert not (await run(tool, {"day": 3})).is_error
    assert booked == [3]
    with pytest.raises(DeclarationError, match="`book`, which may write"):
        code("book(1)", tools=[book], writes=False)


async def test_what_a_chosen_tool_needs_is_checked_before_the_model_is_asked():
    model = ScriptedModel()
    with pytest.raises(UnboundError, match="patient"):
        await SkillsAgent(model=model, tools=[code("return visits()", tools=[visits])]).answer("Hi")
    assert model.requests == []


def test_the_version_covers_the_source_and_its_tools_but_not_how_it_was_saved():
    source = "def run():\n    'Run.'\n    return 1\n"
    version = Tool.from_code(source).version
    assert Tool.from_code("\ufeff" + source.replace("\n", "\r\n")).version == version
    assert Tool.from_code(source.replace("1", "2")).version != version
    assert Tool.from_code(source, tools=[visits]).version != version


async def test_the_example_totals_each_customers_own_orders(capsys):
    await code_tools.main()
    assert capsys.readouterr().out.splitlines() == [
        "The model may set: year",
        "Scripted model, to Ada: 42 EUR",
        "Scripted model, to Ben: 7 EUR",
    ]


@pytest.mark.parametrize(
    ("body", "unknown", "told", "logged"),
    [
        ("book(1)\nraise ValueError('internal detail')", True, "started a write", True),
        ("book(1)\nraise ToolError('No room.')", True, "No room.", False),
        ("book(1)\nreturn 'x' * 10**10", True, "memory limit", False),
        ("book(0)", True, "`book`: the tool failed", True),
        ("book('soon')", False, "Invalid arguments", False),
        ("book(11)", False, "needs approval", False),
        ("raise ValueError('internal detail')", False, "the tool failed", True),
    ],
)
async def test_a_failure_after_a_write_began_has_an_unknown_outcome(body, unknown, told, logged, caplog):
    @tool_method(approval=lambda day: day > 10)
    def book(day: int) -> None:
        if not day:
            raise RuntimeError("internal detail")

    content = (await run(code(body, tools=[book]))).content
    assert ("outcome unknown" in content, "internal detail" in caplog.text) == (unknown, logged)
    assert told in content
    assert "internal detail" not in content


async def test_a_timeout_during_a_write_has_an_unknown_outcome():
    @tool_method
    async def book() -> None:
        await asyncio.Event().wait()

    assert "outcome unknown" in (await run(code("book()", tools=[book], timeout=0.2))).content


async def test_code_is_never_given_text_that_was_cut():
    @view_action
    def text(length: int) -> str:
        return "x" * length

    tool, limits = code("return len(text(length))", "length: int", tools=[text]), Limits(result_chars=200)
    assert (await run(tool, {"length": 200}, limits=limits)).value == 200
    assert "more than 200 characters" in (await run(tool, {"length": 201}, limits=limits)).content
