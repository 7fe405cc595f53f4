"""SQLite connections that stay with the process that opened them.

SQLite notes in the process's memory which locks it holds on each file, so a child would believe that it held its
parent's. So a fork waits for transactions to end, and the parent closes its connections first.
"""

import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from weakref import WeakSet

from skills_di.errors import StoreError
from skills_di.injection.running.threads import keep_for_ever

_MAX_IDLE = 8


class Connections:
    """A file's connections. `patience` is the most seconds for which they hold up a fork."""

    def __init__(self, file: Path, connect: Callable[[], sqlite3.Connection], *, patience: float) -> None:
        self.file, self.patience = file, patience
        self._connect = connect
        self._idle: list[sqlite3.Connection] = []
        self._process: _Process | None = None

    def __del__(self) -> None:
        if self._process is not None and self._process.id == os.getpid():
            self.close_idle()

    def take(self) -> "Use":
        if _carried_files and self.file.resolve() in _carried_files:
            raise StoreError(
                f"cannot use the SQLite store {self.file}: this process was forked in the middle of a transaction on "
                "it, so its locks cannot be trusted here. Start another process."
            )
        process = _this_process()
        with process.changed:
            while process.forks:
                process.changed.wait()
            self._adopt(process)
            use = Use(process, self._idle)
            process.in_use[use] = self
        if use.connection is None:
            try:
                use.connection = self._connect()
            except BaseException:
                self.give_back(use)
                raise
        return use

    def give_back(self, use: "Use") -> None:
        """A connection that is still in a transaction is closed, which rolls it back."""
        with use.process.changed:
            if (connection := use.connection) is not None:
                if use.source is self._idle and not connection.in_transaction and len(self._idle) < _MAX_IDLE:
                    self._idle.append(connection)
                else:
                    connection.close()
            del use.process.in_use[use]
            if use.process.forks:
                use.process.changed.notify_all()

    def close(self) -> None:
        """Those in use are closed when they are given back."""
        process = _this_process()
        with process.changed:
            self._adopt(process)
            self.close_idle()

    def close_idle(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _adopt(self, process: "_Process") -> None:
        if self._process is not process:
            if self._idle:
                keep_for_ever(self._idle)
            self._idle, self._process = [], process
            process.adopted.add(self)


class Use:
    """One thread's hold on one connection."""

    __slots__ = ("connection", "process", "source")

    def __init__(self, process: "_Process", source: list[sqlite3.Connection]) -> None:
        self.process, self.source = process, source
        self.connection = source.pop() if source else None


class _Process:
    def __init__(self) -> None:
        self.id = os.getpid()
        self.changed = threading.Condition()
        self.forks = 0
        """How many are about to happen. No transaction begins until they have."""
        self.adopted = WeakSet[Connections]()
        self.in_use: dict[Use, Connections] = {}


# By process id, since some servers fork without running Python's hooks.
_processes: dict[int, _Process] = {}
_carried_files: set[Path] = set()


def _this_process() -> _Process:
    return _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())


def _before_fork() -> None:
    process = _this_process()
    process.changed.acquire()
    process.forks += 1
    patience = max((connections.patience for connections in process.in_use.values()), default=0)
    process.changed.wait_for(lambda: not process.in_use, patience)
    for connections in process.adopted:
        connections.close_idle()


def _after_fork_in_parent() -> None:
    process = _this_process()
    process.forks -= 1
    process.changed.notify_all()
    process.changed.release()


def _after_fork_in_child() -> None:
    while _processes:
        for use, connections in _processes.popitem()[1].in_use.items():
            keep_for_ever(use)
            _carried_files.add(connections.file.resolve())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
