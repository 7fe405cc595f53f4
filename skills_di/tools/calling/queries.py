"""`query_slot`: a call's turn at a database, and the means to interrupt it there."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from skills_di.injection.callables.signatures import LIFETIME
from skills_di.injection.running.run import Run
from skills_di.injection.running.shares import Place, current_share, one_level_deeper
from skills_di.injection.running.threads import capture
from skills_di.injection.running.workers import submit

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0


def query_slot() -> Iterator[Callable[[Callable[[], object]], AbstractContextManager[None]]]:
    """Load a query slot for a sync tool: `on_stop = IgnoreDepends(query_slot)`.

    The loader waits for one of the identity's `Limits.queries_per_identity` slots, and holds it until the call ends. On
    an event loop, or outside any call, it does not wait.

    Run the query inside `with on_stop(connection.interrupt):`. If the call times out or is cancelled, another thread
    calls that function repeatedly until the block ends.
    """
    share = current_share.get()
    if share is None or share.run is None or _is_on_a_loop():
        yield lambda interrupt: nullcontext()
        return
    place, woken = Place(share, "queries_per_identity"), threading.Event()
    try:
        if not place.ask(woken.set):
            with share.run.telling(woken.set):
                woken.wait()
            share.run.check()
        with one_level_deeper():
            yield partial(_interrupting, share.run)
    finally:
        place.leave()


@contextmanager
def _interrupting(run: Run, interrupt: Callable[[], object]) -> Iterator[None]:
    ended, busy = threading.Event(), threading.Lock()

    def keep_interrupting() -> None:
        # A database ignores an interruption that comes between two statements.
        pause = _FIRST_PAUSE
        while not ended.is_set():
            with busy:
                if not ended.is_set():
                    capture(interrupt)
            ended.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    try:
        with run.telling(lambda: submit(keep_interrupting).give_up()):
            yield
    finally:
        with busy:  # After this the connection may serve another tenant, whose query must not be hit.
            ended.set()


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


setattr(query_slot, LIFETIME, "call")
