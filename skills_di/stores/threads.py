"""The threads on which blocking stores run. Tools have their own, so that a store never waits for a tool."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 10.0


class _Job(Generic[T]):
    def __init__(self, action: Callable[[], T], undo: Callable[[T], object] | None) -> None:
        self.action, self.undo = action, undo
        self.loop = asyncio.get_running_loop()
        self.done: asyncio.Future[None] = self.loop.create_future()
        self.value: T
        self.error: BaseException | None = None
        self.sides = [True, False]
        """The thread pops one when the action has ended, and a caller that leaves pops one. Whoever is last undoes."""

    def run(self) -> None:
        if len(self.sides) < 2:
            return
        try:
            self.value = self.action()
        except BaseException as error:
            self.error = error
        if self.sides.pop():
            self.take_back()
        else:
            with suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self._wake)

    def take_back(self) -> None:
        if self.undo is not None and self.error is None:
            with suppress(Exception):  # Nobody is left to tell.
                self.undo(self.value)

    def _wake(self) -> None:
        if not self.done.done():
            self.done.set_result(None)


class _Crew:
    """One process's threads. They are daemons, so one that is stuck does not hold up the exit."""

    def __init__(self, limit: int) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._room = limit
        self._spare = 0
        """Idle threads less queued jobs."""

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._spare <= 0 and self._room:
                threading.Thread(target=Context().run, args=[self._serve], name="skills-di-store", daemon=True).start()
                self._room -= 1
            else:
                self._spare -= 1
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._spare -= 1
                        self._room += 1
                        return
            else:
                with self._lock:
                    self._spare += 1


class Threads:
    """Runs blocking functions in the order given, at most `limit` at once, for any event loop."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._crews: dict[int, _Crew] = {}  # By process id, since threads do not cross a fork.

    def start(self, job: Callable[[], None]) -> None:
        """Run a function that raises nothing, and do not wait for it."""
        process = os.getpid()
        crew = self._crews.get(process) or self._crews.setdefault(process, _Crew(self._limit))
        crew.submit(job)

    async def run(self, action: Callable[[], T], undo: Callable[[T], Any] | None = None) -> T:
        """A cancellation is raised at once. The action then never starts, or `undo` gets what it returns."""
        job = _Job(action, undo)
        self.start(job.run)
        try:
            await job.done
        except asyncio.CancelledError:
            if job.sides.pop() and undo is not None:
                self.start(job.take_back)
            raise
        if job.error is not None:
            raise job.error
        return job.value
