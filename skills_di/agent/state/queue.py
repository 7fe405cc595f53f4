"""Making turns wait for each other, and sync callers wait for turns, across threads and event loops."""

import asyncio
import atexit
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from skills_di.errors import SessionConflict, UsageError
from skills_di.injection.running.threads import after_fork, lock, wait_for

T = TypeVar("T")


class TurnQueue:
    """First come, first served. Unlike `asyncio.Lock` it belongs to no event loop."""

    __slots__ = ("_is_taken", "_waiting")

    def __init__(self) -> None:
        self._is_taken = False
        self._waiting: list[Future[None]] = []

    async def enter(self, *, wait: bool) -> None:
        """Return once it is the caller's turn. The caller must then `leave`."""
        with lock:
            if not self._is_taken:
                self._is_taken = True
                return
            if not wait:
                raise SessionConflict(
                    "the agent's default session is one conversation, and a turn is already running in it. "
                    "Give each conversation its own: agent.session(...).answer(...)."
                )
            called: Future[None] = Future()
            self._waiting.append(called)
        try:
            await wait_for(called)
        except BaseException:
            with lock:
                if is_waiting := called in self._waiting:
                    self._waiting.remove(called)
            if not is_waiting:  # Its turn has just come.
                self.leave()
            raise

    def leave(self) -> None:
        with lock:
            called = self._waiting.pop(0) if self._waiting else None
            self._is_taken = called is not None
        if called is not None:
            called.set_result(None)


def run_sync(turn: Coroutine[Any, Any, T]) -> T:
    """Run on one long-lived event loop, so that connections and async long-lived values last from call to call."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        turn.close()
        raise UsageError("answer_sync would block the running event loop. Use `await ....answer(...)` here.")
    with lock:
        loop = _background_loop()
    running = asyncio.run_coroutine_threadsafe(turn, loop)
    try:
        return running.result()
    finally:
        running.cancel()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    started: Future[asyncio.AbstractEventLoop] = Future()
    exiting: Future[None] = Future()

    async def serve() -> None:
        started.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(exiting)

    def stop() -> None:
        if thread.is_alive():
            exiting.set_result(None)
            thread.join(5)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="skills-di-sync", daemon=True)
    thread.start()
    atexit.register(stop)
    return started.result()


after_fork(_background_loop.cache_clear)
