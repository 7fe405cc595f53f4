"""A lock that a fork cannot leave held."""

import os
import threading
from weakref import WeakSet


class ProcessLock:
    """A child gets a new `current`, since the thread that held its parent's is not there to release it."""

    def __init__(self) -> None:
        self.current = threading.Lock()
        _all.add(self)


_all = WeakSet[ProcessLock]()


def _renew_all() -> None:
    for lock in _all:
        lock.current = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
