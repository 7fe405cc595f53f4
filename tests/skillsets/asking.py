"""Calling a skill's tools as a model would, and a database as its owner would."""

import json
from contextlib import contextmanager

import sqlalchemy

from skills_di import Implicit

org = Implicit[str]("test_org", identity=True)
user = Implicit[int]("test_user", identity=True)


async def ask(toolbox, tool, /, **arguments):
    """What the model reads from a call that succeeds, as JSON."""
    result = await toolbox.call(tool, arguments)
    assert not result.is_error, (result.content, result.exception)
    return result.content if isinstance(result.value, str) else json.loads(result.content)


async def refusal(toolbox, tool, /, **arguments):
    """What the model reads from a call that fails."""
    result = await toolbox.call(tool, arguments)
    assert result.is_error, result.content
    return result.content


@contextmanager
def engine_at(url, **options):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), **options)
    try:
        yield engine
    finally:
        engine.dispose()


def run_sql(url, *statements):
    """Commit the statements, and return the last one's rows."""
    with engine_at(url) as engine, engine.begin() as connection:
        results = [connection.execute(sqlalchemy.text(statement)) for statement in statements]
        return [tuple(row) for row in results[-1]] if results[-1].returns_rows else None


@contextmanager
def misdelivering(words, asked, delivered):
    """Statements that have these words are answered as if they had another value in place of the one asked for."""

    def swap(connection, cursor, statement, values, context, many):
        if words in statement and isinstance(values, dict):
            values = {name: delivered if value == asked else value for name, value in values.items()}
        elif words in statement:
            values = tuple(delivered if value == asked else value for value in values)
        return statement, values

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", swap, retval=True)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", swap)
