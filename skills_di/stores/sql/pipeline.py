"""One PostgreSQL connection, which sends many statements in one round trip.

It drives libpq's pipeline mode through psycopg's `pq` layer. That belongs to no event loop and no thread, so one
connection serves blocking callers and every loop, and a thread can finish what a cancelled task began.
"""

import asyncio
import os
import select
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from skills_di.stores.sql.columns import Records
from skills_di.stores.sql.failures import (
    FULL,
    READ_ONLY,
    AlreadyAdded,
    Damaged,
    Dropped,
    Failure,
    FormatChanged,
    Locked,
    Misdelivered,
    Silent,
    Unwritable,
)

_BINARY = int(Format.BINARY)
_RESULTS = frozenset({int(ExecStatus.COMMAND_OK), int(ExecStatus.TUPLES_OK)})
_END = int(ExecStatus.PIPELINE_SYNC)


class Statement(NamedTuple):
    name: bytes
    text: bytes
    types: Sequence[int]
    formats: Sequence[int]


Command = tuple[Statement, Sequence[bytes | None], bool]
"""A statement, its values, and whether its result is wanted."""
_PROCESS_ID = Statement(b"", b"SELECT pg_backend_pid()", (), ())


class Pipeline:
    """After a `Failure` it can only be closed."""

    _process = None

    def __init__(self, connection: psycopg.Connection[Any], silence: float) -> None:
        """Take a new connection over, which blocks. `silence` is for how many seconds the server may say nothing."""
        self._owner = connection
        self._libpq = self._owner.pgconn
        # libpq closes its descriptor when the connection breaks, perhaps while an event loop is still watching it.
        self._socket = socket.socket(fileno=socket.dup(self._libpq.socket))
        self._descriptor = self._socket.fileno()
        self._process = os.getpid()
        self._loader = Transformer()
        self._finishing = threading.Lock()
        self._prepared: set[bytes] | None = None
        try:
            self._libpq.enter_pipeline_mode()
            self.send([(_PROCESS_ID, (), True)], silence)
            # A pooler makes up the process id that it announces, and may run each transaction in another process.
            if self.finish() == [[(self._libpq.backend_pid,)]]:
                self._prepared = set()
        except BaseException:
            self.close()
            raise
        self.server_version: int = self._libpq.server_version

    def __del__(self) -> None:
        self.close()

    def close(self, getpid: Any = os.getpid) -> None:
        """A child never closes its parent's. (`getpid` is bound early, for a `__del__` at exit.)"""
        if self._process == getpid():
            self._process = None
            self._owner.close()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # A child may hold a copy.
            self._socket.close()

    def has_ended(self) -> bool:
        """A server speaks on an idle connection only to end it."""
        return _is_ready(self._descriptor, False, 0)

    def send(self, commands: Sequence[Command], silence: float) -> None:
        """Begin an exchange, without waiting. `finish` or `finished` ends it."""
        libpq, prepared = self._libpq, self._prepared
        self._wanted: list[bool] = []
        self._received = 0
        self._results: list[Records] = []
        self._is_done = False
        self._silence, self._heard = silence, time.monotonic()
        try:
            for (name, text, types, formats), values, wanted in commands:
                if prepared is None:
                    libpq.send_query_params(text, values, types, formats, _BINARY)
                else:
                    if name not in prepared:
                        libpq.send_prepare(name, text, types)
                        prepared.add(name)
                        self._wanted.append(False)
                    libpq.send_query_prepared(name, values, formats, _BINARY)
                self._wanted.append(wanted)
            libpq.pipeline_sync()
            self._is_sending = libpq.flush() == 1
        except psycopg.OperationalError:
            raise Dropped from None

    def finish(self) -> list[Records]:
        """Block until the exchange has ended."""
        with self._finishing:
            while not self._is_done:
                if not _is_ready(self._descriptor, self._is_sending, self._silence):
                    raise self._silent()
                self._advance()
            return self._take_results()

    async def finished(self) -> list[Records]:
        """As `finish`. Raises `NotImplementedError`, having done nothing, on a loop that cannot watch a socket."""
        loop, descriptor = asyncio.get_running_loop(), self._descriptor
        done: asyncio.Future[None] = loop.create_future()
        loop.add_reader(descriptor, self._on_ready, done)
        if watching_writes := self._is_sending:
            loop.add_writer(descriptor, self._on_ready, done)
        self._timer = loop.call_later(self._silence, self._check_silence, done)
        try:
            await done
        finally:
            self._timer.cancel()
            if not loop.is_closed():
                loop.remove_reader(descriptor)
                if watching_writes:
                    loop.remove_writer(descriptor)
        return self._take_results()

    def _on_ready(self, done: asyncio.Future[None]) -> None:
        if done.done():
            return
        was_sending = self._is_sending
        try:
            self._advance()
        except Exception as error:
            done.set_exception(error)
            return
        if self._is_done:
            done.set_result(None)
        elif was_sending and not self._is_sending:
            done.get_loop().remove_writer(self._descriptor)

    def _check_silence(self, done: asyncio.Future[None]) -> None:
        if _is_ready(self._descriptor, self._is_sending, 0):  # The loop was busy, and the server was not silent.
            self._heard = time.monotonic()
        if (left := self._heard + self._silence - time.monotonic()) > 0:
            self._timer = done.get_loop().call_later(left, self._check_silence, done)
        elif not done.done():
            done.set_exception(self._silent())

    def _take_results(self) -> list[Records]:
        """An idle connection keeps nobody's rows."""
        results, self._results = self._results, []
        return results

    def _advance(self) -> None:
        """Do whatever needs no waiting."""
        libpq = self._libpq
        self._heard = time.monotonic()
        try:
            libpq.consume_input()
            if self._is_sending:
                self._is_sending = libpq.flush() == 1
            while not libpq.is_busy():
                result = libpq.get_result()
                status = None if result is None else result.status
                if status == _END and self._received == len(self._wanted):
                    self._is_done = True
                    return
                if result is None or status == _END or self._received == len(self._wanted):
                    raise Misdelivered if libpq.status == psycopg.pq.ConnStatus.OK else Dropped
                if status not in _RESULTS:
                    raise _explain(result)
                if self._wanted[self._received]:
                    self._results.append(self._load(result))
                self._received += 1
                libpq.get_result()  # None follows each statement's result.
        except psycopg.OperationalError:
            raise Dropped from None

    def _load(self, result: PGresult) -> Records:
        if not (count := result.ntuples):
            return []
        self._loader.set_pgresult(result)
        try:
            return self._loader.load_rows(0, count, tuple)
        except UnicodeDecodeError:
            raise Damaged("some text is not UTF-8") from None
        finally:
            self._loader.set_pgresult(None)

    def _silent(self) -> Silent:
        return Silent(
            f"the server did not answer for {self._silence:g} s. Check that it is up, or wait longer with "
            "?timeout=SECONDS in the URL. Read again to see what was committed."
        )


def _is_ready(descriptor: int, sending: bool, seconds: float) -> bool:
    """Wait until there is something to read or, if `sending`, room to write."""
    if not hasattr(select, "poll"):
        return any(select.select([descriptor], [descriptor] * sending, [descriptor], seconds))
    poll = select.poll()  # `select` refuses a descriptor above 1023.
    poll.register(descriptor, select.POLLIN | (select.POLLOUT if sending else 0))
    return bool(poll.poll(seconds * 1000))


def _explain(result: PGresult) -> Failure:
    def field(which: DiagnosticField) -> str:
        return (result.error_field(which) or b"").decode(errors="replace")

    # Only the first part of the server's message: its detail can quote a row.
    code, message = field(DiagnosticField.SQLSTATE), field(DiagnosticField.MESSAGE_PRIMARY)
    if not code or code.startswith("08") or field(DiagnosticField.SEVERITY_NONLOCALIZED) in ("FATAL", "PANIC"):
        return Dropped()
    described = f"{message} (SQLSTATE {code})."
    match code:
        case "55P03" | "40P01":
            return Locked()
        case "53100":
            return Unwritable(FULL)
        case "25006":
            return Unwritable(READ_ONLY)
        case "42501":
            return Unwritable(f"{described} Grant the right; only the tables' owner can upgrade them.")
        case "XX001" | "XX002":
            return Damaged(message)
        case "22012":  # The check of the format divides by zero, which is how plain SQL can raise an error.
            return FormatChanged()
        case "23505" if field(DiagnosticField.CONSTRAINT_NAME) == "skills_di_rows_by_receipt":
            return AlreadyAdded(described)
    return Failure(described)
