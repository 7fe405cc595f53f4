"""The threads on which tools and loaders run. Shares bound their number, and exit waits for none that was given up."""

import asyncio
import atexit
import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from skills_di.injection.running.shares import Place
from skills_di.injection.running.threads import Mirror, Outcome, after_fork, capture, finish, lock

T = TypeVar("T")
BRIEF_SECONDS = 0.5
"""How long closing and exit wait for any work that was given up. It may be about to end, as an interrupted query is."""
_IDLE_SECONDS = 30


class Job(Future[T]):
    """Work that may go on after its caller has given it up."""

    deadline = math.inf
    """Until when, on the monotonic clock, closing and exit wait for its end."""
    run: Any = None
    """The `Run` that it is part of, once that was given up."""

    def give_up(self, patience: float = 0) -> None:
        self.deadline = time.monotonic() + patience


class _Workers:
    """Daemon threads, started when none is idle. Python would wait for a `ThreadPoolExecutor`'s at exit, for ever."""

    def __init__(self) -> None:
        self.unfinished: set[Job[Any]] = set()
        self._queue: SimpleQueue[tuple[Job[Any], Callable[[], Any], Place | None]] = SimpleQueue()
        self._idle = 0
        """Below zero while jobs wait, because the system has refused more threads."""
        self._threads = 0

    def start(self, job: Job[Any], function: Callable[[], Any], place: Place | None) -> None:
        with lock:
            self._idle -= 1
            if needs_thread := self._idle < 0:
                self._idle += 1
                self._threads += 1
        if needs_thread:
            try:
                threading.Thread(target=Context().run, args=[self._serve], name="skills-di", daemon=True).start()
            except RuntimeError as refusal:
                with lock:
                    self._threads -= 1
                    if is_hopeless := not self._threads:
                        self.unfinished.discard(job)
                    else:
                        self._idle -= 1
                if is_hopeless:
                    if job.set_running_or_notify_cancel():
                        job.set_result(Outcome(error=refusal))
                    return
        self._queue.put((job, function, place))

    def _serve(self) -> None:
        while True:
            try:
                self._do(*self._queue.get(timeout=_IDLE_SECONDS))
            except Empty:
                with lock:
                    if self._idle > 0:
                        self._idle -= 1
                        self._threads -= 1
                        return

    def _do(self, job: Job[Any], function: Callable[[], Any], place: Place | None) -> None:
        outcome = capture(function) if job.set_running_or_notify_cancel() else None
        with lock:  # First, so that the work which follows from this finds an idle thread.
            self._idle += 1
        if place is not None:
            place.leave()
        if outcome is not None:
            job.set_result(outcome)


@cache
def _workers() -> _Workers:
    return _Workers()


after_fork(_workers.cache_clear)


def submit(function: Callable[..., T], /, *args: Any, place: Place | None = None) -> Job[Outcome[T]]:
    """Run the function on a thread, once it has the place. Until then the job can be cancelled."""
    job: Job[Outcome[T]] = Job()
    workers = _workers()

    def forget(_: object) -> None:
        workers.unfinished.discard(job)
        if place is not None:
            place.leave()

    workers.unfinished.add(job)
    job.add_done_callback(forget)
    start = partial(workers.start, job, partial(function, *args), place)
    if place is None or place.ask(start):
        start()
    return job


def submit_after(ends: Iterable[Future[Any]], function: Callable[[], object], deadline: float) -> Job[None]:
    """Run the function on a thread when all these have ended. No thread waits meanwhile, as they may never end."""
    whole: Job[None] = Job()
    whole.deadline, pending = deadline, list(ends)
    _workers().unfinished.add(whole)
    whole.add_done_callback(_workers().unfinished.discard)

    def go_on(_: object = None) -> None:
        while pending:
            if not (ended := pending.pop()).done():
                ended.add_done_callback(go_on)
                return
        (job := submit(function)).deadline = deadline
        job.add_done_callback(lambda _: whole.set_result(None))

    go_on()
    return whole


def _finish_jobs() -> None:
    brief = time.monotonic() + BRIEF_SECONDS
    while awaited := [job for job in tuple(_workers().unfinished) if max(job.deadline, brief) > time.monotonic()]:
        wait(awaited, timeout=0.05)  # Another thread's event loop may give one up meanwhile.


# This is the hook that concurrent.futures uses. It runs before the application's exit handlers, and in a child of
# multiprocessing, where those do not.
with suppress(RuntimeError):  # We were imported during exit.
    getattr(threading, "_register_atexit", atexit.register)(_finish_jobs)


class PinnedThread:
    """One thread, held for all the blocking steps of one call, which share the calling task's context.

    sqlite3 connections belong to the thread that opened them, so loaders, body and clean-up stay on this one.
    """

    def __init__(self, *, lasting: bool = False) -> None:
        """A `lasting` one belongs to a long-lived value, so exit does not wait for it."""
        self._steps: SimpleQueue[tuple[Callable[[], Any], Context, Future[Any]] | None] = SimpleQueue()
        self._mirror = Mirror()
        self._waiting: asyncio.Future[Any] | None = None
        self.is_deserted = False
        self.job: Job[Any]
        if lasting:
            self.job = Job()
            threading.Thread(target=Context().run, args=[self._last], name="skills-di-kept", daemon=True).start()
        else:
            self.job = submit(Context().run, self._serve)

    def _last(self) -> None:
        self.job.set_result(capture(self._serve))

    def _serve(self) -> None:
        mirror = Mirror()
        while (step := self._steps.get()) is not None:
            function, context, done = step
            mirror.follow(context)
            outcome = capture(function)
            if done.set_running_or_notify_cancel():
                done.set_result((outcome, copy_context()))

    async def run(self, function: Callable[[], T], *, deserts: bool = False) -> T:
        """A thread cannot be interrupted, so a cancellation is raised only when the function has ended.

        With `deserts`, a cancellation deserts the thread instead.
        """
        if self.job.done():  # The system had no thread to give.
            self.job.result().unwrap()
        done: Future[tuple[Outcome[T], Context]] = Future()
        self._steps.put((function, copy_context(), done))
        if not self.is_deserted:
            self._waiting = waiting = asyncio.wrap_future(done)
            try:
                await (waiting if deserts else finish(waiting))
            finally:
                self._waiting = None
                self.is_deserted |= waiting.cancelled()
        if self.is_deserted:
            raise asyncio.CancelledError
        outcome, context = done.result()
        self._mirror.follow(context)
        return outcome.unwrap()

    def desert(self) -> None:
        """Wait for none of its steps any more, as the event loop is ending. They still run, in order."""
        self.is_deserted = True
        if self._waiting is not None:
            self._waiting.cancel()

    def release(self) -> None:
        self._steps.put(None)
