"""Each tenant's share of what all tenants need: threads, sandboxes and queries."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from skills_di.injection.running.threads import after_fork, lock
from skills_di.limits import Limits

Kind = Literal["threads_per_identity", "sandboxes_per_identity", "queries_per_identity"]
"""The name of its limit."""


class Share(NamedTuple):
    """Whose places the code in a context takes.

    Work that holds a place and asks for another gets it one level deeper, where there are as many again. A level
    waits only for deeper ones, so nested calls cannot deadlock.
    """

    limits: Limits
    tenant: Hashable
    depth: int = 0
    run: Any = None
    """The `Run` whose thread this context is on, if any. That class is built on this module."""

    def deeper(self, run: object = None) -> "Share":
        return Share(self.limits, self.tenant, self.depth + 1, run or self.run)


current_share: ContextVar[Share | None] = ContextVar("skills_di.share", default=None)


class _Line:
    __slots__ = ("key", "taken", "waiting")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.taken = 0
        self.waiting: OrderedDict[Place, Callable[[], object]] = OrderedDict()


_lines: dict[Hashable, _Line] = {}
"""Only those with a place taken."""
after_fork(_lines.clear)


class Place:
    """One of a share's places. They are given in the order of asking. With no share, there is always one free."""

    __slots__ = ("_kind", "_line", "_share")

    def __init__(self, share: Share | None, kind: Kind) -> None:
        self._share, self._kind = share, kind
        self._line: _Line | None = None

    def ask(self, on_turn: Callable[[], object]) -> bool:
        """True if it was free. If not, `on_turn` is called when it is, on the thread of whoever leaves."""
        if (share := self._share) is None:
            return True
        key = (share.tenant, share.depth, self._kind)
        with lock:
            if (line := _lines.get(key)) is None:
                line = _lines[key] = _Line(key)
            self._line = line
            if is_free := line.taken < getattr(share.limits, self._kind):
                line.taken += 1
            else:
                line.waiting[self] = on_turn
        return bool(is_free)

    async def take(self) -> None:
        loop, turn = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            try:
                loop.call_soon_threadsafe(turn.set)
            except RuntimeError:  # The loop has closed.
                self.leave()

        if not self.ask(wake):
            try:
                await turn.wait()
            except BaseException:
                self.leave()
                raise

    def leave(self) -> None:
        """Pass the place on, or stop waiting for it. It does nothing a second time."""
        with lock:
            line, self._line = self._line, None
            if line is None or line.waiting.pop(self, None) is not None:
                return
            if not line.waiting:
                line.taken -= 1
                if not line.taken and _lines.get(line.key) is line:
                    del _lines[line.key]
                return
            _, on_turn = line.waiting.popitem(last=False)
        on_turn()


@contextmanager
def one_level_deeper(run: object = None) -> Iterator[None]:
    """For the work that is done while a place is held. The block may end in another context than it began in."""
    inner = (share := current_share.get()) and share.deeper(run)
    current_share.set(inner)
    try:
        yield
    finally:
        if current_share.get() is inner:
            current_share.set(share)
