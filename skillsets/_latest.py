"""A cache of bounded size, which threads may share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Latest(Generic[K, V]):
    """Keeps the values that were used last."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[K, V] = OrderedDict()
        self._making: dict[K, threading.Lock] = {}
        self._lock = threading.Lock()

    def find(self, key: K) -> V | None:
        with self._lock:
            if (value := self._values.get(key)) is not None:
                self._values.move_to_end(key)
        return value

    def keep(self, key: K, value: V) -> V:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._most:
                self._values.popitem(last=False)
        return value

    def find_or_make(self, key: K, make: Callable[[], V]) -> V:
        """It blocks while another thread makes the same value, and for no other."""
        with self._making.setdefault(key, threading.Lock()):
            try:
                return self.keep(key, make()) if (value := self.find(key)) is None else value
            finally:
                self._making.pop(key, None)
