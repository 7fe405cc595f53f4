"""What is particular to PostgreSQL."""

import asyncio
import math
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qs

import psycopg
from sqlalchemy import URL, exc
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from skills_di.errors import StoreError
from skills_di.injection.running.threads import keep_for_ever
from skills_di.stores.sql.batches import Batch, Step
from skills_di.stores.sql.columns import Records, escape
from skills_di.stores.sql.database import Database, parse
from skills_di.stores.sql.failures import Failure, Silent, Unreachable
from skills_di.stores.sql.parameters import Template
from skills_di.stores.sql.pipeline import Command, Pipeline
from skills_di.stores.sql.pool import Pool, Ticket
from skills_di.stores.sql.tables import VERSION
from skills_di.stores.threads import Threads

DEFAULT_POOL_SIZE, MAX_POOL_SIZE = 10, 1000
_FROZEN_AFTER = 10.0
"""The seconds after which the server ends a write that is still open, unless `timeout` is longer."""
_LEAST_SILENCE, _LOCK_MARGIN = 1.0, 0.5
"""A server that waits for a lock gives up this much sooner than we do, so that it is not taken for a silent one."""
_THREADS = Threads(1024)
"""They connect, and finish what a loop cannot. The pools bound their number."""
_BEFORE_OPTIONS = re.compile(r"^[^:]*://([^:/]*(:[^@]*)?@)?[^?]*\??")
"""All that comes before a URL's options. A password may hold a question mark."""
_PHRASES = {
    "now": "clock_timestamp()",
    "later": "clock_timestamp() + :seconds * interval '1 second'",
    "among_keys": "= ANY(:keys)",
    "lock": "FOR UPDATE",
    "take_turns": f"SELECT 1 FROM pg_advisory_xact_lock({zlib.crc32(b'skills_di')})",
    "time": "TIMESTAMP WITH TIME ZONE",
    "bytes": "BYTEA",
    "serial": "BIGSERIAL",
}
# Statistics say what the usual session is like, and a plan made for that one would read the whole of a long one.
_BY_INDEX = dict.fromkeys(["enable_seqscan", "enable_bitmapscan", "enable_sort", "jit"], "off")


class PostgreSQL(Database):
    dialect = "postgresql"

    def __init__(self, url: str) -> None:
        # Part of the password would be taken for the host, and be shown in errors.
        if url.count("@") > 1:
            raise StoreError("the store's URL has more than one @. Write all but the one before the host as %40.")
        parsed, self._timeout = parse(url)
        self._pool_size, schema = _pool_size(parsed), _schema(url)
        self._options = _libpq_options(parsed.difference_update_query(["pool_size", "schema"]), self._timeout)
        port = f":{parsed.port}" if parsed.port else ""
        name = f"the PostgreSQL store {parsed.host or ''}{port}/{parsed.database or ''}"
        prefix = f"{schema}." if schema else ""
        super().__init__(name, {"schema": schema, "presence": _presence(schema, prefix)}, prefix)
        self._silence = max(self._timeout, _LEAST_SILENCE)
        self._templates: dict[str, Template] = {}
        self._openings: dict[tuple[bool, bool, bool, float, bool], list[Command]] = {}
        self._commit = self._template("COMMIT").command({}, wanted=False)
        self._pools: dict[int, Pool] = {}  # By process id, since some servers fork without running Python's hooks.

    async def _execute(self, batch: Batch, blocking: bool) -> list[Records]:
        pool, ticket = self._pool(), Ticket(None if blocking else asyncio.get_running_loop())
        is_sent = False
        try:
            await pool.enter(ticket, batch.urgent)
            if (connection := ticket.connection) is None:
                connection = self._connect() if blocking else await _THREADS.run(self._connect, Pipeline.close)
                ticket.connection = connection
            connection.send(self._commands(batch, connection), self._silence + batch.extra_seconds)
            is_sent = True
            try:
                results = connection.finish() if blocking else await connection.finished()
            except NotImplementedError:  # The loop is Windows' default one.
                results = await _THREADS.run(connection.finish)
        except BaseException as error:
            if is_sent and isinstance(error, asyncio.CancelledError):
                ticket.loop = None
                _THREADS.start(partial(_see_out, pool, ticket, batch))
            else:
                pool.leave(ticket, error)
            raise
        pool.leave(ticket)
        return results

    async def _disconnect(self, blocking: bool) -> None:
        self._pool().close()

    def _connect(self) -> Pipeline:
        try:
            return Pipeline(psycopg.connect(**self._options), self._silence)
        except psycopg.Error as error:
            reason = str(error).partition("\n")[0]
            kind = Silent if isinstance(error, psycopg.errors.ConnectionTimeout) else Unreachable
        raise kind(f"no connection could be made ({reason}). Check the URL, and that the server is running.")

    def _pool(self) -> Pool:
        process = os.getpid()
        if (pool := self._pools.get(process)) is None:
            pool = self._pools.setdefault(process, Pool(self._pool_size, self._timeout))
            for other in list(self._pools):
                if other != process:
                    keep_for_ever(self._pools.pop(other, None))
        return pool

    def _commands(self, batch: Batch, connection: Pipeline) -> list[Command]:
        """Each write commits before the rows are read, so a client that stops taking rows holds no lock."""
        commands: list[Command] = []
        steps: Sequence[Step]
        for write, steps in (True, batch.writes), (False, batch.reads):
            if steps:
                kind = write, batch.indexed, batch.checked, batch.extra_seconds, connection.server_version >= 170000
                commands += self._openings.get(kind) or self._openings.setdefault(kind, self._begin(*kind))
                commands += [self._template(template).command(values) for template, values in steps]
                commands.append(self._commit)
        return commands

    def _begin(self, write: bool, indexed: bool, checked: bool, extra: float, can_cut_off: bool) -> list[Command]:
        """Begin a transaction. Its settings end with it, so none is left on a connection that a pooler shares."""
        settings: dict[str, object] = {"lock_timeout": _milliseconds(min(self._timeout, self._silence - _LOCK_MARGIN))}
        if write and can_cut_off:
            settings["transaction_timeout"] = _milliseconds(max(self._timeout, _FROZEN_AFTER) + extra)
        if indexed:
            settings |= _BY_INDEX
        statements = [
            "BEGIN ISOLATION LEVEL " + ("READ COMMITTED" if write else "REPEATABLE READ READ ONLY"),
            "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items()),
        ]
        if checked:
            statements.append(
                f"SELECT 1 / CAST(count(*) = 1 AND coalesce(min(version), 0) = {VERSION} AS integer) FROM {{format}}"
            )
        return [self._template(statement).command({}, wanted=False) for statement in statements]

    def _template(self, text: str) -> Template:
        return self._templates.get(text) or self._templates.setdefault(text, Template(text, _PHRASES, self._phrases))


def _see_out(pool: Pool, ticket: Ticket, batch: Batch) -> None:
    """Wait for the reply to a caller that was cancelled, so that its connection can be used again."""
    assert ticket.connection is not None
    try:
        ticket.connection.finish()
    except Exception as error:
        pool.leave(ticket, error)
    else:
        pool.leave(ticket)
    if batch.undo is not None:
        with suppress(StoreError, Failure):  # Nobody is left to tell.
            batch.undo()


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def _pool_size(url: URL) -> int:
    text = url.normalized_query.get("pool_size", [str(DEFAULT_POOL_SIZE)])[-1]
    with suppress(ValueError):
        if 1 <= int(text) <= MAX_POOL_SIZE:
            return int(text)
    raise StoreError(f"`pool_size` in the store's URL must be a whole number from 1 to {MAX_POOL_SIZE}.")


def _schema(url: str) -> str:
    """Its name in quotes, or nothing."""
    # The URL's parser drops an empty option, and an unset variable would then mean the default schema.
    options = parse_qs(_BEFORE_OPTIONS.sub("", url, count=1), keep_blank_values=True)
    if "schema" not in options:
        return ""
    name = options["schema"][-1]
    # PostgreSQL would cut a longer name short, and two stores would then share a schema.
    if escape(name) != name or not 0 < len(name.encode()) <= 63:
        raise StoreError("`schema` in the store's URL must be a name of 1 to 63 bytes in UTF-8, with no NUL.")
    return '"' + name.replace('"', '""') + '"'


def _presence(schema: str, prefix: str) -> str:
    def exists(function: str, name: str) -> str:
        literal = name.replace("\\", "\\\\").replace("'", "''")
        return f"{function}(E'{literal}') IS NOT NULL"

    tables = (exists("to_regclass", f"{prefix}skills_di_{table}") for table in ("format", "revisions"))
    return f"SELECT {exists('to_regnamespace', schema) if schema else 'true'}, {', '.join(tables)}"


def _libpq_options(url: URL, timeout: float) -> dict[str, Any]:
    dialect: Any = PGDialect_psycopg
    try:
        _, options = dialect().create_connect_args(url)
    except exc.ArgumentError:
        raise StoreError("the store's URL is malformed. Check its hosts and ports.") from None
    return {"connect_timeout": math.ceil(timeout), **options, "client_encoding": "utf8"}
