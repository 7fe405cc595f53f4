"""How a backend calls a store that a user wrote."""

import asyncio
import threading

import pytest

from skills_di.errors import StoreError, UsageError
from skills_di.stores import MemoryStore
from skills_di.stores.adapting import backend_of
from skills_di.stores.backend import now
from tests.stores.forking import fork, join, run
from tests.stores.kinds import TWELVE, Counting, Plain
from tests.stores.processes import PATIENCE, when_free
from tests.stores.samples import ANN, LONG, said


def test_the_default_store_never_suspends():
    backend = backend_of(MemoryStore())
    lease, _ = now(backend.acquire("s", ANN, LONG, None, None))
    assert now(backend.append(lease, said("a"), release=True)).position == 1


async def test_a_subclass_gets_every_row_on_a_thread_of_the_stores():
    class Watching(Counting):
        def read(self, session_id, owner, after=None):
            threads.append(threading.current_thread().name)
            return super().read(session_id, owner, after)

    store, threads = Watching(), []
    lease, _ = await backend_of(store).acquire("s", ANN, LONG, None, None)
    end = await backend_of(store).append(lease, said("a", "b"))
    await backend_of(store).search("s", ANN, ["messages"], end=end)
    assert (store.appended, threads) == (2, ["skills-di-store"] * 2)


async def test_an_ordinary_turn_leaves_no_companion_and_their_ids_are_refused():
    assert len(TWELVE) == 12
    backend = backend_of(store := Plain(MemoryStore()))
    lease, _ = await backend.acquire("s", ANN, LONG, None, None)
    await backend.append(lease, said("a"))
    await backend.asked_to_stop([lease])
    assert [info.id for info in store.sessions()] == ["s"]
    await backend.put_files(lease, {"f": b"x"})
    with pytest.raises(UsageError, match="reserved"):
        await backend.acquire(store.sessions()[0].id, ANN, LONG, None, None)


async def test_a_lease_that_is_granted_after_its_caller_was_cancelled_is_released():
    class Slow(MemoryStore):
        def acquire(self, *arguments):
            lease = super().acquire(*arguments)
            granted.set()
            go.wait(PATIENCE)
            return lease

    backend, granted, go = backend_of(Slow()), threading.Event(), threading.Event()
    task = asyncio.create_task(backend.acquire("s", ANN, LONG, None, None))
    await asyncio.to_thread(granted.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    go.set()
    assert await when_free(lambda: backend.acquire("s", ANN, LONG, None, None))


async def test_a_lease_is_released_if_the_rows_cannot_be_read():
    class Unreadable(MemoryStore):
        def read(self, *arguments):
            raise StoreError("no")

    backend = backend_of(Unreadable())
    with pytest.raises(StoreError, match="no"):
        await backend.acquire("s", ANN, LONG, None, None)
    assert not await backend.is_leased("s", ANN)


def stuck_and_forked():
    class Stuck(MemoryStore):
        def close(self):
            stuck.set()
            threading.Event().wait()

    async def main():
        print(await backend.read("s", ANN, None, None))
        closing = asyncio.create_task(backend.close())
        await asyncio.to_thread(stuck.wait)
        await backend.read("s", ANN, None, None)  # This leaves a thread idle, which no child has.
        closing.cancel()

    backend, stuck = backend_of(Stuck()), threading.Event()
    asyncio.run(main())
    join(fork(lambda: print(asyncio.run(backend.is_leased("s", ANN)))))


@pytest.mark.slow
def test_the_threads_survive_a_fork_and_do_not_hold_up_the_exit():
    assert run(stuck_and_forked) == ["None", "False"]
