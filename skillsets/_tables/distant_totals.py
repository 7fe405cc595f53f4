"""Search all of a long table for totals, in SQL, once it is loaded as `cells`."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from duckdb import DuckDBPyConnection

from skillsets._tables.grid import Grid
from skillsets._tables.names import cut, literal
from skillsets._tables.table_file import TableFile
from skillsets._tables.totals import AT_STAKE, TOTAL_WORD, is_amount

_SAMPLE_ROWS = 50
_COLUMNS = 8
_CANDIDATES = 200
_STANDS_OUT = 3
_LEAST_GROUP = 10
_ADVICE = f'{AT_STAKE}: filter them out, or set totals="drop". If they are data, totals="keep" says so.'


def note_distant_totals(db: DuckDBPyConnection, grid: Grid, file: TableFile) -> None:
    """Note rows that have a total's words, and rows that add up the rows next to them."""
    if not grid.long or file.totals == "keep" or file.skip_footer == 0:
        return
    head = db.execute(f"FROM cells LIMIT {_SAMPLE_ROWS}").fetchall()
    samples = [[text for text in column if text] for column in zip(*head, strict=True)]
    numeric = [index for index, texts in enumerate(samples) if sum(map(is_amount, texts)) * 2 > len(texts)]
    if not numeric:
        return
    texts = [index for index in range(len(samples)) if index == 0 or index not in numeric]
    joined = f"concat_ws(' ', {', '.join(f'c{index}' for index in texts)})"
    count, example = db.execute(
        f"SELECT count(*), min({joined}) FROM cells WHERE regexp_matches({joined}, {literal(TOTAL_WORD)})"
    ).fetchall()[0]
    if count:
        grid.notes.append(f"{count:,} of its rows may be totals, such as {cut(example)!r}. {_ADVICE}")

    chosen = dict.fromkeys([*numeric[: _COLUMNS // 2], *numeric[-_COLUMNS // 2 :]])
    amounts = [_sql_amount(index, samples[index]) for index in chosen]
    always_filled = [f"c{index} IS NULL" for index in texts if len(samples[index]) == len(head)]
    sparse = " OR ".join(always_filled[:_COLUMNS]) or "false"
    found = sorted({row for value in amounts for row in _sums_of_neighbours(db, value, sparse)})
    if found:
        rows = db.execute("FROM cells WHERE list_contains(?, rowid)", [found[:5]]).fetchall()
        shown = ", ".join(repr(cut(", ".join(filter(None, row)))) for row in rows)
        grid.notes.append(
            f"{len(found):,} or more rows equal the sum of rows next to them, and may be totals: {shown}. {_ADVICE}"
        )


def _sums_of_neighbours(db: DuckDBPyConnection, value: str, sparse: str) -> Iterator[int]:
    """The rowids of totals. So many rows hold sums by chance that only those which stand out are compared."""
    largest, usual, total, filled, gaps = db.execute(f"""
        SELECT max(abs(v)), avg(abs(v)) FILTER (v <> 0), sum(v), count(*) FILTER (v <> 0), count(*) FILTER (sparse)
        FROM (SELECT {value} AS v, {sparse} AS sparse FROM cells) WHERE v IS NOT NULL
    """).fetchall()[0]
    if not largest:
        return
    running = f"""
        SELECT id, v, sparse, sum(v) OVER so_far AS upto, count(*) OVER so_far AS n
        FROM (SELECT rowid AS id, {value} AS v, {sparse} AS sparse FROM cells) WHERE v <> 0
        WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
    """
    if largest > _STANDS_OUT * usual:
        large = db.execute(
            f"SELECT n, id, v, upto FROM ({running}) WHERE abs(v) > ? ORDER BY abs(v) DESC, id LIMIT {_CANDIDATES}",
            [_STANDS_OUT * usual],
        ).fetchall()
        # A group lies between two of them, or between one and an end of the table.
        marks = [(0, -1, 0, 0), *sorted(large), (filled + 1, -1, 0, total)]
        for (start, top, above, before), (end, bottom, below, after) in combinations(marks, 2):
            if end - start > _LEAST_GROUP:
                between = after - below - before
                for row, own in (top, above), (bottom, below):
                    if own and math.isclose(own, between, rel_tol=1e-9, abs_tol=1e-4):
                        yield row
    if 0 < gaps <= _CANDIDATES:
        # A row that lacks a label which the others have may close a group of any size.
        matches = db.execute(f"""
            WITH running AS ({running})
            SELECT DISTINCT one.id FROM running AS one JOIN running AS other
            ON round(one.upto - 2 * one.v, 3) = round(other.upto - other.v, 3)
            WHERE one.sparse AND one.n - other.n > 1
        """).fetchall()
        if len(matches) * 2 > gaps:
            yield from (row for (row,) in matches)


def _sql_amount(index: int, sample: Sequence[str]) -> str:
    text = f"c{index}"
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", one) for one in sample):
        mark = "," if any(re.search(r",\d\d?(\D|$)", one) for one in sample) else "."
        text = f"replace(regexp_replace(replace({text}, '(', '-'), '[^-0-9{mark}]', '', 'g'), ',', '.')"
    # The bound keeps infinities out, which would make the sums fail.
    return f"CASE WHEN abs(TRY_CAST({text} AS DOUBLE)) < 1e18 THEN TRY_CAST({text} AS DOUBLE) END"
