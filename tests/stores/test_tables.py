"""What someone who queries the database sees."""

import math

import pytest

from skills_di.errors import StoreError
from skills_di.stores import Row
from tests.stores.faults import intercepting
from tests.stores.samples import ANN, LONG, said, sql, write


def test_the_databases_json_functions_read_every_row(opened, url):
    write(opened(url), "s", said("héllo 😀", "a\0b", "\ud83d", "\\u0000"))
    content = "json_extract(data, '$.content')" if url.startswith("sqlite") else "data::jsonb ->> 'content'"
    found = sql(url, f"SELECT {content} FROM skills_di_rows WHERE session_id = 's' ORDER BY position")
    assert found == [("héllo 😀",), ("a\ufffd0000b",), ("\ufffdd83d",), ("\\u0000",)]


def test_a_commit_sends_only_the_new_rows(opened, url):
    store = opened(url)
    lease = store.acquire("s", ANN, LONG)
    store.append(lease, said("earlier"))
    sent = []
    with intercepting(store, lambda *step: sent.append(step) or step):
        store.append(lease, said("later"))
    found = [("later" in str(values), "earlier" in str(values)) for text, values in sent if "{rows}" in text]
    assert found == [(True, False)]


def test_numbers_that_json_lacks_are_not_lost(opened, url):
    write(opened(url), "s", [Row("prices", {"high": math.inf, "low": math.nan})])
    data = opened(url).read("s", ANN).rows[0].data
    assert data["high"] == math.inf
    assert math.isnan(data["low"])


def test_a_row_that_is_not_json_is_refused_with_its_batch(opened, url):
    store = opened(url)
    with pytest.raises(StoreError, match=r"a row of 'files' cannot be stored as JSON.*bytes"):
        write(store, "s", [*said("fine"), Row("files", {"body": b"private"})])
    assert store.read("s", ANN).rows == []
