"""How a SQL store shares its connections."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skills_di.errors import StoreError
from skills_di.stores import Row
from skills_di.stores.backend import Checkpoint
from tests.stores.conftest import POSTGRES
from tests.stores.faults import locked
from tests.stores.processes import PATIENCE
from tests.stores.samples import ANN, LONG, connect, said, sql, write

postgres = pytest.mark.postgres


async def turn(backend, name):
    lease, _ = await backend.acquire(name, ANN, LONG, None, 5)
    await backend.append(lease, said(name), release=True)
    return (await backend.read(name, ANN, None, 5)).rows == said(name)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", POSTGRES, pytest.param("pgbouncer", marks=postgres)])
async def test_a_burst_queues_and_a_renewal_goes_first(opened, request, kind):
    store = opened(request.getfixturevalue(f"{kind}_url") + "?timeout=2")
    lease = store.acquire("held", ANN, LONG)
    turns = [asyncio.create_task(turn(store.backend, str(number))) for number in range(300)]
    await asyncio.sleep(0)
    assert await store.backend.renew([lease], LONG) == set()
    assert len(store.sessions()) < 250  # This blocks the loop on which all the connections are in use.
    assert all(await asyncio.gather(*turns))


@pytest.mark.slow
async def test_a_burst_on_a_locked_database_fails_together(opened, url):
    store = opened(f"{url}?timeout=0.1" + "&pool_size=1" * url.startswith("postgres"))
    store.sessions()
    with locked(url):
        async with asyncio.timeout(PATIENCE):  # One after another, they would take 200 s.
            ends = await asyncio.gather(*(turn(store.backend, str(n)) for n in range(2000)), return_exceptions=True)
    assert all(isinstance(end, StoreError) and "?timeout=" in str(end) for end in ends)
    assert await turn(store.backend, "later")


@postgres
async def test_waiters_are_served_in_order_on_so_many_connections(opened, relay):
    store = opened(f"{relay.url}?pool_size=1")
    lease = store.acquire("s", ANN, LONG)
    tasks = [asyncio.create_task(store.backend.append(lease, said(number))) for number in range(30)]
    await asyncio.sleep(0)
    tasks[1].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert store.read("s", ANN).rows == said(0, *range(2, 30))
    assert relay.connections == 1


@postgres
async def test_one_locked_session_does_not_cost_the_others_their_leases(opened, postgres_url):
    store = opened(f"{postgres_url}?timeout=0.05")
    leases = [store.acquire(name, ANN, 0) for name in "abc"]
    with connect(postgres_url) as other, pytest.raises(StoreError, match="locked"):
        other.execute("BEGIN; SELECT FROM skills_di_sessions WHERE id = 'a' FOR UPDATE")
        await store.backend.renew(leases, LONG)
    assert [await store.backend.is_leased(name, ANN) for name in "abc"] == [False, True, True]


@postgres
def test_loops_and_threads_share_one_pool(opened, relay):
    store, together = opened(f"{relay.url}?pool_size=2"), threading.Barrier(4)
    store.sessions()

    async def turns(prefix):
        return all(await asyncio.gather(*(turn(store.backend, f"{prefix}{number}") for number in range(10))))

    def work(number):
        together.wait()
        return asyncio.run(turns(number)) and write(store, f"{number}0", []) and asyncio.run(turns(f"again{number}"))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))
    assert relay.connections == 2


@postgres
def test_a_loop_that_closed_under_its_tasks_keeps_no_place(opened, postgres_url):
    store, loop = opened(f"{postgres_url}?pool_size=1"), asyncio.new_event_loop()
    store.sessions()
    loop.set_exception_handler(lambda *_: None)  # It would report the tasks that it never finished.
    abandoned = [loop.create_task(store.backend.is_leased("s", ANN)) for _ in range(3)]
    loop.call_soon(loop.stop)
    loop.run_forever()
    loop.close()
    assert asyncio.run(turn(store.backend, "a"))
    del abandoned
    gc.collect()
    assert write(store, "a", said("b")).position == 2


@postgres
async def test_a_loop_that_cannot_watch_sockets_uses_threads(opened, postgres_url, monkeypatch):
    def refuse(*_):
        raise NotImplementedError

    with monkeypatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "add_reader", refuse)  # As the Proactor loop does.
        assert await turn(opened(postgres_url).backend, "s")


@postgres
async def test_each_step_of_a_turn_is_one_round_trip_and_brings_only_what_is_asked(opened, relay):
    store = opened(relay.url)
    backend, tables = store.backend, [Row("table", {"name": name, "rows": [f"in {name}"]}) for name in ("t", "tt")]
    write(store, "s", [*said("old", "recent"), *tables])
    relay.trips = 0
    lease, _ = await backend.acquire("s", ANN, LONG, None, 1)
    relay.received.clear()
    end = await backend.append(lease, said("new"), checkpoint=Checkpoint(4, {}), release=True, patience=5)
    await backend.read("s", ANN, None, 1)
    await backend.search("s", ANN, ["table"], end=end, table="t")
    assert relay.trips == 4
    assert [word in relay.received for word in (b"recent", b'"in t"', b"old", b"in tt")] == [True, True, False, False]


@postgres
async def test_more_than_a_socket_holds_is_sent_and_received(opened, postgres_url):
    store, data = opened(postgres_url), bytes(range(256)) * 80_000
    await store.backend.put_files(store.acquire("s", ANN, LONG), {"f": data})
    assert await store.backend.get_files("s", ANN, ["f"]) == {"f": data}


@postgres
@pytest.mark.parametrize("kind", ["postgres", "pgbouncer"])
def test_each_schema_is_made_and_is_a_store_of_its_own(opened, request, kind):
    url = request.getfixturevalue(f"{kind}_url")
    for option in ("", "?schema=agents", "?schema=A%22;'%5C%20:token%20{rows}%20$1%20é"):
        assert [write(opened(url + option), "s", said(option)).position for _ in range(2)] == [1, 2]
    found = sql(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'skills_di_files' ORDER BY 1")
    assert found == [("A\";'\\ :token {rows} $1 é",), ("agents",), ("public",)]


async def test_a_damaged_checkpoint_is_passed_over(opened, url):
    store = opened(url)
    await store.backend.append(store.acquire("s", ANN, 0), said("a"), checkpoint=Checkpoint(1, {}))
    sql(url, "UPDATE skills_di_checkpoints SET state = '{'")
    _, tail = await store.backend.acquire("s", ANN, 0, None, 1)
    assert (tail.rows, tail.checkpoint) == (said("a"), None)
    assert await store.backend.read("s", ANN, None, 1) == tail
