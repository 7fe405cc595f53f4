"""Connections that stay with the process that opened them, on our engines and on the application's.

A child leaves its parent's PostgreSQL connections alone and opens its own. That is not enough for SQLite, which notes
in the process's memory which locks it holds on each file: a child would believe that it held its parent's. So a fork
waits for SQLite's transactions to end, and their connections are closed before the child opens the file.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from weakref import WeakSet

from sqlalchemy import Connection, Engine, Pool

from skills_di.errors import StoreError
from skillsets._sql.hiding import without_values

_FIRST_PROCESS = os.getpid()
_CONNECTING_SECONDS = 2


class _Use(NamedTuple):
    file: str | None
    thread: int
    patience: float
    """The most seconds for which it holds up a fork."""


class _Process:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.forks = 0
        """How many are about to happen. No transaction begins until they have."""
        self.engines = WeakSet[Engine]()
        self.own_pools = WeakSet[Pool]()
        """Those that hold no connection of a parent's."""
        self.uses: dict[ExitStack, _Use] = {}
        """By what ends each transaction."""

    def adopt(self, engine: Engine) -> None:
        """Give the engine a new pool, if the one that it has may be a parent's."""
        inherited = os.getpid() != _FIRST_PROCESS and engine.pool not in self.own_pools
        # A SQLite database in memory was copied with the process, and lives in its connection.
        if inherited and (engine.dialect.name != "sqlite" or _file(engine)):
            # Closing makes SQLite forget the parent's locks. To a server, it would end the parent's connection.
            engine.dispose(close=engine.dialect.name == "sqlite")
        self.engines.add(engine)
        self.own_pools.add(engine.pool)

    def finish(self, ending: ExitStack) -> None:
        with self.changed:
            del self.uses[ending]
            self.changed.notify_all()

    def awaited(self) -> list[_Use]:
        """What a fork on this thread waits for."""
        return [use for use in self.uses.values() if use.patience and use.thread != threading.get_ident()]


# By process id, since some servers fork without running Python's hooks.
_processes: dict[int, _Process] = {}
_carried_files: set[str] = set()
_made_here = WeakSet[Engine]()


def made_here(engine: Engine) -> Engine:
    """Note that the engine is not the application's, so its idle SQLite connections may be closed for a fork."""
    with _this_process().changed:
        _made_here.add(engine)
    return engine


@contextmanager
def connected(engine: Engine, seconds: float) -> Iterator[tuple[Connection, ExitStack]]:
    """A connection for up to `seconds`, and a stack for clean-up. Only this process unwinds that, or closes it."""
    process, file = _this_process(), _file(engine)
    # A fork also waits while we connect, or a child could inherit an engine that had half learnt about its server.
    use = _Use(file, threading.get_ident(), seconds if file else _CONNECTING_SECONDS)
    if use.file and _carried_files and os.path.realpath(use.file) in _carried_files:
        raise StoreError(
            f"cannot use the SQLite database {use.file}: this process was forked in the middle of a transaction on it, "
            "so its locks cannot be trusted here. Fork outside the query, or use the `spawn` start method."
        )
    with ExitStack() as ending:
        with process.changed:
            # A query inside another goes ahead, since the fork is waiting for the outer one.
            process.changed.wait_for(
                lambda: not process.forks or use.thread in (u.thread for u in process.uses.values())
            )
            process.adopt(engine)
            process.uses[ending] = use
        ending.callback(process.finish, ending)
        connection = ending.enter_context(without_values(engine).connect())
        if not file:
            with process.changed:
                process.uses[ending] = use._replace(patience=0)
                process.changed.notify_all()
        yield connection, ending


def dispose(engine: Engine) -> None:
    """Close the engine's connections, but none of a parent's."""
    process = _this_process()
    with process.changed:
        process.adopt(engine)
        engine.dispose()


def _file(engine: Engine) -> str | None:
    name = engine.url.database or ":memory:"
    in_memory = ":memory:" in name or engine.url.query.get("mode") == "memory"
    return name if engine.dialect.name == "sqlite" and not in_memory else None


def _this_process() -> _Process:
    return _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())


def _before_fork() -> None:
    process = _this_process()
    process.changed.acquire()
    process.forks += 1
    process.changed.wait_for(lambda: not process.awaited(), max((use.patience for use in process.awaited()), default=0))
    for engine in _made_here:
        if _file(engine) and engine.pool in process.own_pools:
            engine.pool.dispose()


def _after_fork_in_parent() -> None:
    process = _this_process()
    process.forks -= 1
    process.changed.notify_all()
    process.changed.release()


def _after_fork_in_child() -> None:
    parents = list(_processes.values())
    _processes.clear()
    for parent in parents:
        for ending, use in parent.uses.items():
            _keep_forever(ending.pop_all())
            if use.file:
                _carried_files.add(os.path.realpath(use.file))
        # Now, and not at our next query: the application may use its engine, or dispose of it, before that.
        for engine in parent.engines:
            if engine.dialect.name != "sqlite":
                _keep_forever(engine.pool)
                _this_process().adopt(engine)


def _keep_forever(inherited: object) -> None:
    """Keep it from being freed, even as the interpreter exits: that could roll back the parent's transaction."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
