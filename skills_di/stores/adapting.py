"""Finding the `Backend` through which an agent uses a store."""

from skills_di.stores.backend import Backend, HasBackend
from skills_di.stores.memory import MemoryStore, state_of
from skills_di.stores.memory_backend import CheckpointingMemoryBackend, MemoryBackend
from skills_di.stores.protocol import Store
from skills_di.stores.threaded import ThreadedBackend
from skills_di.stores.threads import Threads

_THREADS = Threads(1024)
"""Threads start only when none is idle. The cap is high so that one slow store does not hold up another."""
_RENEWING = Threads(64)


def backend_of(store: Store) -> Backend:
    """It does no I/O. Whatever is kept is in the store, so any number of backends may share one."""
    if isinstance(store, HasBackend):
        return store.backend
    inner: Backend
    if isinstance(store, MemoryStore) and (state := state_of(store)) is not None:
        kind = type(store)
        if kind is MemoryStore:
            return CheckpointingMemoryBackend(store, state)
        same_rows = kind.read is MemoryStore.read and kind.append is MemoryStore.append
        inner = CheckpointingMemoryBackend(store, state) if same_rows else MemoryBackend(store, state)
    else:
        from skills_di.stores.companions import CompanionBackend

        inner = CompanionBackend(store)
    return ThreadedBackend(inner, _THREADS, _RENEWING)
