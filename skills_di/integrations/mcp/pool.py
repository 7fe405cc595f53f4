"""`Pool`: a link for each set of credentials that is in use or was lately, and what is known of those that failed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import NamedTuple

from skills_di.errors import SkillsError
from skills_di.injection.lifetimes import lifetime
from skills_di.injection.running.threads import lock
from skills_di.integrations.mcp.address import Address
from skills_di.integrations.mcp.link import Link
from skills_di.integrations.mcp.listing import RawTool
from skills_di.tools.hosting import Tool, logger

_SLOW_SECONDS = 2.0
_LONGEST_PAUSE = 60.0
_REMEMBERED_SECONDS = 300.0
_WARNING_SECONDS = 60.0


class _Outage(NamedTuple):
    seen: float
    warned: float
    pause: float
    """How long after it was seen the server is left alone."""
    was_slow: bool


class Outages:
    """The servers that failed lately. They outlast any one skill, as a loader may make a new one for each turn."""

    def __init__(self) -> None:
        self._latest: dict[bytes, _Outage] = {}

    def of(self, address: Address) -> _Outage | None:
        outage = self._latest.get(address.digest)
        return outage if outage and time.monotonic() - outage.seen < _REMEMBERED_SECONDS else None

    def note(self, address: Address, failure: SkillsError | None, seconds: float, timeout: float) -> None:
        now = time.monotonic()
        with lock:
            before = self._latest.pop(address.digest, None)
            while self._latest and now - self._latest[oldest := next(iter(self._latest))].seen > _REMEMBERED_SECONDS:
                del self._latest[oldest]
            if failure is None:
                return
            warned = before.warned if before and now - before.warned < _WARNING_SECONDS else now
            # The more a failure cost, the longer until the next try.
            pause, was_slow = min(4 * seconds, _LONGEST_PAUSE), seconds >= min(_SLOW_SECONDS, timeout / 2)
            self._latest[address.digest] = _Outage(now, warned, pause, was_slow)
        if warned == now:
            logger.warning("%s", f"{failure} Until then, its tools are left out for those with these credentials.")


@lifetime("agent")
def agents_outages() -> Outages:
    return Outages()


@dataclass(slots=True)
class _Held:
    link: Link
    users: int = 0
    idle_since: float = 0.0


class Pool:
    """Idle links close after a time, and sooner if there are too many. One that a turn is using never does."""

    def __init__(
        self, outages: Outages, adopt: Callable[[Link, list[RawTool]], list[Tool]], timeout: float, idle_seconds: float
    ) -> None:
        self._outages = outages
        self._adopt = adopt
        self._timeout, self._idle_seconds = timeout, idle_seconds
        self._limit = 0
        self._loop = asyncio.get_running_loop()
        self._held: dict[Address, _Held] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def tools_at(self, address: Address, limit: int) -> AsyncIterator[list[Tool]]:
        """The server's tools, with their link in use until the block ends. None of them if the server is down."""
        with lock:
            if (held := self._held.get(address)) is None:
                held = self._held[address] = _Held(Link(address, self._loop, self._timeout, self._adopt, self._note))
                self._tidy_soon()
            held.users, self._limit = held.users + 1, limit
        try:
            link, outage = held.link, self._outages.of(address)
            if link.is_stale and not (outage and time.monotonic() < outage.seen + outage.pause):
                await link.read(patient=link.listed is None and not (outage and outage.was_slow))
            yield link.tools
        finally:
            with lock:
                held.users, held.idle_since = held.users - 1, time.monotonic()
            self._tidy_soon()

    def _note(self, link: Link, failure: SkillsError | None, seconds: float) -> None:
        self._outages.note(link.address, failure, seconds, self._timeout)
        if failure is not None:
            link.tools, link.listed = [], None

    def _tidy_soon(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the links with it.
            self._loop.call_soon_threadsafe(self._tidy, context=Context())

    def _tidy(self) -> None:
        now = time.monotonic()
        with lock:
            idle = [held for held in self._held.values() if not held.users]
            idle.sort(key=lambda held: (not held.link.is_dormant, held.idle_since))
            for held in idle:
                left = held.idle_since + self._idle_seconds - now
                if left > 0 and len(self._held) <= self._limit and not held.link.is_dormant:
                    return self._tidy_after(left)
                self._close(self._held.pop(held.link.address).link)
        return self._tidy_after(None)

    def _tidy_after(self, seconds: float | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None if seconds is None else self._loop.call_later(seconds, self._tidy)

    def _close(self, link: Link) -> None:
        self._closing.add(task := self._loop.create_task(link.close()))
        task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        self._tidy_after(None)
        with lock:
            held, self._held = self._held, {}
        for each in held.values():
            self._close(each.link)
        if self._closing:
            await asyncio.wait(self._closing)
