"""What a read costs the database follows what it returns. Work is counted, not timed."""

from unittest.mock import patch

import pytest

from skills_di.stores import Row
from skills_di.stores.backend import Checkpoint, now
from tests.stores.samples import ANN, BOB, LONG, review, said, sql

pytestmark = pytest.mark.slow
FEW, MANY = 200, 20_000
ACME = '{"org":"acme"}'
_TUPLES_READ = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'skills_di%'", {}


def work(store, operation):
    """The steps of SQLite's machine, or the entries that PostgreSQL reads from tables and indexes."""
    database, counts = store._database, []
    if database.dialect == "sqlite":
        [connection] = database._connections._idle
        connection.set_progress_handler(lambda: counts.append(1), 1)
        assert now(operation())
        connection.set_progress_handler(None, 1)
        return sum(counts)
    execute = database._execute

    async def counted(batch, blocking):
        batch.reads = [_TUPLES_READ, *batch.reads, _TUPLES_READ]
        [[before]], *results, [[after]] = await execute(batch, blocking)
        counts.append(after - before)
        return results

    with patch.object(database, "_execute", counted):
        assert now(operation())
    return sum(counts)


def add_sessions(url, owner_hash, first, end):
    """Older copies of the session `s`, each with a row and with a review that waits in another group."""
    numbers = f"WITH RECURSIVE n(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM n WHERE n + 1 < {end})"
    for statement in (
        f"""INSERT INTO skills_di_sessions (id, owner, owner_hash, epoch, row_count, created, updated)
        SELECT 'x' || n, owner, {owner_hash}, epoch, 1, created, created FROM n, skills_di_sessions WHERE id = 's'""",
        "INSERT INTO skills_di_rows SELECT 'x' || n, 0, 'messages', '{}', NULL FROM n",
        """INSERT INTO skills_di_reviews (
            id, session_id, owner, owner_hash, group_hash, tool, version, arguments, why, asked_at, status, reason)
        SELECT 'x' || n, 'x' || n, owner, 'o', 'g' || n % 7, tool, version, arguments, why, asked_at, status, reason
        FROM n, skills_di_reviews WHERE id = 'r'""",
    ):
        sql(url, f"{numbers} {statement}")


def test_a_long_session_and_other_tenants_make_no_read_dearer(opened, url):
    store = opened(url)
    backend, lease = store.backend.blocking, store.acquire("s", ANN, LONG)
    store.append(lease, [Row("config", {}), Row("table", {"name": "t", "rows": []})])
    now(backend.add_review(lease, review("r"), ACME, None))
    now(backend.put_files(lease, {"f": b"x"}))

    def grow(first, size):
        end = store.append(lease, said(*range(first, size)))
        now(backend.append(lease, said("last"), checkpoint=Checkpoint(end.position, {})))
        add_sessions(url, "CASE WHEN n % 2 = 0 THEN owner_hash ELSE 'other' END", first, size)

    def costs():
        end, page = now(backend.read("s", ANN, None, 0)).cursor, now(backend.sessions(ANN, 1, None))
        operations = {
            "read": lambda: backend.read("s", ANN, None, 20),
            "what is new": lambda: backend.read("s", ANN, end, 20),
            "last messages": lambda: backend.search("s", ANN, ["messages"], end=end, last=20),
            "a rare subject": lambda: backend.search("s", ANN, ["config"], end=end, last=20),
            "a table": lambda: backend.search("s", ANN, ["table"], end=end, table="t"),
            "first page": lambda: backend.sessions(ANN, 20, None),
            "next page": lambda: backend.sessions(ANN, 20, page[-1]),
            "inbox": lambda: backend.inbox(ACME, BOB, 20),
            "reviews": lambda: backend.reviews_of("s", ANN),
            "files": lambda: backend.get_files("s", ANN, ["f"]),
        }
        # PostgreSQL settles on one plan for all values at a statement's sixth run.
        return {name: max(work(store, operation) for _ in range(7)) for name, operation in operations.items()}

    grow(0, FEW)
    small = costs()
    grow(FEW, MANY)
    for _ in ("with the old statistics and plans", "with new ones"):
        assert {name: (small[name], cost) for name, cost in costs().items() if cost > 2 * small[name]} == {}
        sql(url, "ANALYZE")
    assert min(small.values()) > 0
