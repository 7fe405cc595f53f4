"""The contract of `Backend`, on every kind of store."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from skills_di.errors import ScopeMismatch, SessionConflict, UsageError
from skills_di.stores import Cursor, Lease, MemoryStore, Row, ToolVersion, open_store
from skills_di.stores.adapting import backend_of
from skills_di.stores.backend import Checkpoint, Tail, now
from tests.stores.kinds import Counting, Plain, Subclass
from tests.stores.processes import Tally, barrier, exit_codes, running
from tests.stores.samples import ANN, BOB, LONG, entry, review, said

ACME, OTHER, CAT = '{"org":"acme"}', '{"org":"other"}', '{"user":"cat"}'
IN_MEMORY = {"memory": MemoryStore, "subclass": Subclass, "counting": Counting, "plain": lambda: Plain(MemoryStore())}
SERVERS = [pytest.param(kind, marks=pytest.mark.postgres) for kind in ("postgres", "pgbouncer")]


@pytest.fixture(params=[*IN_MEMORY, "sqlite", *SERVERS])
def kind(request):
    return request.param


@pytest.fixture
def store(kind, request, opened):
    return IN_MEMORY[kind]() if kind in IN_MEMORY else opened(request.getfixturevalue(f"{kind}_url"))


@pytest.fixture
def backend(store):
    return backend_of(store)


async def take(backend, session_id="s", owner=ANN, seconds=LONG):
    return (await backend.acquire(session_id, owner, seconds, None, None))[0]


async def test_rows_are_read_with_the_lease_and_the_last_write_gives_it_up(backend):
    assert await backend.read("s", ANN, None, None) is None
    lease, empty = await backend.acquire("s", ANN, LONG, None, None)
    assert (list(empty.rows), empty.cursor.position, empty.checkpoint) == ([], 0, None)
    middle = await backend.append(lease, said("a"))
    with pytest.raises(SessionConflict, match="another turn holds"):
        await take(backend)
    end = await backend.append(lease, said("b", "c"), release=True)
    with pytest.raises(SessionConflict, match="no longer holds"):
        await backend.append(lease, [], release=True)

    lease, tail = await backend.acquire("s", ANN, LONG, middle, None)
    assert tail == Tail(said("b", "c"), end) == now(backend.blocking.read("s", ANN, middle, 0))
    assert await backend.append(lease, [], release=True) == end
    assert await backend.read("s", ANN, Cursor("gone", 2), 1) == Tail(said("a", "b", "c"), end)
    assert not await backend.is_leased("s", ANN)


async def test_the_latest_checkpoint_stands_for_the_rows_before_it(backend, store, kind):
    rows = [*said("a"), Row("progress", {}), *said("b", "c"), Row("progress", {}), *said("d")]
    kept, lease = Checkpoint(5, {"seen": ["a\0", "\ud83d"]}), await take(backend)
    await backend.append(lease, rows[:2], checkpoint=Checkpoint(2, {}))
    await backend.append(lease, rows[2:], checkpoint=kept)
    await backend.append(lease, [], checkpoint=Checkpoint(99, {}))
    end = await backend.append(lease, [], checkpoint=Checkpoint(3, {}), release=True)

    for count, positions in [(None, [0, 2, 3]), (9, [0, 2, 3]), (2, [2, 3]), (0, [])]:
        lease, tail = await backend.acquire("s", ANN, 0, Cursor("gone", 1), count)
        assert tail == await backend.read("s", ANN, None, count)
        if kind in ("counting", "plain"):
            assert tail == Tail(rows, end)
        else:
            assert (*tail[:3], list(tail.messages)) == (said("d"), end, kept, [(n, rows[n]) for n in positions])
    assert await backend.read("s", ANN, Cursor(end.epoch, 1), 2) == Tail(rows[1:], end)
    assert store.read("s", ANN) == (rows, end)


def table(name, **more):
    return Row("table", {**more, "name": name, "rows": []})


SEARCHED = [*said("a"), table("t"), *said("b"), table('t"\0'), table("t", first=1), table("u", first=1), *said("c")]


async def test_a_search_gives_rows_by_subject_place_and_name(backend):
    end = await backend.append(await take(backend), SEARCHED)
    await backend.append(await take(backend, "other", BOB), SEARCHED)
    for subjects, options, positions in [
        (["messages"], {}, [0, 2, 6]),
        (["messages", "table", "messages"], {"start": 2, "end": Cursor(end.epoch, 5)}, [2, 3, 4]),
        (["messages", "table"], {"last": 3}, [4, 5, 6]),
        (["messages"], {"last": 2, "end": Cursor(end.epoch, 6)}, [0, 2]),
        (["messages"], {"last": 5, "start": 1}, [2, 6]),
        (["messages"], {"last": 0}, []),
        ([], {}, []),
        (["table"], {"table": "t"}, [1, 4]),
        (["table"], {"table": "t", "last": 1}, [4]),
        (["table"], {"table": 't"\0'}, [3]),
        (["table"], {"table": "%"}, []),
    ]:
        found = await backend.search("s", ANN, subjects, **{"end": end} | options)
        assert found == [(position, SEARCHED[position]) for position in positions], options
    assert await backend.search("s", ANN, ["messages"], end=Cursor("gone", 1)) is None
    assert await backend.search("absent", ANN, ["messages"], end=end) is None


async def test_a_stranger_is_refused_everything(backend):
    lease = await take(backend)
    end = await backend.append(lease, said("mine"))
    for use in (
        lambda *key: backend.read(*key, None, None),
        lambda *key: backend.acquire(*key, LONG, None, None),
        lambda *key: backend.search(*key, ["messages"], end=end),
        lambda *key: backend.get_files(*key, ["f"]),
        backend.is_leased,
        backend.ask_to_stop,
        backend.reviews_of,
        backend.delete,
    ):
        with pytest.raises(ScopeMismatch, match="another identity"):
            await use("s", BOB)
        with pytest.raises(UsageError, match="1 to 256"):
            await use("", ANN)
    assert await backend.asked_to_stop([lease]) == set()


async def test_every_write_is_fenced(backend):
    stale = await take(backend, seconds=0)
    await backend.add_review(stale, review("kept"), ACME, None)
    await take(backend)
    for write in (
        partial(backend.append, stale, said("late"), checkpoint=Checkpoint(0, {}), release=True),
        partial(backend.put_files, stale, {"f": b"late"}),
        partial(backend.add_review, stale, review("late"), ACME, None),
        partial(backend.withdraw_reviews, stale, ["kept"]),
    ):
        with pytest.raises(SessionConflict, match="no longer holds"):
            await write()
    tail = await backend.read("s", ANN, None, None)
    assert (list(tail.rows), tail.checkpoint, await backend.get_files("s", ANN, ["f"])) == ([], None, {})
    assert await backend.reviews_of("s", ANN) == [review("kept")]
    assert await backend.is_leased("s", ANN)


async def test_leases_are_renewed_together(backend):
    first, second, released, taken = [await take(backend, name, seconds=0) for name in ("a\0", "b", "c", "d")]
    await backend.release(released)
    await take(backend, "d")
    lost = {released, taken, Lease("b", first.token), Lease("absent", "x")}
    assert await backend.renew([first, second, *lost], LONG) == lost
    assert await backend.renew([], LONG) == set()
    assert [await backend.is_leased(name, ANN) for name in ("a\0", "b", "c")] == [True, True, False]


async def test_word_to_stop_reaches_only_the_present_holder(backend, store):
    assert (await backend.is_leased("s", ANN), await backend.ask_to_stop("s", ANN)) == (False, False)
    assert store.sessions() == []
    lease, other = await take(backend), await take(backend, "other")
    assert await backend_of(store).ask_to_stop("s", ANN) is True
    assert await backend.asked_to_stop([lease, other]) == {lease}
    await backend.release(lease)
    assert await backend.ask_to_stop("s", ANN) is False
    assert await backend.asked_to_stop([await take(backend, seconds=0), lease]) == set()
    assert (await backend.is_leased("s", ANN), await backend.ask_to_stop("s", ANN)) == (False, False)


async def test_files_are_kept_once_for_their_own_session(backend):
    lease, files = await take(backend), {"big": bytes(range(256)) * 4000, "empty": b"", "\0'é": b"\\x00"}
    await take(backend, "other")
    await backend.put_files(lease, {})
    await backend.put_files(lease, files)
    await backend.put_files(lease, {"big": b"changed", "new": b"new"})
    assert await backend.get_files("s", ANN, [*files, "new", "absent"]) == files | {"new": b"new"}
    for session_id, ids in [("s", []), ("other", ["big"]), ("absent", ["big"])]:
        assert await backend.get_files(session_id, ANN, ids) == {}


async def test_an_inbox_holds_what_this_reviewer_may_decide(backend):
    anns, bobs = await take(backend), await take(backend, "b", BOB)
    late, early, tied, his = review("z", minute=2), review("y"), review("x"), review("his", "b", BOB, minute=1)
    for lease, each in [(anns, late), (anns, early), (anns, tied), (bobs, his)]:
        await backend.add_review(lease, each, ACME, LONG)
    await backend.add_review(anns, replace(late, tool="changed"), ACME, None)
    await backend.add_review(bobs, review("z", "b", BOB), OTHER, None)
    await backend.add_review(anns, review("elsewhere", minute=3), OTHER, None)

    assert await backend.inbox(ACME, CAT, 100) == [early, tied, his, late]
    assert await backend.inbox(ACME, BOB, 3) == [early, tied, late]
    assert await backend.inbox(ACME, ANN, 1) == await backend.reviews_of("b", BOB) == [his]
    assert await backend.inbox(OTHER, CAT, 100) == [review("elsewhere", minute=3)]
    assert await backend.reviews_of("s", ANN, ["z", "y", "his"]) == [early, late]
    assert await backend.reviews_of("s", ANN, []) == await backend.inbox(ACME, CAT, 0) == []


async def test_a_review_ends_once(backend):
    lease, other = await take(backend), await take(backend, "other")
    for name in ("approved", "denied", "withdrawn", "expired", "waiting"):
        await backend.add_review(lease, review(name), ACME, 0 if name == "expired" else None)
    for review_id, group, reviewer in [("approved", OTHER, BOB), ("approved", ACME, ANN), ("absent", ACME, BOB)]:
        assert await backend.decide(review_id, group, reviewer, True, "") is None

    decided = await backend.decide("approved", ACME, BOB, True, "Fine\0.")
    assert decided == replace(
        review("approved"),
        status="approved",
        decided_by={"user": "bob"},
        decided_at=decided.decided_at,
        reason="Fine\0.",
    )
    assert abs(decided.decided_at - datetime.now(UTC)) < timedelta(minutes=5)
    await backend.decide("denied", ACME, CAT, False, "")
    await backend.withdraw_reviews(lease, ["approved", "withdrawn", "expired", "absent"])
    await backend.withdraw_reviews(other, ["waiting"])
    for name in ("approved", "denied", "withdrawn", "expired"):
        assert await backend.decide(name, ACME, BOB, True, "") is None
    found = await backend.reviews_of("s", ANN)
    assert [each.status for each in found] == [each.id for each in found] and len(found) == 5
    assert (found[0], await backend.inbox(ACME, BOB, 9)) == (decided, [review("waiting")])


async def test_of_eight_tasks_one_decides(backend):
    await backend.add_review(await take(backend), review("r"), ACME, None)
    decisions = await asyncio.gather(*(backend.decide("r", ACME, BOB, bool(n % 2), str(n)) for n in range(8)))
    assert [each for each in decisions if each] == await backend.reviews_of("s", ANN)


def decide(url, plain, number, wins, together):
    store = open_store(f"{url}?timeout=60")
    backend, reviewer = backend_of(Plain(store) if plain else store), json.dumps({"user": number})
    assert len(now(backend.blocking.inbox(ACME, reviewer, 5))) == 1
    together.wait()
    if asyncio.run(backend.decide("r", ACME, reviewer, True, "")):
        wins.add()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "plain sqlite", *SERVERS])
async def test_of_eight_processes_one_decides(kind, request, opened, tmp_path):
    url, plain = request.getfixturevalue(f"{kind.split()[-1]}_url"), kind.startswith("plain")
    backend, wins, together = backend_of(Plain(opened(url)) if plain else opened(url)), Tally(tmp_path), barrier(8)
    await backend.add_review(await take(backend), review("r"), ACME, None)
    with running(*(partial(decide, url, plain, number, wins, together) for number in range(8))) as processes:
        assert exit_codes(processes) == [0] * 8
    assert (wins.count, [each.status for each in await backend.reviews_of("s", ANN)]) == (1, ["approved"])


@pytest.mark.parametrize("directly", [False, True])
async def test_a_session_takes_all_that_is_its_own_with_it(backend, store, kind, directly):
    lease = await take(backend)
    await backend.put_files(lease, {"f": b"x"})
    await backend.add_review(lease, review("r"), ACME, None)
    await backend.ask_to_stop("s", ANN)
    await backend.append(lease, said("a"), checkpoint=Checkpoint(1, {}), release=True)
    assert [info.id for info in await backend.sessions(ANN, None, None)] == ["s"]
    assert store.delete("s", ANN) if directly else await backend.delete("s", ANN)
    assert store.sessions() == [] or (directly and kind == "plain")

    lease, tail = await backend.acquire("s", ANN, LONG, None, None)
    assert (tail.checkpoint, await backend.asked_to_stop([lease])) == (None, set())
    assert await backend.get_files("s", ANN, ["f"]) == {}
    assert await backend.inbox(ACME, BOB, 5) == await backend.reviews_of("s", ANN) == []
    assert await backend.decide("r", ACME, BOB, True, "") is None


async def test_pages_of_sessions_go_on_after_one_that_has_gone(backend):
    for name in "abcde":
        await backend.append(await take(backend, name, BOB if name == "c" else ANN), said(name), release=True)
    first = await backend.sessions(ANN, 2, None)
    await backend.delete("d", ANN)
    second = await backend.sessions(ANN, 1, first[-1])
    third = await backend.sessions(ANN, None, second[-1])
    assert [[info.id for info in page] for page in (first, second, third)] == [["e", "d"], ["b"], ["a"]]
    assert await backend.sessions(ANN, 5, third[-1]) == await backend.sessions(ANN, 0, None) == []
    assert await backend.sessions(ANN, 1, replace(second[0], id="a")) == second  # The id breaks a tie.


async def test_versions_and_logs_reach_the_store(backend, store, kind):
    version = ToolVersion(tool="t", version="1", definition={})
    await backend.record_versions([version])
    await backend.record(entry(session_id="s"))
    await backend.close()
    assert (store.versions(), store.logs()) == ([version], [entry(session_id="s")])
    assert await backend.delete_logs("s") is (kind != "plain")
    assert len(store.logs()) == (kind == "plain")
