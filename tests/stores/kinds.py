"""Stores that users write."""

from skills_di.stores import MemoryStore, Store

TWELVE = [name for name in vars(Store) if not name.startswith("_")]


class Subclass(MemoryStore):
    """It overrides nothing that touches rows."""


class Counting(MemoryStore):
    appended = 0

    def append(self, lease, rows):
        self.appended += len(rows)
        return super().append(lease, rows)


class Plain:
    """Only the twelve methods, found through `__getattr__`."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        if name not in TWELVE:
            raise AttributeError(name)
        return getattr(self._inner, name)
