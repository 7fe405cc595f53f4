"""A lock that a fork cannot leave held."""

import os
import threading
from collections import defaultdict


class ProcessLock:
    """Each process has its own. The thread that held a parent's lock does not exist in the child to release it."""

    def __init__(self) -> None:
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def acquire(self, timeout: float) -> bool:
        return self._locks[os.getpid()].acquire(timeout=timeout)

    def release(self) -> None:
        self._locks[os.getpid()].release()

    def __enter__(self) -> None:
        self._locks[os.getpid()].acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
