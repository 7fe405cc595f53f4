"""Connections that stay with the process that opened them.

A child leaves its parent's PostgreSQL connections alone and opens its own. That is not enough for SQLite, which notes
in the process's memory which locks it holds on each file: a child would believe that it held its parent's. So a fork
waits for SQLite's transactions to end, and the parent closes those connections first.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from weakref import WeakSet

from sqlalchemy import Connection, Engine

from skills_di.errors import StoreError
from skills_di.injection.running.threads import keep_for_ever


class Connections:
    """An engine's connections. `file` is SQLite's, and `patience` the most seconds for which they hold up a fork."""

    def __init__(self, engine: Engine, *, patience: float, file: Path | None = None) -> None:
        self.engine, self.patience, self.file = engine, patience, file
        self._has_connected = False
        process = _this_process()
        with process.changed:
            process.adopted.add(self)

    @property
    def holds_up_forks(self) -> bool:
        """A first connection does too: a child would inherit an engine that had half learnt about its server."""
        return self.file is not None or not self._has_connected

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """As `Engine.begin`."""
        if self.file and _carried_files and self.file.resolve() in _carried_files:
            raise StoreError(
                f"cannot use the SQLite store {self.file}: this process was forked in the middle of a transaction on "
                "it, so its locks cannot be trusted here. Start another process."
            )
        process = _this_process()
        with ExitStack() as ending:
            with process.changed:
                process.changed.wait_for(lambda: not process.forks)
                self._adopt(process)
                process.in_use[ending] = self
            ending.callback(process.finish, ending)
            connection = ending.enter_context(self.engine.begin())
            self._has_connected = True
            yield connection

    def close(self) -> None:
        process = _this_process()
        with process.changed:
            self._adopt(process)
            self.engine.dispose()

    def _adopt(self, process: "_Process") -> None:
        if self not in process.adopted:
            keep_for_ever(self.engine.pool)
            self.engine.dispose(close=False)
            process.adopted.add(self)


class _Process:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.forks = 0
        """How many are about to happen. No transaction begins until they have."""
        self.adopted = WeakSet[Connections]()
        self.in_use: dict[ExitStack, Connections] = {}
        """By what ends each transaction."""

    def finish(self, ending: ExitStack) -> None:
        with self.changed:
            del self.in_use[ending]
            self.changed.notify_all()

    def awaited(self) -> list[Connections]:
        return [connections for connections in self.in_use.values() if connections.holds_up_forks]


# By process id, since some servers fork without running Python's hooks.
_processes: dict[int, _Process] = {}
_carried_files: set[Path] = set()


def _this_process() -> _Process:
    return _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())


def _before_fork() -> None:
    process = _this_process()
    process.changed.acquire()
    process.forks += 1
    patience = max((connections.patience for connections in process.awaited()), default=0)
    process.changed.wait_for(lambda: not process.awaited(), patience)
    for connections in process.adopted:
        if connections.file:
            connections.engine.pool.dispose()


def _after_fork_in_parent() -> None:
    process = _this_process()
    process.forks -= 1
    process.changed.notify_all()
    process.changed.release()


def _after_fork_in_child() -> None:
    while _processes:
        for ending, connections in _processes.popitem()[1].in_use.items():
            keep_for_ever(ending.pop_all())
            if connections.file:
                _carried_files.add(connections.file.resolve())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
