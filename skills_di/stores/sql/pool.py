"""A queue for a limited number of PostgreSQL connections, shared by one process's threads and event loops."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from weakref import WeakSet

from skills_di.stores.sql.failures import BUSY, Dropped, Failure, Locked, Silent
from skills_di.stores.sql.pipeline import Pipeline

_CHECK_SECONDS = 1.0
"""How often a waiter looks for places that were left with an event loop that has stopped."""


class Ticket:
    """One caller's place in the queue, and then its right to a connection."""

    __slots__ = ("connection", "failure", "generation", "loop", "since", "wake")

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self.loop = loop
        self.since = time.monotonic()
        self.generation = 0
        self.connection: Pipeline | None = None
        self.failure: Failure | None = None
        self.wake: Callable[[], object] | None = None
        """Set while it is in the queue."""


class Pool:
    """Waiters are served in order, for as long as it takes while the server answers. They fail when it does not."""

    def __init__(self, size: int, timeout: float) -> None:
        self._size, self._timeout = size, timeout
        self._lock = threading.RLock()  # The collector may end an abandoned task, which leaves, at any point.
        self._idle: list[Pipeline] = []
        self._holders: set[Ticket] = set()
        self._queue: deque[Ticket] = deque()
        self._checking = WeakSet[asyncio.AbstractEventLoop]()
        self._generation = 0
        self._last_answer = 0.0

    async def enter(self, ticket: Ticket, urgent: bool) -> None:
        """Wait for a place, blocking if the ticket has no loop. Its connection is then an idle one, or None."""
        with self._lock:
            if has_place := len(self._holders) < self._size:
                self._holders.add(ticket)
        if not has_place:
            if ticket.loop is not None:
                await self._wait(ticket, ticket.loop, urgent)
            # A caller that blocks an event loop may be holding up those that it would wait for. It goes over the limit.
            elif not urgent and not _is_on_a_loop():
                self._block(ticket)
            if ticket.failure is not None:
                raise ticket.failure
        ticket.generation, ticket.since = self._generation, time.monotonic()
        with suppress(IndexError):
            while (connection := self._idle.pop()).has_ended():
                connection.close()
            ticket.connection = connection

    def leave(self, ticket: Ticket, failure: BaseException | None = None) -> None:
        """Give up the place, or the wait for one. Only a connection that has not failed is kept."""
        with self._lock:
            self._holders.discard(ticket)
            ticket.wake = None
            connection, ticket.connection = ticket.connection, None
            if failure is None:
                self._last_answer = time.monotonic()
                if connection and ticket.generation == self._generation and len(self._idle) < self._size:
                    self._idle.append(connection)
                    connection = None
            elif failure is not ticket.failure:
                self._learn(failure, ticket.since)
            self._admit()
        if connection is not None:
            connection.close()

    def close(self) -> None:
        """Those in use are closed when they are given back."""
        with self._lock:
            self._generation += 1
            with suppress(IndexError):
                while True:
                    self._idle.pop().close()

    async def _wait(self, ticket: Ticket, loop: asyncio.AbstractEventLoop, urgent: bool) -> None:
        woken = asyncio.Event()
        thread = threading.get_ident()

        def wake() -> None:
            if threading.get_ident() == thread:
                woken.set()
            else:
                loop.call_soon_threadsafe(woken.set)

        self._join(ticket, wake, urgent)
        if loop not in self._checking:
            self._check(loop)
        await woken.wait()

    def _check(self, loop: asyncio.AbstractEventLoop) -> None:
        """One timer serves all of a loop's waiters."""
        with self._lock:
            self._reclaim()
            if self._queue:
                self._checking.add(loop)
                loop.call_later(_CHECK_SECONDS, self._check, loop, context=Context())
            else:
                self._checking.discard(loop)

    def _block(self, ticket: Ticket) -> None:
        woken = threading.Event()
        self._join(ticket, woken.set, urgent=False)
        while not woken.wait(_CHECK_SECONDS):
            self._reclaim()

    def _join(self, ticket: Ticket, wake: Callable[[], object], urgent: bool) -> None:
        with self._lock:
            ticket.wake = wake
            (self._queue.appendleft if urgent else self._queue.append)(ticket)
            self._reclaim()

    def _reclaim(self) -> None:
        with self._lock:
            self._holders -= {ticket for ticket in list(self._holders) if ticket.loop and not ticket.loop.is_running()}
            self._admit()

    def _admit(self) -> None:
        while self._queue and len(self._holders) < self._size:
            ticket = self._queue.popleft()
            if _woke(ticket) and (ticket.loop is None or ticket.loop.is_running()):
                self._holders.add(ticket)

    def _learn(self, failure: BaseException, began: float) -> None:
        if isinstance(failure, Dropped | Silent):
            self.close()  # The others have probably gone the same way.
        if isinstance(failure, Silent | Locked) and self._last_answer < began:
            for ticket in list(self._queue):
                if isinstance(failure, Silent):
                    ticket.failure = Silent(str(failure))
                elif time.monotonic() - ticket.since >= self._timeout:
                    ticket.failure = Failure(BUSY)
                else:
                    continue
                _woke(ticket)


def _woke(ticket: Ticket) -> bool:
    """False if it has left the queue, or its loop has closed."""
    wake, ticket.wake = ticket.wake, None
    if wake is None:
        return False
    try:
        wake()
    except RuntimeError:
        return False
    return True


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
