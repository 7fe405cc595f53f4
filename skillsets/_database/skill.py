"""The `Database` skill."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import MethodType
from typing import Any

from sqlalchemy import Engine

from skills_di import Call, IgnoreDepends, SkillSet, current_call, lifetime, tool_method, view_action
from skills_di.authoring import query_slot
from skills_di.errors import DeclarationError
from skillsets._database.declaration import Declaration, Query, check, runnable
from skillsets._database.failures import explained
from skillsets._database.results import run_read, run_write
from skillsets._database.statement import Statement
from skillsets._plain_arguments import require_values
from skillsets._sql.engines import engine_factory
from skillsets._sql.forks import dispose
from skillsets._sql.transactions import Transaction, transaction
from skillsets._stopping import OnStop

_LONGEST_TIMEOUT = 86_400
_GRACE_SECONDS = 10
"""The database stops a slow query itself. A tool's own timeout also bounds the waits for a slot and a connection."""


class Database(SkillSet):
    """Some tools run fixed queries on a database. If a result says that there are more rows, ask for less."""

    engine: Callable[..., Any]
    """The loader of this database's SQLAlchemy `Engine`. Override it to give a tenant or a test another engine."""

    def __init__(self, source: str | Callable[..., Any], *, max_rows: int = 100, timeout: float = 30) -> None:
        """Declare queries with `read` and `write`, before the skill joins an agent. Nothing connects until one runs.

        Args:
            source: `sqlite:///path` of a file that exists, `postgresql://...`, or a loader of an `Engine`.
            max_rows: The most rows in a result.
            timeout: The seconds after which a query is stopped and rolled back.
        """
        require_values(max_rows=max_rows, timeout=timeout)
        if not isinstance(max_rows, int) or max_rows < 1:
            raise DeclarationError("Database: max_rows must be a whole number, 1 or more.")
        if not isinstance(timeout, int | float) or not 0 < timeout <= _LONGEST_TIMEOUT:
            raise DeclarationError(f"Database: timeout must be more than 0 and at most {_LONGEST_TIMEOUT:,} seconds.")
        if isinstance(source, Engine):
            raise DeclarationError("Database takes a URL or a loader. For your own engine: Database(lambda: engine).")
        self.engine = source if callable(source) else MethodType(_pool(source), self)
        self._max_rows = max_rows
        self._timeout = timeout
        self._queries: list[Query] = []

    def read(self, sql: str, /, *, approval: bool | Callable[..., Any] = False) -> Callable[[Declaration], Query]:
        """Return a decorator that makes a view action, which runs `sql` in a read-only transaction.

        The decorated function gives the tool its name, docstring and parameters, including their markers. Each
        parameter is bound to the `:placeholder` of the same name. The function's body, which may be empty, runs before
        the query and may raise `ToolError`.

        Args:
            approval: As for `tool_method`.
        """
        _require_sql([sql])

        def declare(declared: Declaration) -> Query:
            statement = Statement(declared.__name__, sql, write=False)
            check(declared, [statement])
            run = partial(run_read, statement=statement, max_rows=self._max_rows)
            query = runnable(declared, self._begin(declared.__name__, write=False), run)
            self._queries.append(view_action(query, timeout=self._timeout + _GRACE_SECONDS, approval=approval))
            return self._queries[-1]

        return declare

    def write(
        self, *sql: str, must_match: bool = False, approval: bool | Callable[..., Any] = False
    ) -> Callable[[Declaration], Query]:
        """Return a decorator, as `read` does, that makes a tool whose statements all commit or all roll back.

        Args:
            must_match: Roll all the statements back if any of them matches no row.
            approval: As for `tool_method`.
        """
        require_values(must_match=must_match)
        _require_sql(sql)

        def declare(declared: Declaration) -> Query:
            statements = [Statement(declared.__name__, each, write=True) for each in sql]
            check(declared, statements)
            run = partial(run_write, statements=statements, max_rows=self._max_rows, must_match=must_match)
            query = runnable(declared, self._begin(declared.__name__, write=True), run)
            self._queries.append(tool_method(query, timeout=self._timeout + _GRACE_SECONDS, approval=approval))
            return self._queries[-1]

        return declare

    def extra_tools(self) -> list[Query]:
        return self._queries

    def _begin(self, tool: str, *, write: bool) -> Callable[..., Iterator[Transaction]]:
        # A generator loader sees its tool's timeout or cancellation, so a call that was given up never commits.
        def begin(
            engine: Engine = IgnoreDepends(self.engine),
            call: Call = IgnoreDepends(current_call),
            on_stop: OnStop = IgnoreDepends(query_slot, cast=False),
        ) -> Iterator[Transaction]:
            writing = write and not call.read_only
            with (
                explained(tool, write=writing),
                transaction(engine, write=writing, seconds=self._timeout, on_stop=on_stop) as current,
            ):
                yield current

        return begin


def _pool(url: str) -> Callable[[Database], Iterator[Engine]]:
    """To be made a method, so that the pool of a `Database` that a loader gave closes when that is no longer in use."""
    make_engine = engine_factory(url, create=False)

    @lifetime("agent")
    def database_engine(_: Database) -> Iterator[Engine]:
        engine = make_engine()
        try:
            yield engine
        finally:
            dispose(engine)

    return database_engine


def _require_sql(statements: Sequence[object]) -> None:
    if not statements or not all(isinstance(statement, str) for statement in statements):
        raise DeclarationError('a query takes its SQL as text, as in @database.read("SELECT ...").')
