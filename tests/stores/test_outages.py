"""A PostgreSQL server that is silent, loses a reply or restarts, and a client that freezes."""

import asyncio
import time

import pytest

from skills_di.errors import SessionConflict, StoreError
from skills_di.stores.backend import Checkpoint
from skills_di.stores.sql import postgres
from tests.stores.processes import PATIENCE, when_free
from tests.stores.samples import ANN, BOB, LONG, connect, entry, review, said, sql, write
from tests.support.postgres import own_server

pytestmark = pytest.mark.postgres


@pytest.mark.parametrize("release", [False, True])
async def test_a_commit_whose_reply_was_lost_is_not_made_twice(opened, relay, postgres_url, release):
    store, other = opened(relay.url), opened(postgres_url)
    lease = store.acquire("s", ANN, LONG)
    relay.lose_next_reply(lambda: write(other, "s", said("same")) if release else other.append(lease, said("same")))
    end = await store.backend.append(lease, said("same"), checkpoint=Checkpoint(1, {}), release=release, patience=5)
    assert end.position == 1 < relay.connections
    assert other.read("s", ANN).rows == said("same", "same")


async def test_a_lost_request_is_sent_again_though_another_writer_added_the_same_rows(opened, relay, postgres_url):
    store = opened(relay.url)
    lease = store.acquire("s", ANN, LONG)

    def lose(data):
        relay.on_request = lambda data: data
        opened(postgres_url).append(lease, said("same"))

    relay.on_request = lose
    assert (await store.backend.append(lease, said("same"), patience=5)).position == 2


async def test_a_lost_request_is_not_taken_for_a_commit_once_the_lease_is_taken(opened, relay, postgres_url):
    store = opened(relay.url)
    lease = store.acquire("s", ANN, 0)

    def lose(data):
        relay.on_request = lambda data: data
        write(opened(postgres_url), "s", said("same"))

    relay.on_request = lose
    with pytest.raises(SessionConflict, match="no longer holds"):
        await store.backend.append(lease, said("same"), release=True, patience=5)


async def test_other_operations_ride_out_a_lost_reply(opened, relay):
    backend = opened(relay.url).backend
    await backend.is_leased("s", ANN)
    relay.lose_next_reply()
    lease, tail = await backend.acquire("s", ANN, LONG, None, None)
    relay.lose_next_reply()
    await backend.add_review(lease, review("r"), "{}", None)
    relay.lose_next_reply()
    assert (await backend.decide("r", "{}", BOB, True, "")).status == "approved"
    relay.lose_next_reply()
    assert await backend.append(lease, [], release=True) == tail.cursor
    relay.lose_next_reply()
    assert await backend.read("s", ANN, None, None) == tail
    assert relay.connections == 6


def test_a_log_entry_is_never_sent_twice(opened, relay):
    store = opened(relay.url)
    store.logs()
    relay.lose_next_reply()
    with pytest.raises(StoreError, match="connection was lost"):
        store.record(entry())
    assert store.logs() == [entry()]


async def test_a_lease_that_nobody_was_told_of_does_not_lock_its_own_process_out(opened, relay):
    store = opened(relay.url)
    store.sessions()
    relay.on_reply = lambda data: None
    for _ in range(2):
        with pytest.raises(StoreError, match="no connection could be made"):
            await store.backend.acquire("s", ANN, LONG, None, None)
    relay.on_reply = lambda data: data
    assert await store.backend.is_leased("s", ANN)
    assert store.append(store.acquire("s", ANN, LONG), said("a")).position == 1


async def test_a_commit_waits_out_a_real_restart(opened):
    with own_server() as server:
        store = opened(f"{server.url}/postgres")
        lease = store.acquire("s", ANN, LONG)
        server.stop()
        with pytest.raises(StoreError, match="no connection could be made"):
            await store.backend.append(lease, said("impatient"), patience=0.1)
        commit = asyncio.create_task(store.backend.append(lease, said("paid"), release=True, patience=PATIENCE))
        await asyncio.sleep(0.2)
        await asyncio.to_thread(server.start)
        assert (await commit).position == 1
        assert write(store, "s", said("next")).position == 2


async def test_a_silent_server_fails_everyone_who_waits_and_blocking_callers_too(opened, relay):
    store = opened(f"{relay.url}?timeout=1&pool_size=1")
    lease = store.acquire("s", ANN, LONG)
    relay.on_request = lambda data: b""
    calls = [store.backend.append(lease, said("a"), patience=LONG) for _ in range(200)]
    async with asyncio.timeout(PATIENCE):  # One after another, they would take 400 s.
        failures = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(each, StoreError) and "did not answer for 1 s" in str(each) for each in failures)

    relay.on_request = lambda data: data
    store.sessions()
    relay.on_request = lambda data: b""
    with pytest.raises(StoreError, match="did not answer for 1 s"):
        store.read("s", ANN)


async def test_a_caller_of_a_silent_server_is_cancelled_at_once(opened, relay):
    for store in (opened(f"{relay.url}?timeout=600"), opened(f"{relay.url}?timeout=600")):
        if not relay.connections:  # The second has yet to connect.
            store.sessions()
        relay.on_request = lambda data: b""
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.backend.read("s", ANN, None, None), 0.05)


async def until_a_writer_waits(url):
    async with asyncio.timeout(PATIENCE):
        while not sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            await asyncio.sleep(0.01)


async def test_a_cancelled_acquire_frees_its_lease_and_keeps_its_connection(opened, relay, postgres_url):
    store = opened(f"{relay.url}?timeout={PATIENCE}&pool_size=1")
    store.sessions()
    with connect(postgres_url) as other:
        other.execute("BEGIN; LOCK skills_di_sessions IN SHARE MODE")
        task = asyncio.create_task(store.backend.acquire("s", ANN, LONG, None, None))
        await until_a_writer_waits(postgres_url)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert await store.backend.read("s", ANN, None, None)
    rival = opened(postgres_url).backend
    assert await when_free(lambda: rival.acquire("s", ANN, LONG, None, None))
    assert relay.connections == 1


async def test_acquire_reads_what_was_committed_while_it_waited(opened, postgres_url):
    store = opened(f"{postgres_url}?timeout={PATIENCE}&options=-cdefault_transaction_isolation%3Dserializable")
    store.acquire("s", ANN, LONG)
    with connect(postgres_url) as holder:
        holder.execute("""BEGIN; UPDATE skills_di_sessions SET row_count = 1, lease_token = NULL;
            INSERT INTO skills_di_rows VALUES ('s', 0, 'messages', '{"content":"last"}')""")
        task = asyncio.create_task(store.backend.acquire("s", ANN, LONG, None, None))
        await until_a_writer_waits(postgres_url)
        holder.execute("COMMIT")
    assert (await task)[1].rows == said("last")


@pytest.mark.parametrize("point", ["in its rows", "before its commit"])
async def test_a_writer_that_freezes_does_not_keep_the_session(opened, relay, postgres_url, monkeypatch, point):
    if point == "before its commit":
        if sql(postgres_url, "SELECT current_setting('server_version_num')::int < 170000") == [(True,)]:
            pytest.skip("an older server cannot limit a transaction")
        monkeypatch.setattr(postgres, "_FROZEN_AFTER", 1)
    frozen, successor = opened(f"{relay.url}?timeout=1"), opened(f"{postgres_url}?timeout={PATIENCE}")
    lease = frozen.acquire("s", ANN, 0)

    def freeze(data):
        relay.on_request = lambda data: b""
        return data[: data.index(b"stale") + 2 if point == "in its rows" else data.rindex(b"B\0\0\0")]

    relay.on_request = freeze
    monkeypatch.setattr(frozen._database, "_silence", LONG)  # A frozen process does not hang up.
    task = asyncio.create_task(frozen.backend.append(lease, said("stale")))
    await asyncio.sleep(0)
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline and not sql(postgres_url, "SELECT 1 FROM pg_locks WHERE mode LIKE 'RowEx%'"):
        time.sleep(0.01)
    assert write(successor, "s", said("a")).position == 1
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
