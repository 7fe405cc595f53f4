"""The `Store` protocol, on memory, SQLite and PostgreSQL alike."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skills_di.errors import ScopeMismatch, SessionConflict, UsageError
from skills_di.stores import Cursor, Row, ToolVersion
from tests.stores.samples import ANN, BOB, LONG, NOON, entry, said, write


def test_rows_come_back_in_order_from_any_cursor(store):
    assert store.read("s", ANN) is None
    lease = store.acquire("s", ANN, LONG)
    start = store.read("s", ANN).cursor
    middle = store.append(lease, said("a", "b"))
    end = store.append(lease, [Row("config", {"n": [1, 2.5, None, True, 10**30]})])
    write(store, "other", said("z"))

    assert [start, middle, end] == [Cursor(start.epoch, position) for position in (0, 2, 3)]
    assert store.read("s", ANN) == ([*said("a", "b"), ("config", {"n": [1, 2.5, None, True, 10**30]})], end)
    assert [row.subject for row in store.read("s", ANN, middle).rows] == ["config"]
    assert store.read("s", ANN, end) == ([], end)
    assert store.append(lease, []) == end


def test_a_reader_starts_again_when_the_session_was_remade(store):
    old = write(store, "s", said("old"))
    store.delete("s", ANN)
    new = write(store, "s", said("new", "newer"))
    assert new.epoch != old.epoch
    assert store.read("s", ANN, old) == (said("new", "newer"), new)


@pytest.mark.parametrize("leased", [True, False])
def test_another_owner_is_refused_and_learns_nothing(store, leased):
    lease = store.acquire("s", ANN, LONG)
    store.append(lease, said("mine"))
    if not leased:
        store.release(lease)
    for use in (store.read, store.delete, lambda *key: store.acquire(*key, LONG)):
        with pytest.raises(ScopeMismatch, match="another identity") as refusal:
            use("s", BOB)
        assert "ann" not in str(refusal.value)
    assert store.read("s", ANN).rows == said("mine")


def test_a_live_lease_keeps_others_out_until_released(store):
    lease = store.acquire("s", ANN, LONG)
    with pytest.raises(SessionConflict, match="another turn holds"):
        store.acquire("s", ANN, LONG)
    with pytest.raises(SessionConflict, match="another turn holds"):
        store.delete("s", ANN)
    store.release(lease)
    store.release(lease)
    assert store.acquire("s", ANN, LONG) != lease


@pytest.mark.parametrize("end", ["released", "taken", "deleted", "remade"])
def test_a_lease_that_ended_writes_nothing(store, end):
    stale = store.acquire("s", ANN, 0)
    if end == "released":
        store.release(stale)
    if end in ("deleted", "remade"):
        store.delete("s", ANN)
    if end in ("taken", "remade"):
        store.acquire("s", ANN, LONG)
    before = store.read("s", ANN)

    with pytest.raises(SessionConflict, match="no longer holds"):
        store.append(stale, said("late"))
    with pytest.raises(SessionConflict, match="no longer holds"):
        store.renew(stale, LONG)
    assert store.read("s", ANN) == before


def test_a_stale_release_does_not_free_the_next_writers_lease(store):
    stale = store.acquire("s", ANN, 0)
    current = store.acquire("s", ANN, LONG)
    store.release(stale)
    assert store.append(current, said("a")).position == 1


def test_an_expired_lease_that_nobody_took_still_writes_and_renews(store):
    lease = store.acquire("s", ANN, 0)
    assert store.append(lease, said("late")).position == 1
    store.renew(lease, LONG)
    with pytest.raises(SessionConflict):
        store.acquire("s", ANN, LONG)


def test_of_eight_threads_one_gets_a_new_session(store):
    together = threading.Barrier(8)

    def attempt(_):
        together.wait()
        try:
            return store.acquire("s", ANN, LONG)
        except SessionConflict:
            return None

    with ThreadPoolExecutor(8) as threads:
        assert len([lease for lease in threads.map(attempt, range(8)) if lease]) == 1


def test_writers_under_one_lease_get_their_own_positions(store):
    lease = store.acquire("s", ANN, LONG)
    with ThreadPoolExecutor(8) as threads:
        ends = list(threads.map(lambda n: store.append(lease, said(n, n)).position, range(24)))
    rows = store.read("s", ANN).rows
    assert len(rows) == 48
    assert [rows[end - 2 : end] for end in ends] == [said(n, n) for n in range(24)]


def test_sessions_are_listed_by_owner_and_last_change(store):
    for session_id, owner in [("a", ANN), ("b", BOB), ("c", ANN), ("a", ANN)]:
        write(store, session_id, said("x"), owner)
    write(store, "b", [], BOB)

    assert [(info.id, info.rows) for info in store.sessions()] == [("a", 2), ("c", 1), ("b", 1)]
    assert [info.id for info in store.sessions(ANN)] == ["a", "c"]
    assert store.sessions("{}") == []
    info = store.sessions()[0]
    assert info.owner == {"user": "ann"}
    assert info.created.tzinfo is info.updated.tzinfo is UTC
    assert datetime.now(UTC) - timedelta(minutes=5) < info.created < info.updated <= datetime.now(UTC)


def test_deleting_takes_the_sessions_rows_and_logs_and_no_others(store):
    for session_id in ("gone", "kept"):
        write(store, session_id, said(session_id))
        store.record(entry(session_id=session_id))
    store.record(entry(1))

    assert store.delete("gone", ANN) is True
    assert store.delete("gone", ANN) is False
    assert store.read("gone", BOB) is None
    assert store.read("kept", ANN).rows == said("kept")
    assert [kept.session_id for kept in store.logs()] == [None, "kept"]


def test_one_sessions_logs_can_be_deleted_whether_or_not_it_is_kept_here(store):
    write(store, "here", said("kept"))
    for session_id in ("here", "elsewhere", "other", None):
        store.record(entry(session_id=session_id))
    for session_id in ("here", "elsewhere", "unknown"):
        store.delete_logs(session_id)
    with pytest.raises(UsageError, match="a session id is text"):
        store.delete_logs(None)
    assert [kept.session_id for kept in store.logs()] == [None, "other"]
    assert store.read("here", ANN).rows == said("kept")


def test_versions_are_kept_once_and_oldest_first(store):
    b2, a1, b1 = (ToolVersion(tool=t, version=v, definition={"name": t}) for t, v in ("b2", "a1", "b1"))
    store.record_versions([])
    store.record_versions([b2, a1, b2])
    store.record_versions([b1, ToolVersion(tool="a", version="1", definition={"name": "changed"})])
    assert store.versions() == [b2, a1, b1]
    assert store.versions("b") == [b2, b1]


def test_logs_are_filtered_and_newest_first(store):
    first, failed = entry(0, session_id="s"), entry(1, output=None, error="")
    other, tied = entry(2, tool="find", session_id="s"), entry(2)
    for each in (failed, other, first, tied):
        store.record(each)

    assert store.logs() == store.logs(limit=10**30) == [tied, other, failed, first]
    assert store.logs(limit=2) == [tied, other]
    assert store.logs(limit=0) == []
    assert store.logs(tool="find") == [other]
    assert store.logs(session_id="s") == [other, first]
    assert store.logs(failed=True) == [failed]
    assert store.logs(failed=False, tool="book", session_id="s") == [first]
    since = NOON + timedelta(minutes=1)
    for same_moment in (since.astimezone(timezone(timedelta(hours=9))), since.astimezone().replace(tzinfo=None)):
        assert store.logs(since=same_moment) == [tied, other, failed]
    with pytest.raises(UsageError, match="cannot be -1"):
        store.logs(limit=-1)


AWKWARD = ["\0", "😀", "\ud83d", "\ude00", "\ufffd", "0000", "d83d", "\\", "\\u0000", "'", '"', "%s", ":x", "\r\n"]


def test_any_text_round_trips(store):
    numbers = count()

    @settings(max_examples=20)
    @given(st.lists(st.sampled_from(AWKWARD) | st.characters(), max_size=12).map("".join))
    @example("".join(AWKWARD))
    def check(text):
        name = f"{next(numbers)}:{text}"
        owner = json.dumps({"user": name}, ensure_ascii=False)
        rows = [Row(text, {text: [text]})]
        version = ToolVersion(tool=name, version=text, definition={text: text})
        texts = dict.fromkeys(["version", "call_id", "output", "error"], text)
        logged = entry(tool=name, session_id=name, arguments={text: text}, sources={text: text}, **texts)
        write(store, name, rows, owner)
        store.record_versions([version])
        store.record(logged)

        assert store.read(name, owner).rows == rows
        assert [(info.id, info.owner) for info in store.sessions(owner)] == [(name, {"user": name})]
        assert store.versions(name) == [version]
        assert store.logs(tool=name, session_id=name) == [logged]

    check()


def test_ids_that_look_alike_are_different_sessions(store):
    ids = ["a", "A", "a ", "a\0", "a\0b", "a\ufffd0000", "😀", "\ud83d\ude00", "é", "e\u0301", "1", "01"]
    for session_id in ids:
        write(store, session_id, said(session_id))
    assert [store.read(session_id, ANN).rows for session_id in ids] == [said(session_id) for session_id in ids]


def test_the_longest_id_and_a_long_owner_fit(store):
    noise = random.Random(0)
    session_id = "".join(chr(noise.randrange(0xD800, 0xE000)) for _ in range(256))
    owner = json.dumps({"token": noise.randbytes(10_000).hex()})
    write(store, session_id, said("a"), owner)
    store.record(entry(session_id=session_id))
    assert [info.id for info in store.sessions(owner)] == [session_id]


def test_a_bad_id_is_refused(store):
    for session_id, words in [("", "1 to 256"), ("x" * 257, "has 257"), (7, "text, not int")]:
        for use in (store.read, store.delete, lambda *key: store.acquire(*key, LONG)):
            with pytest.raises(UsageError, match=words):
                use(session_id, ANN)
    assert store.sessions() == []


def test_a_closed_store_opens_again_with_its_leases(store):
    store.close()
    lease = store.acquire("s", ANN, LONG)
    store.close()
    store.append(lease, said("a"))
    assert store.read("s", ANN).rows == said("a")
