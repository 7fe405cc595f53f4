"""The tools of `Tables`: what they return, what they refuse, and who can see what."""

import asyncio
import json
import subprocess
import sys
from functools import partial

import duckdb
import pytest

from skills_di import DataTables, IgnoreDepends, Implicit, SkillsAgent, Toolbox, data_tables, scope, tool_method
from skills_di.errors import DeclarationError
from skills_di.testing import ScriptedModel, call
from skillsets import TableFile, Tables, TablesEngine, table_files, tables_engine
from skillsets._tables.engine import backend_of
from tests.benchmarks import table_sort

SALES = "id,region,amount\n007,north,10.5\n008,south,\n009,north,2\n010,south,30\n"
tenant = Implicit[str]("tenant", identity=True)


@tool_method
def record(table: str, rows: list[dict], tables: DataTables = IgnoreDepends(data_tables)) -> None:
    """Add rows to a data table."""
    tables.publish(table, rows)


@pytest.fixture
def sales(tmp_path):
    (path := tmp_path / "sales.csv").write_text(SALES)
    return path


@pytest.fixture
async def toolbox(sales):
    async with Toolbox(skills=[Tables({"sales": sales})], tools=[record]) as toolbox:
        yield toolbox


@pytest.fixture
def session(toolbox):
    return toolbox.scoped()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One session for the tests that change nothing in it."""
    (path := tmp_path_factory.mktemp("files") / "sales.csv").write_text(SALES)
    return Toolbox(skills=[Tables({"sales": path})]).scoped()


async def query(session, sql, **arguments):
    result = await session.call("query", {"sql": sql, **arguments})
    assert not result.is_error, result.content
    return result.value


async def refusal(session, sql, **arguments):
    result = await session.call("query", {"sql": sql, **arguments})
    assert result.is_error
    return result.content


def test_the_model_sees_four_reading_tools_and_no_path(sales):
    schemas = Toolbox(skills=[Tables({"sales": sales})], read_only=True).schemas()
    parameters = {tool["function"]["name"]: list(tool["function"]["parameters"]["properties"]) for tool in schemas}
    assert parameters == {
        "list_tables": [],
        "describe_table": ["table", "options"],
        "sort_table": ["table", "by", "descending", "keep_as"],
        "query": ["sql", "keep_as"],
    }
    assert sales.name not in json.dumps(schemas)


async def test_a_list_shows_every_kind_of_table_and_a_bad_file_hides_no_other(toolbox, tmp_path):
    session = toolbox.scoped({table_files: lambda: {"gone": tmp_path / "missing.csv"}})
    await session.call("record", {"table": "goals", "rows": [{"region": "north"}]})
    await query(session, "SELECT 1 AS one", keep_as="kept")
    listed = {entry.pop("table"): entry for entry in (await session.call("list_tables", {})).value}
    assert listed == {
        "sales": {"row_count": 4, "columns": "id, region, amount"},
        "goals": {"row_count": 1, "columns": "region"},
        "kept": {"row_count": 1, "columns": "one"},
        "gone": {
            "error": "Table `gone` cannot be read: its file cannot be opened or copied (No such file or directory)."
        },
    }


@pytest.mark.parametrize(("descending", "ids"), [(False, "009 007 010 008"), (True, "010 007 009 008")])
async def test_a_sort_is_numeric_with_empty_values_last(shared, descending, ids):
    result = await shared.call("sort_table", {"table": "SALES", "by": ["amount"], "descending": descending})
    assert [row[0] for row in result.value["rows"]] == ids.split()


@pytest.mark.parametrize(
    "arguments", [{"table": "sales", "by": ['amount" LIMIT 1 --']}, {"table": 'sales" LIMIT 1 --', "by": ["id"]}]
)
async def test_names_in_a_sort_stay_names(shared, arguments):
    result = await shared.call("sort_table", arguments)
    assert result.is_error
    assert "LIMIT 1 --" in result.content.upper()


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT sum(amount) FROM sales; -- in all", [[42.5]]),
        ("WITH sales AS (FROM sales WHERE amount > 20) SELECT id FROM sales", [["010"]]),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2) FROM n", [[1], [2]]),
        ("SELECT max FROM (SUMMARIZE sales) WHERE column_name = 'id'", [["010"]]),
        (
            "SELECT 'nan'::DOUBLE, 0.12345678901234567890, [1], NULL, true",
            [["nan", "0.12345678901234567890", "[1]", None, True]],
        ),
        ("FROM sales WHERE false", []),
    ],
)
async def test_a_query_gives_json_values(shared, sql, rows):
    assert (await query(shared, sql))["rows"] == rows


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT amont FROM sales", '"amount"'),
        ("FROM sale", "The tables are: sales."),
        ("SELEC 1", 'syntax error at or near "SELEC"'),
        ("SELECT region::INT FROM sales", "Could not convert string 'north'"),
        ("FROM sales WHERE id = ?", "no parameters"),
        ("", "exactly one SELECT"),
        ("SELECT '\0'", "NUL"),
        ("SELECT 1" + " " * 50_000, "longer than 50,000"),
    ],
    ids=lambda text: repr(text[:20]),
)
async def test_a_mistake_in_sql_tells_the_model_what_to_fix(shared, sql, advice):
    assert advice in await refusal(shared, sql)


async def test_a_preview_is_bounded_in_rows_columns_cells_and_size(shared):
    long = await query(shared, "FROM range(100000)")
    assert (long["row_count"], long["rows"]) == (100_000, [[n] for n in range(20)])
    assert long["notes"] == ["Only the first 20 of 100000 rows are shown."]

    cells = ", ".join(f"repeat('x', 5000) AS c{n}" for n in range(60))
    huge = await query(shared, f"SELECT {cells} FROM range(30)")
    assert huge["rows"] == [["x" * 200 + "…"] * 40] * 2
    assert len(huge["notes"]) == 3
    told = await refusal(shared, "SELECT error(repeat('x', 100000))")
    assert "Invalid Input Error: xxx" in told and len(told) < 2100


async def test_a_kept_result_is_whole_ordered_and_replaceable(session):
    assert (await query(session, "FROM range(300000) ORDER BY 1 DESC", keep_as="big"))["rows"][0] == [299_999]
    assert (await query(session, "FROM big WHERE range < 5", keep_as="big"))["row_count"] == 5
    assert "Invalid Input Error: no" in await refusal(session, "SELECT error('no') FROM big", keep_as="big")
    assert (await query(session, "FROM big"))["rows"] == [[4], [3], [2], [1], [0]]


@pytest.mark.parametrize(("name", "cause"), [("Sales", "source table"), ('x" AS SELECT 1 --', "must be a letter")])
async def test_a_result_cannot_be_kept_under_any_name(shared, name, cause):
    assert cause in await refusal(shared, "SELECT 1", keep_as=name)


async def test_a_data_table_keeps_its_types_and_is_seen_as_it_grows(session):
    await session.call("record", {"table": "goals", "rows": [{"id": "007", "goal": 1, "day": "01-02-2024"}]})
    assert (await query(session, "FROM goals"))["rows"] == [["007", 1, "01-02-2024"]]
    await session.call("record", {"table": "goals", "rows": [{"id": "010", "goal": 2.5, "tags": {"a": [1]}}]})
    joined = await query(session, "SELECT amount * goal, tags->>'$.a[0]' FROM goals JOIN sales USING (id) ORDER BY id")
    assert joined["rows"] == [[10.5, None], [75, "1"]]


async def test_an_agent_keeps_a_join_with_attached_rows_and_reads_it_in_the_same_reply(sales):
    model = ScriptedModel(
        [
            call("query", sql="FROM sales JOIN goals USING (region)", keep_as="joined"),
            call("query", sql="SELECT sum(amount) - max(goal) FROM joined"),
        ],
        "Above the goal.",
        call("query", sql="FROM joined"),
        "No such table.",
    )
    async with SkillsAgent(model=model, skills=[Tables({"sales": sales})], read_only=True) as agent:
        first, second = agent.session(), agent.session()
        await first.attach("goals", [{"region": "north", "goal": 10}])
        await first.answer("How is the north doing?")
        await second.answer("What did they keep?")
        assert json.loads(first.messages[-2]["content"])["rows"] == [[2.5]]
        assert "There is no table `joined`. The tables are: sales." in second.messages[-2]["content"]
    assert sales.name not in repr(model.requests)


async def test_a_changed_file_is_read_again_but_a_kept_result_stays(session, sales):
    await query(session, "FROM sales", keep_as="before")
    sales.write_text(SALES + "011,east,1\n")
    assert (await query(session, "SELECT (SELECT count(*) FROM before), count(*) FROM sales"))["rows"] == [[4, 5]]
    sales.unlink()
    assert "cannot be opened" in await refusal(session, "FROM sales")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1; SELECT 2",
        "DROP VIEW sales",
        "COPY sales TO 'out.csv'",
        "SET threads = 1",
        "PRAGMA database_list",
        "EXPLAIN FROM sales",
        "WITH gone AS (DELETE FROM sales RETURNING *) FROM gone",
        "FROM read_csv('sales.csv')",
        "FROM 'sales.csv'",
        "FROM query('SELECT 1')",
        "FROM duckdb_settings()",
        "FROM duckdb_views",
        "FROM information_schema.views",
        "FROM (WITH duckdb_views AS (SELECT 1) SELECT 2), duckdb_views",
        "SHOW ALL TABLES",
        "SELECT current_setting('temp_directory')",
        "SELECT ('temp_directory').CURRENT_SETTING()",
        "SELECT pg_get_viewdef(1)",
    ],
)
async def test_only_reading_the_tables_is_allowed(shared, sql):
    message = await refusal(shared, sql)
    assert any(reason in message for reason in ("exactly one SELECT", "is not available", "There is no table"))


def test_the_database_itself_refuses_files_and_settings(sales, tmp_path):
    with TablesEngine() as engine, backend_of(engine).connect(tmp_path / "own") as db:
        for sql in f"FROM '{sales}'", f"FROM '{tmp_path}/own/../sales.csv'", f"COPY (SELECT 1) TO '{sales}'":
            with pytest.raises(duckdb.PermissionException):
                db.execute(sql)
        with pytest.raises(duckdb.Error, match="locked"):
            db.execute("SET max_execution_time = 0")
    assert sales.read_text() == SALES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "sql", "cause"),
    [
        ({"timeout": 1}, "SELECT sum(hash(range)) FROM range(1000000000000)", "out of time"),
        ({"memory_mb": 32, "disk_mb": 1}, "SELECT hash(range) FROM range(100000000) ORDER BY 1", "out of memory"),
    ],
)
async def test_a_runaway_query_is_stopped_and_the_session_goes_on(limits, sql, cause):
    async with Toolbox(skills=[Tables], scopes={tables_engine: lambda: TablesEngine(**limits)}) as toolbox:
        session = toolbox.scoped()
        await query(session, "SELECT 1", keep_as="earlier")
        assert cause in await refusal(session, sql, keep_as="result")
        assert (await query(session, "FROM earlier"))["rows"] == [[1]]


async def test_concurrent_tenants_see_only_their_own_files_rows_and_results(toolbox, tmp_path):
    def own_files(name: str = IgnoreDepends(tenant)):
        return {"sales": tmp_path / f"{name}.csv"}

    async def work(name):
        (tmp_path / f"{name}.csv").write_text(f"owner\n{name}\n")
        session = toolbox.scoped([tenant.bind(name), {table_files: own_files}])
        await session.call("record", {"table": f"rows_{name}", "rows": [{"owner": name}]})
        await query(session, f"FROM sales UNION ALL FROM rows_{name}", keep_as="mine")
        return session

    ann, bob = await asyncio.gather(work("ann"), work("bob"))
    assert (await query(ann, "FROM mine"))["rows"] == [["ann"], ["ann"]]
    assert (await query(bob, "FROM mine"))["rows"] == [["bob"], ["bob"]]
    assert "The tables are: rows_bob, sales, mine." in await refusal(bob, "FROM rows_ann")
    # A name that WITH defines elsewhere gets as far as DuckDB, whose catalog has nothing of Ann's either.
    assert "does not exist" in await refusal(bob, "FROM (WITH rows_ann AS (SELECT 1) SELECT 2), rows_ann")


async def test_a_file_that_has_left_the_scope_cannot_be_read(session, sales):
    with scope({table_files: lambda: {"lent": sales}}):
        assert (await query(session, "FROM lent"))["row_count"] == 4
    assert "does not exist" in await refusal(session, "FROM (WITH lent AS (SELECT 1) SELECT 2), lent")


async def test_a_call_outside_any_session_keeps_nothing_for_the_next_caller(toolbox):
    await query(toolbox, "FROM sales", keep_as="mine")
    assert "There is no table `mine`" in await refusal(toolbox, "FROM mine")


async def test_sessions_share_one_copy_of_a_file_and_keep_no_folder(sales, tmp_path):
    def engine():
        with TablesEngine(folder=work) as engine:
            yield engine

    (work := tmp_path / "work").mkdir()
    async with Toolbox(skills=[Tables({"sales": sales})], scopes={tables_engine: engine}) as toolbox:
        sessions = [toolbox.scoped(), toolbox.scoped()]
        await asyncio.gather(*(query(session, "FROM sales") for session in sessions))
        assert [path.suffix for path in work.glob("*/*")] == [".parquet"]
    assert not list(work.iterdir())


@pytest.mark.slow
def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['duckdb'] = None; from skillsets import Tables"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingExtra: Tables needs the `tables` extra" in errors


@pytest.mark.slow
async def test_the_benchmark_checks_its_results_on_a_small_table():
    target, *others = [figure async for figure in table_sort.measure(rows=1000, rounds=1)]
    assert (target.measure, target.target) == ("Sorting 1,000 rows of Parquet", "1.2x")
    assert [figure.met for figure in others] == [None, None]


@pytest.mark.parametrize(
    ("make", "option", "value"),
    [
        (Tables, "preview_rows", "5"),
        (Tables, "preview_rows", 2.5),
        (TablesEngine, "timeout", None),
        (TablesEngine, "timeout", float("inf")),
        (TablesEngine, "threads", 1.5),
        (TablesEngine, "folder", "no/such/folder"),
        (partial(TableFile, "a.csv"), "delimiter", 9),
        (partial(TableFile, "a.csv"), "day_first", "yes"),
        (partial(TableFile, "a.csv"), "text_columns", None),
        (partial(TableFile, "a.csv"), "header_row", 10**30),
        (partial(TableFile, "a.xlsx"), "sheet", 0),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(make, option, value):
    with pytest.raises(DeclarationError, match=option):
        make(**{option: value})


async def test_codes_that_read_as_grouped_numbers_get_a_note(tmp_path):
    (path := tmp_path / "t.csv").write_text("phone;host;total\n601 222 333;10.100.200.123;1 234 567\n")
    notes = (await query(Toolbox(skills=[Tables({"t": path})]), "FROM t"))["notes"]
    assert [note.split("'")[1] for note in notes if "text_columns" in note] == ["phone", "host"]
