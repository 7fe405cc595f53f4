import asyncio
import enum
import logging
import sys
import threading
import traceback
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
import sqlalchemy
from pydantic import Field, SecretStr

from skills_di import ApprovalRequired, Depends, IgnoreDepends, SkillsAgent, Toolbox, ToolError, scope, view_action
from skills_di.errors import DeclarationError, StoreError
from skills_di.testing import ScriptedModel, assert_hidden, call
from skillsets import Database
from tests.skillsets.asking import ask, engine_at, refusal, run_sql, user

ANN, BOB = 731001, 731002
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
UNTOUCHED = [("ann", 100), ("bob", 50)]


@pytest.fixture
def url(database_url):
    run_sql(
        database_url,
        "CREATE TABLE accounts (name TEXT PRIMARY KEY, holder INTEGER, balance INTEGER CHECK (balance >= 0), day DATE)",
        "CREATE TABLE cards (account TEXT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)",
        f"INSERT INTO accounts VALUES ('ann', {ANN}, 100, '2026-01-02'), ('bob', {BOB}, 50, '2026-03-04')",
    )
    return database_url


def balances(url):
    return run_sql(url, "SELECT name, balance FROM accounts ORDER BY name")


def bank(source, approval=False, **options):
    database = Database(source, **options)

    @database.read("SELECT name, balance FROM accounts WHERE holder = :who AND name LIKE :like LIMIT :limit")
    def accounts(like: str = "%", limit: Annotated[int, Field(ge=1)] = 5, who: int = IgnoreDepends(user)):
        """List the customer's accounts.

        Args:
            like: A pattern for the name.
            who: The customer's number.
        """

    @database.write(
        "UPDATE accounts SET balance = balance + :amount WHERE name = :target",
        "UPDATE accounts SET balance = balance - :amount WHERE name = :source AND holder = :who RETURNING balance",
        must_match=True,
        approval=approval,
    )
    def transfer(source: str, target: str, amount: int, who: int = IgnoreDepends(user)):
        """Move money."""
        if amount <= 0:
            raise ToolError("The amount must be positive.")

    return database


def as_ann(database, **options):
    return Toolbox(skills=[database], scopes=[user.bind(ANN)], **options)


async def test_each_session_reads_its_own_rows_and_the_model_sees_no_sql_or_hidden_value(url):
    model = ScriptedModel(call("accounts"), "ok", call("accounts"), "ok")
    async with SkillsAgent(model=model, skills=[bank(url)]) as agent:
        for who, row in ((ANN, '["ann",100]'), (BOB, '["bob",50]')):
            await agent.session(scopes=[user.bind(who)]).answer("My accounts?")
            assert model.requests[-1].messages[-1]["content"] == f'{{"columns":["name","balance"],"rows":[{row}]}}'
        assert agent.toolbox.tools["accounts"].parameters["properties"] == {
            "like": {"type": "string", "default": "%", "description": "A pattern for the name."},
            "limit": {"type": "integer", "minimum": 1, "default": 5},
        }
    assert_hidden(model, ANN, BOB, "who", "customer's number", "SELECT", "transaction")


async def test_the_model_can_neither_inject_sql_nor_set_a_hidden_parameter(url):
    async with as_ann(bank(url)) as toolbox:
        for like in ("' OR 1=1 --", "x'; DROP TABLE accounts; --", ":who", "%(who)s"):
            assert (await ask(toolbox, "accounts", like=like))["rows"] == []
        assert "Unknown argument: `who`" in await refusal(toolbox, "accounts", who=BOB)
        assert "Unknown argument: `_database" in await refusal(toolbox, "accounts", _database_transaction=None)
    assert balances(url) == UNTOUCHED


async def test_concurrent_writes_all_commit(url):
    async with as_ann(bank(url)) as toolbox:
        results = await asyncio.gather(
            *(ask(toolbox, "transfer", source="ann", target="bob", amount=1) for _ in range(8))
        )
    assert sorted(result.pop("rows") for result in results) == [[[n]] for n in range(92, 100)]
    assert results[0] == {"matched": [1, 1], "columns": ["balance"]}
    assert balances(url) == [("ann", 92), ("bob", 58)]


async def test_a_write_that_fails_part_way_changes_nothing_and_quotes_nothing(url):
    async with as_ann(bank(url)) as toolbox:
        for arguments, message in [
            ({"amount": 101}, "breaks a rule"),
            ({"source": "bob", "target": "ann"}, "No row matched"),
            ({"amount": -1}, "must be positive"),
            ({"amount": 10**30}, "out of range"),
            ({"source": "\ud800"}, "does not fit"),
        ]:
            told = await refusal(toolbox, "transfer", **{"source": "ann", "target": "bob", "amount": 1} | arguments)
            assert message in told
            assert not any(leak in told for leak in (str(ANN), "accounts", "balance"))
            assert balances(url) == UNTOUCHED


async def test_a_failed_commit_fails_the_call_and_leaves_the_connection_clean(url):
    database = Database(url)

    @database.write("INSERT INTO cards VALUES (:account)")
    def issue(account: str): ...

    async with Toolbox(skills=[database]) as toolbox:
        assert "breaks a rule" in await refusal(toolbox, "issue", account="nobody")
        assert await ask(toolbox, "issue", account="ann") == {"matched": [1]}
    assert run_sql(url, "SELECT * FROM cards") == [("ann",)]


@pytest.mark.parametrize("options", [None, {}, {"isolation_level": "AUTOCOMMIT"}], ids=["url", "engine", "autocommit"])
async def test_a_read_cannot_write_and_a_write_is_atomic_on_any_engine(url, options):
    with engine_at(url, **options or {}) as engine:
        database = bank(url if options is None else lambda: engine)
        if url.startswith("sqlite"):
            sql = "WITH x AS (SELECT 1) DELETE FROM accounts RETURNING name"
        else:
            run_sql(url, "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM accounts RETURNING 1'")
            sql = "SELECT wipe()"

        @database.read(sql)
        def sneaky(): ...

        async with as_ann(database) as toolbox:
            result = await toolbox.call("sneaky")
            assert result.content == "Error: the tool failed."
            assert "readonly" in str(result.exception).replace("-", "")
            assert "breaks a rule" in await refusal(toolbox, "transfer", source="ann", target="bob", amount=101)
            assert balances(url) == UNTOUCHED
            await ask(toolbox, "transfer", source="ann", target="bob", amount=1)
            assert (await ask(toolbox, "accounts"))["rows"] == [["ann", 99]]
        with engine.begin() as connection:
            connection.execute(sqlalchemy.text("UPDATE accounts SET balance = 7 WHERE name = 'ann'"))
    assert balances(url) == [("ann", 7), ("bob", 51)]


async def test_read_only_mode_has_no_writes_even_for_a_view_action_that_calls_one(url):
    database = bank(url)

    @database.write("DELETE FROM accounts")
    def wipe(): ...

    @view_action
    def look():
        return wipe()

    async with as_ann(database, tools=[look], read_only=True) as toolbox:
        assert set(toolbox.tools) == {"accounts", "look"}
        assert isinstance((await toolbox.call("look")).exception, StoreError)
    assert balances(url) == UNTOUCHED


@pytest.mark.slow
async def test_a_slow_write_is_stopped_and_rolled_back(url):
    database = Database(url, timeout=0.2)

    @database.write("DELETE FROM accounts", f"{ENDLESS} SELECT count(*) FROM n")
    def slow(): ...

    async with Toolbox(skills=[database]) as toolbox:
        assert "took too long. Nothing was changed" in await refusal(toolbox, "slow")
    assert balances(url) == UNTOUCHED


@pytest.mark.slow
async def test_a_write_gives_up_waiting_for_a_lock(url):
    with engine_at(url) as engine, engine.connect() as other:
        other.execute(sqlalchemy.text("UPDATE accounts SET balance = 0"))
        async with as_ann(bank(url, timeout=0.1)) as toolbox:
            assert "was busy" in await refusal(toolbox, "transfer", source="ann", target="bob", amount=1)
    assert balances(url) == UNTOUCHED


async def test_a_cancelled_write_is_rolled_back(url):
    database, started, go = Database(url), threading.Event(), threading.Event()

    @database.write("DELETE FROM accounts")
    def wipe():
        started.set()
        go.wait()

    async with Toolbox(skills=[database]) as toolbox:
        running = asyncio.create_task(toolbox.call("wipe"))
        await asyncio.to_thread(started.wait)
        running.cancel()
        await asyncio.sleep(0)
        go.set()
        with pytest.raises(asyncio.CancelledError):
            await running
    assert balances(url) == UNTOUCHED


async def test_only_the_rows_that_are_shown_are_fetched(url):
    database = Database(url, max_rows=1)

    @database.read(f"{ENDLESS} SELECT i, i FROM n")
    def endless(): ...

    @database.write("UPDATE accounts SET balance = 1 RETURNING balance", "WITH x AS (SELECT 1) DELETE FROM accounts")
    def reset(): ...

    async with Toolbox(skills=[database]) as toolbox:
        more = {"note": "There are more rows than these 1."}
        assert await ask(toolbox, "endless") == {"columns": ["i", "i"], "rows": [[1, 1]], **more}
        assert await ask(toolbox, "reset") == {"matched": [2, 2], "columns": ["balance"], "rows": [[1]], **more}


class Name(enum.Enum):
    ANN = "ann"
    BOB = "bob"


async def test_dates_decimals_enums_lists_and_secrets_are_bound(url):
    database = Database(url)

    @database.read(
        "SELECT name FROM accounts WHERE day >= :since AND balance + 0 > :least AND name IN :names AND name <> :skip"
    )
    def find(
        names: list[Name],
        least: Decimal = Decimal("49.5"),
        since: date = Depends(lambda: date(2026, 1, 1)),
        skip: SecretStr = IgnoreDepends(lambda: SecretStr("ann")),
    ): ...

    async with Toolbox(skills=[database]) as toolbox:
        assert (await ask(toolbox, "find", names=["ann", "bob"]))["rows"] == [["bob"]]
        for narrower in ({"since": "2026-03-05"}, {"least": "50.5"}, {"names": []}):
            assert (await ask(toolbox, "find", **{"names": ["bob"]} | narrower))["rows"] == []


async def test_not_in_takes_a_list_that_may_be_empty(url):
    database = Database(url)

    @database.read("select name from accounts where holder not in :holders and name not in :names order by name")
    def others(holders: list[int], names: list[str]): ...

    async with Toolbox(skills=[database]) as toolbox:
        assert (await ask(toolbox, "others", holders=[], names=[]))["rows"] == [["ann"], ["bob"]]
        assert (await ask(toolbox, "others", holders=[ANN], names=['bob","x', "{bob}"]))["rows"] == [["bob"]]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has `autocommit` from Python 3.12")
@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_writes_are_atomic_in_each_transaction_mode_of_sqlite3(url, autocommit):
    with engine_at(url, connect_args={"autocommit": autocommit}) as engine:
        async with as_ann(bank(lambda: engine)) as toolbox:
            assert "breaks a rule" in await refusal(toolbox, "transfer", source="ann", target="bob", amount=101)
            await ask(toolbox, "transfer", source="ann", target="bob", amount=1)
            assert balances(url) == [("ann", 99), ("bob", 51)]


async def test_colons_and_semicolons_in_strings_and_comments_are_not_sql(url):
    database = Database(url)

    @database.read("""/* :no; */ SELECT 'it''s :no; 100% a::b \\:c' AS ":d", :yes -- or :no;\n;""")
    def echo(yes: str): ...

    async with Toolbox(skills=[database]) as toolbox:
        result = await ask(toolbox, "echo", yes=":no")
    assert (result["columns"][0], result["rows"]) == (":d", [["it's :no; 100% a::b \\:c", ":no"]])


@pytest.mark.postgres
async def test_postgres_casts_dollar_quotes_and_json_work(postgres_url):
    database = Database(postgres_url)

    @database.read("SELECT :day::date + 1, $q$ :no; $q$, E'\\' :no', :tags::jsonb ->> 'a'")
    def echo(day: str, tags: dict[str, str]): ...

    async with Toolbox(skills=[database]) as toolbox:
        result = await ask(toolbox, "echo", day="2026-01-01", tags={"a": "b"})
        assert result["rows"] == [["2026-01-02", " :no; ", "' :no", "b"]]
        assert "does not fit" in await refusal(toolbox, "echo", day="nul\0", tags={})


@pytest.mark.postgres
async def test_a_lost_connection_makes_the_outcome_unknown_and_the_next_call_reconnects(postgres_url):
    database = Database(postgres_url)

    @database.write("SELECT CASE WHEN :drop THEN pg_terminate_backend(pg_backend_pid()) END")
    def work(drop: bool): ...

    async with Toolbox(skills=[database]) as toolbox:
        assert "outcome unknown" in await refusal(toolbox, "work", drop=True)
        assert (await ask(toolbox, "work", drop=False))["matched"] == [1]


async def test_a_write_can_wait_for_approval(url):
    model = ScriptedModel(call("transfer", source="ann", target="bob", amount=20), "done")
    database = bank(url, approval=lambda amount: amount > 10)
    async with SkillsAgent(model=model, skills=[database], scopes=[user.bind(ANN)]) as agent:
        session = agent.session()
        with pytest.raises(ApprovalRequired) as paused:
            await session.answer("Pay Bob.")
        assert balances(url) == UNTOUCHED
        await session.approve(paused.value.pending[0].id)
        await session.resume()
    assert balances(url) == [("ann", 80), ("bob", 70)]


async def test_a_scope_replaces_the_engine_and_a_missing_file_is_not_made(url, tmp_path):
    database = bank(f"sqlite:///{tmp_path}/missing.db")
    with engine_at(url) as engine:
        async with as_ann(database) as toolbox:
            assert "unable to open" in str((await toolbox.call("accounts")).exception)
            assert (await ask(toolbox.scoped({database.engine: lambda: engine}), "accounts"))["rows"] == [["ann", 100]]
    assert not (tmp_path / "missing.db").exists()


def test_python_code_can_call_a_query(tmp_path):
    (tmp_path / "empty.db").touch()
    database = Database(f"sqlite:///{tmp_path}/empty.db")

    @database.read("SELECT :n + :who AS total")
    def add(n: "Annotated[int, Field(gt=0)]", who: "Annotated[int, IgnoreDepends(user)]"): ...

    with scope([user.bind(40)]):
        assert add(2) == {"columns": ["total"], "rows": [[42]]}
    assert list(Toolbox(skills=[database]).tools["add"].parameters["properties"]) == ["n"]


@pytest.mark.parametrize(
    ("kind", "sql", "message"),
    [
        ("read", "SELECT :who, :other", "uses :other, which is not a parameter"),
        ("read", "SELECT * FROM accounts", "`who`, which its SQL never uses"),
        ("read", "SELECT ':who' -- :who", "`who`, which its SQL never uses"),
        ("read", "DELETE FROM accounts WHERE holder = :who", "is a read"),
        ("read", "PRAGMA query_only = :who", "is a read"),
        ("read", " -- nothing", "is a read"),
        ("read", "SELECT :who; COMMIT; DELETE FROM accounts", "two statements"),
        ("write", "COMMIT", "is a write"),
        ("write", print, "SQL as text"),
    ],
)
def test_sql_that_disagrees_with_its_declaration_is_refused(kind, sql, message):
    database = Database("sqlite:///unused.db")
    with pytest.raises(DeclarationError, match=message):

        @getattr(database, kind)(sql)
        def query(who: int = IgnoreDepends(user)): ...

    assert database.extra_tools() == []


def test_functions_and_options_that_cannot_work_are_refused():
    async def later(): ...

    def loose(**anything): ...

    for declared, message in ((later, "plain def"), (loose, "by name")):
        with pytest.raises(DeclarationError, match=message):
            Database("sqlite:///unused.db").read("SELECT 1")(declared)
    for options in ({"max_rows": 0}, {"timeout": 0}, {"timeout": float("inf")}):
        with pytest.raises(DeclarationError, match=next(iter(options))):
            Database("sqlite:///unused.db", **options)
    with pytest.raises(DeclarationError, match="lambda: engine"):
        Database(sqlalchemy.create_engine("sqlite://"))


@pytest.mark.parametrize("condition", ["IN (:keep)", "not in ( :keep ) -- all but these"])
def test_a_list_in_brackets_is_refused_since_it_would_be_bound_as_one_value(condition):
    def prune(keep: list[int]):
        """Delete the other rows."""

    with pytest.raises(DeclarationError, match="Write IN :keep for a list"):
        Database("sqlite:///unused.db").write(f"DELETE FROM rows WHERE id {condition}")(prune)


async def test_one_value_after_in_is_not_taken_for_a_list_of_its_letters(database_url):
    database = Database(database_url)

    @database.read("SELECT name FROM (SELECT 'a' AS name UNION SELECT 'ab') AS t WHERE name IN :names")
    def named(names: str | list[str]):
        """Find rows by name."""

    async with Toolbox(skills=[database]) as toolbox:
        assert (await ask(toolbox, "named", names="ab"))["rows"] == [["ab"]]


PRIVATE = "tenant_kq7z"
FAILING = {
    "sqlite": [
        ("INSERT INTO accounts (name) VALUES (:who), (:who)", "SQLITE_CONSTRAINT_PRIMARYKEY"),
        ("SELECT json_extract('{}', :who)", "SQLITE_ERROR"),
        ("SELECT CAST(:who || x'ff' AS TEXT)", "OperationalError"),
        ("SELECT :who FROM missing", "no such table: missing"),
    ],
    "postgresql": [
        ("INSERT INTO accounts (name) VALUES (:who), (:who)", "accounts_pkey"),
        ("INSERT INTO cards VALUES (:who)", "ForeignKeyViolation"),
        ("SELECT :who::integer", "InvalidTextRepresentation"),
        ("SELECT upper(:who)::regclass", "42P01"),
        ("SELECT current_setting(:who)", "42704"),
        ("SELECT :who FROM missing", 'relation "missing" does not exist'),
    ],
}


def everything_in(error):
    """What a traceback prints, and what an error tracker that follows every link would find."""
    if error is None:
        return ""
    return "".join(
        [*traceback.format_exception(error), repr(error), *map(everything_in, (error.__cause__, error.__context__))]
    )


@pytest.mark.parametrize("options", [{}, {"echo": True}, {"echo": "debug"}], ids=["logger", "echo", "debug"])
async def test_no_bound_value_is_logged_on_the_applications_engine(url, options, caplog, monkeypatch):
    # With a handler in place, `echo` adds no lasting one of its own.
    monkeypatch.setattr(logging.getLogger("sqlalchemy.engine.Engine"), "handlers", [logging.NullHandler()])
    if not options:
        caplog.set_level(logging.DEBUG, "sqlalchemy.engine")
    with engine_at(url, **options) as engine:
        for sql, reason in [("SELECT :who", ""), *FAILING[engine.dialect.name]]:
            database = Database(lambda: engine)

            @database.write(sql)
            def query(who: str = IgnoreDepends(lambda: PRIVATE)): ...

            async with Toolbox(skills=[database]) as toolbox:
                told = everything_in((await toolbox.call("query")).exception)
            assert reason in told and bool(reason) == bool(told)
            assert PRIVATE not in (told + caplog.text).lower()
        assert "INSERT INTO accounts" in caplog.text

        with engine.connect() as connection:
            connection.execute(sqlalchemy.text("SELECT :own"), {"own": "the application's"})
        assert "the application's" in caplog.text
