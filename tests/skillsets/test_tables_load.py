"""What `Tables` holds between calls, and how a running query is stopped."""

import asyncio
import subprocess
import sys
import threading

import pytest

from skills_di import DataTables, IgnoreDepends, Limits, Toolbox, data_tables, tool_method
from skillsets import Tables, TablesEngine, tables_engine
from skillsets._tables.workspace import Workspace
from tests.skillsets.asking import ask, org, refusal

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"


def toolbox_with(folder, limits=None, **settings):
    def engine():
        with TablesEngine(folder=folder, **settings) as made:
            yield made

    return Toolbox(skills=[Tables], scopes={tables_engine: engine}, limits=limits or Limits())


async def test_a_kept_result_is_one_file_with_its_types_and_order_until_the_session_closes(tmp_path):
    values = "0.10 AS d, 170141183460469231731687303715884105727 AS h, INTERVAL 1 MICROSECOND AS i"
    sql = f"SELECT {values}, 'a'::ENUM('b', 'a') AS e, [range] AS l FROM range(3) ORDER BY range DESC"
    async with toolbox_with(tmp_path) as toolbox:
        session = toolbox.scoped()
        expected = await ask(session, "query", sql=sql)
        await ask(session, "query", sql=sql, keep_as="kept")
        await ask(session, "query", sql="FROM kept", keep_as="KEPT")
        assert await ask(session, "query", sql="FROM kept") == expected
        assert len(list(tmp_path.glob("*/*"))) == 1
        await session.close()
        assert not list(tmp_path.glob("*/*"))


async def test_when_space_runs_out_the_tenant_who_keeps_most_loses_its_oldest_result(tmp_path):
    async with toolbox_with(tmp_path, kept_mb=1) as toolbox:
        quiet, noisy = toolbox.scoped([org.bind("quiet")]), [toolbox.scoped([org.bind("noisy")]) for _ in range(4)]
        for session in quiet, *noisy:
            await ask(session, "query", sql="SELECT 1", keep_as="kept")
        assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 1 << 20
        assert "There is no table `kept`" in await refusal(noisy[0], "query", sql="FROM kept")
        for session in quiet, noisy[-1]:
            assert (await ask(session, "query", sql="FROM kept"))["rows"] == [[1]]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [400_000, 10**14])
async def test_a_result_too_large_to_keep_is_stopped_and_costs_no_other(rows, tmp_path):
    async with toolbox_with(tmp_path, kept_mb=2) as toolbox:
        session = toolbox.scoped()
        await ask(session, "query", sql="SELECT 1", keep_as="kept")
        large = f"SELECT hash(range) FROM range({rows})"
        assert "too large to keep" in await refusal(session, "query", sql=large, keep_as="kept")
        assert (await ask(session, "query", sql="FROM kept"))["rows"] == [[1]]
        assert len(list(tmp_path.glob("*/*"))) == 1


async def test_cancelling_interrupts_a_query_which_meanwhile_holds_up_only_its_own_tenant(tmp_path, monkeypatch):
    started, run = threading.Event(), Workspace.run
    monkeypatch.setattr(Workspace, "run", lambda *args: started.set() or run(*args))
    async with toolbox_with(tmp_path, Limits(queries_per_identity=1), timeout=3600, threads=1) as toolbox:
        endless = asyncio.create_task(toolbox.scoped([org.bind("a")]).call("query", {"sql": ENDLESS}))
        await asyncio.to_thread(started.wait, 30)
        queued = asyncio.create_task(ask(toolbox.scoped([org.bind("a")]), "query", sql="SELECT 1"))
        await ask(toolbox.scoped([org.bind("b")]), "query", sql="SELECT 1")
        assert not queued.done()
        endless.cancel()
        assert (await queued)["rows"] == [[1]]


async def test_only_the_data_tables_that_a_query_names_are_read_and_never_on_the_loop(monkeypatch):
    @tool_method
    def fill(tables: DataTables = IgnoreDepends(data_tables)):
        for name in "ab":
            tables.publish(name, [{"n": 1}])

    reads, read = [], DataTables.__getitem__

    def watched(tables, name):
        rows = read(tables, name)
        reads.append((name, threading.current_thread() is threading.main_thread()))
        return rows

    async with Toolbox(skills=[Tables], tools=[fill]) as toolbox:
        await (session := toolbox.scoped()).call("fill")
        monkeypatch.setattr(DataTables, "__getitem__", watched)
        await ask(session, "query", sql="FROM b")
    assert reads == [("b", False)]


PROGRAM = f"""
import asyncio, contextlib, os
from skills_di import Toolbox
from skillsets import Tables

def threads():
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0

async def main():
    await toolbox.scoped().call("query", {{"sql": "SELECT 1"}})
    before = threads()
    for number in range(12):
        held.append(session := toolbox.scoped())
        sql = "SELECT 'x'::INT" if number % 2 else "SELECT 1"
        held.append(await session.call("query", {{"sql": sql, "keep_as": "k"}}))
    assert threads() < before + 4
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(session.call("query", {{"sql": "{ENDLESS}"}}), 0.5)

toolbox, held = Toolbox(skills=[Tables]), []
asyncio.run(main())
"""


@pytest.mark.slow
def test_finished_sessions_keep_no_threads_and_an_unclosed_toolbox_exits_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=100)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert not list(tmp_path.iterdir())
