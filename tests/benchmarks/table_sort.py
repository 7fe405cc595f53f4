"""Sort 5 million rows through `Toolbox`, and with DuckDB alone.

Both sides read the same Parquet file, keep the sorted rows as a table, and fetch its first 20 rows and its count, with
the same threads and memory. That is the target. The cost of first reading a CSV file of those rows is shown beside it:
`Tables` checks every value's type, where DuckDB alone guesses from a sample.
"""

import statistics
import tempfile
import time
from pathlib import Path

import duckdb

from skills_di import Toolbox
from skillsets import Tables, TablesEngine, tables_engine
from tests.benchmarks.method import Figure

TARGET = 1.2
THREADS = 2
MEMORY_MB = 2048
# Each row's hash is bound to its position, so this differs if any row is lost, changed or out of order.
DIGEST = "SELECT bit_xor(hash(n, id, region, amount))::VARCHAR FROM (SELECT row_number() OVER () AS n, * FROM sorted)"


def connect():
    db = duckdb.connect(config={"threads": THREADS, "memory_limit": f"{MEMORY_MB}MiB"})
    db.execute("SET enable_progress_bar = false")
    return db


def write_files(folder, rows):
    with connect() as db:
        db.execute(f"""
            CREATE TABLE sales AS
            SELECT i AS id, 'region ' || hash(i) % 50 AS region, hash(i, 1) % 10000000 / 100 AS amount
            FROM range({rows}) AS numbers(i)
        """)
        db.table("sales").to_parquet(str(folder / "sales.parquet"))
        db.table("sales").to_csv(str(folder / "sales.csv"))


async def sort_alone(db, path):
    db.execute("CREATE OR REPLACE TABLE sorted AS FROM query_table(?) ORDER BY amount, id", [str(path)])
    first = db.execute("FROM sorted LIMIT 20").fetchall()
    return db.execute("SELECT count(*) FROM sorted").fetchall()[0][0], [list(row) for row in first]


async def call(session, tool, **arguments):
    result = await session.call(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content) from result.exception
    return result.value


async def sort_through_toolbox(session):
    result = await call(session, "sort_table", table="sales", by=["amount", "id"], keep_as="sorted")
    return result["row_count"], result["rows"]


async def compare(path, rows, rounds):
    """Seconds for each side, round by round. The first round includes reading the file."""
    seconds = {"duckdb": [], "toolbox": []}
    with connect() as db, TablesEngine(threads=THREADS, memory_mb=MEMORY_MB, timeout=600) as engine:
        async with Toolbox(skills=[Tables({"sales": path})], scopes={tables_engine: lambda: engine}) as toolbox:
            session = toolbox.scoped()
            sides = [("duckdb", lambda: sort_alone(db, path)), ("toolbox", lambda: sort_through_toolbox(session))]
            for _ in range(rounds):
                results = []
                for name, sort in sides:
                    start = time.perf_counter()
                    results.append(await sort())
                    seconds[name].append(time.perf_counter() - start)
                assert results[0] == results[1], "the previews differ"
                assert results[0][0] == rows, "rows were lost"
                kept = await call(session, "query", sql=DIGEST)
                assert kept["rows"][0][0] == db.execute(DIGEST).fetchall()[0][0], "the kept tables differ"
                sides.reverse()
    return seconds


async def measure(rows=5_000_000, rounds=9):
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name), rows)
        parquet = await compare(folder / "sales.parquet", rows, rounds + 1)
        text = await compare(folder / "sales.csv", rows, 2)

    def ratios(seconds):
        return [ours / theirs for ours, theirs in zip(seconds["toolbox"], seconds["duckdb"], strict=True)]

    first, *later = ratios(parquet)
    ratio, alone = statistics.median(later), statistics.median(parquet["duckdb"][1:])
    result = f"{ratio:.2f}x DuckDB's {alone:.2f} s (rounds from {min(later):.2f}x to {max(later):.2f}x)"
    yield Figure(f"Sorting {rows:,} rows of Parquet", result, f"{TARGET}x", ratio <= TARGET)
    yield Figure("  the first call, which reads the file", f"{first:.2f}x")
    yield Figure("  from CSV", "{:.2f}x for the first call, {:.2f}x for the second".format(*ratios(text)))
