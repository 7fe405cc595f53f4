"""What sessions keep between calls. It is all in files, within one bound for the engine."""

import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from skillsets._tables.snapshots import Snapshot

_SMALLEST = 64 * 1024
"""What an item counts as at least, so that their number has a bound too."""


@dataclass(eq=False)
class KeptResult:
    """A DuckDB file, which keeps every type as it is. It is deleted when nothing refers to this object."""

    name: str
    path: Path

    def __post_init__(self) -> None:
        weakref.finalize(self, self.path.unlink, missing_ok=True)


Item = KeptResult | Snapshot | str
"""A result; or an upload as it was read, or why it could not be."""


class Holdings:
    """One session's items. Only a `Storage` touches them."""

    def __init__(self) -> None:
        self.items: dict[Hashable, Item] = {}
        self.tenant: Hashable = None


class Storage:
    """When it is full, the tenant who holds most loses its least recently used item, so that none crowds others out."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._lock = threading.Lock()
        self._sizes: dict[Hashable, OrderedDict[tuple[Holdings, Hashable], int]] = {}
        self._totals: Counter[Hashable] = Counter()

    def results(self, session: Holdings) -> dict[Hashable, KeptResult]:
        with self._lock:
            return {key: item for key, item in session.items.items() if isinstance(item, KeptResult)}

    def use(self, session: Holdings, key: Hashable) -> Item | None:
        with self._lock:
            if key in session.items:
                self._sizes[session.tenant].move_to_end((session, key))
            return session.items.get(key)

    def put(self, session: Holdings, key: Hashable, item: Item) -> bool:
        """False if it is gone at once, as its tenant has no room for it even with nothing else."""
        size = max(_SMALLEST, 0 if isinstance(item, str) else item.path.stat().st_size)
        if size > self.capacity:
            return False
        with self._lock:
            self._remove(session, key)
            session.items[key] = item
            self._sizes.setdefault(session.tenant, OrderedDict())[session, key] = size
            self._totals[session.tenant] += size
            while self._totals.total() > self.capacity:
                ((largest, _),) = self._totals.most_common(1)
                self._remove(*next(iter(self._sizes[largest])))
            return key in session.items

    def remove(self, session: Holdings, key: Hashable) -> None:
        with self._lock:
            self._remove(session, key)

    def clear(self, session: Holdings) -> None:
        with self._lock:
            for key in list(session.items):
                self._remove(session, key)

    def _remove(self, session: Holdings, key: Hashable) -> None:
        if session.items.pop(key, None) is not None:
            self._totals[session.tenant] -= self._sizes[session.tenant].pop((session, key))
            if not self._sizes[session.tenant]:
                del self._sizes[session.tenant], self._totals[session.tenant]
