"""`Leases`: one agent's leases, renewed together, and watched for requests to stop."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from skills_di.errors import StoreError
from skills_di.injection.running.threads import lock
from skills_di.records import Lease
from skills_di.stores.backend import Backend
from skills_di.tools.audit.logs import logger

POLL_SECONDS = 0.5
"""How often a running turn looks for a request to stop. A shorter turn never does."""


@dataclass(slots=True, eq=False, repr=False)
class _Held:
    stops: list[Callable[[], None]]
    """One for each holder. The calls of one reply may be separate steps of a Temporal worker."""
    taken: float
    renewed: float


class Leases:
    def __init__(self, backend: Backend, seconds: float) -> None:
        self.backend, self.seconds = backend, seconds
        self.owed: dict[str, tuple[Lease, float]] = {}
        """By session, those that could not be released, each with the time at which it expires anyway."""
        self.writes: set[asyncio.Task[Any]] = set()
        """Those under way. Nobody may be waiting for one any more."""
        self._watches: dict[tuple[int, asyncio.AbstractEventLoop], _Watch] = {}

    def hold(self, lease: Lease, stop: Callable[[], None]) -> Callable[[], object]:
        """Keep the lease alive, and call `stop` if someone asks for that. Returns a function that ends both."""
        held, moment = self._watch().held, time.monotonic()
        stops = held.setdefault(lease, _Held([], moment, moment)).stops
        stops.append(stop)

        def let_go() -> None:
            if stop in stops:
                stops.remove(stop)
            if not stops:
                held.pop(lease, None)

        return let_go

    async def release(self, lease: Lease) -> None:
        """Release it now or, if the store is failing, as soon as it works again."""
        try:
            await self.backend.release(lease)
        except StoreError as error:
            logger.warning("session %r: its lease could not be released yet: %s", lease.session_id, error)
            self.owed[lease.session_id] = lease, time.monotonic() + self.seconds
            self._watch()

    async def repay(self, session_id: str) -> None:
        """Release what is owed for a session, so that this process is not locked out by its own lease."""
        if (debt := self.owed.get(session_id)) is not None:
            if debt[1] > time.monotonic():
                await self.backend.release(debt[0])
            if self.owed.get(session_id) is debt:
                self.owed.pop(session_id, None)

    async def repay_all(self) -> None:
        with suppress(StoreError):
            for session_id in list(self.owed):
                await self.repay(session_id)

    async def close(self, seconds: float) -> None:
        """Give the writes that are under way this long to end, and release what is owed."""
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if writes := [write for write in tuple(self.writes) if write.get_loop() is loop]:
                    await asyncio.wait(writes)
                await self.repay_all()
        self.owed.clear()
        if (watch := self._watches.get((os.getpid(), loop))) is not None and not watch.held:
            watch.end()

    def _watch(self) -> "_Watch":
        key = os.getpid(), asyncio.get_running_loop()
        if (watch := self._watches.get(key)) is None or watch.has_ended:
            with lock:
                self._watches = {k: w for k, w in self._watches.items() if not (w.has_ended or k[1].is_closed())}
                watch = self._watches[key] = _Watch(self, key[1])
        return watch


class _Watch:
    """The leases of one event loop. It is a timer and no task, so a short turn costs nothing and leaves nothing."""

    def __init__(self, leases: Leases, loop: asyncio.AbstractEventLoop) -> None:
        self.held: dict[Lease, _Held] = {}
        self.has_ended = False
        self._leases, self._loop = leases, loop
        self._interval = min(POLL_SECONDS, leases.seconds / 6)
        self._jobs: dict[str, asyncio.Task[None]] = {}
        self._timer = loop.call_later(self._interval, self._tick, context=Context())

    def end(self) -> None:
        self.has_ended = True
        self._timer.cancel()
        for job in self._jobs.values():
            job.cancel()

    def _tick(self) -> None:
        leases, moment = self._leases, time.monotonic()
        if not (self.held or leases.owed):
            self.end()
            return
        self._timer = self._loop.call_later(self._interval, self._tick)
        if due := [lease for lease, held in self.held.items() if moment - held.renewed >= leases.seconds / 4]:
            self._start("renew", lambda: self._renew(due, moment))
        if lasting := [lease for lease, held in self.held.items() if moment - held.taken >= self._interval]:
            self._start("listen", lambda: self._listen(lasting))
        if leases.owed:
            self._start("repay", leases.repay_all)

    def _start(self, name: str, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if name not in self._jobs or self._jobs[name].done():
            self._jobs[name] = self._loop.create_task(job())

    async def _renew(self, due: list[Lease], moment: float) -> None:
        try:
            lost = await self._leases.backend.renew(due, self._leases.seconds)
        except StoreError as error:
            logger.warning("the leases of %d session(s) could not be renewed: %s", len(due), error)
            return
        for lease in due:
            if lease in lost:  # Its next commit says so, and no write starts without a commit.
                self.held.pop(lease, None)
            elif lease in self.held:
                self.held[lease].renewed = moment

    async def _listen(self, lasting: list[Lease]) -> None:
        with suppress(StoreError):
            for lease in await self._leases.backend.asked_to_stop(lasting):
                for stop in self.held[lease].stops if lease in self.held else ():
                    stop()
