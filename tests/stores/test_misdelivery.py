"""A store checks whose rows came back."""

import pytest

from skills_di.errors import StoreError
from skills_di.stores import ToolVersion
from skills_di.stores.backend import now
from skills_di.stores.sql.columns import digest
from tests.stores.faults import misdelivering
from tests.stores.samples import ANN, BOB, LONG, entry, review, said

READS = {
    "s.row_count, s.lease_token": lambda store: store.read("ann", ANN),
    "FROM {rows}": lambda store: store.read("ann", ANN),
    "subject = :subject": lambda store: now(
        store.backend.blocking.search("ann", ANN, ["messages"], end=store.read("ann", ANN).cursor)
    ),
    "WHERE owner_hash =": lambda store: store.sessions(ANN),
    "{logs} WHERE session_id =": lambda store: store.logs(session_id="ann"),
    "{logs} WHERE tool =": lambda store: store.logs(tool="ann"),
    "{versions}": lambda store: store.versions("ann"),
    "{files}": lambda store: now(store.backend.blocking.get_files("ann", ANN, ["file"])),
    "WHERE group_hash =": lambda store: now(store.backend.blocking.inbox(ANN, "{}", 5)),
    "{reviews} AS r\nWHERE session_id =": lambda store: now(store.backend.blocking.reviews_of("ann", ANN)),
}


@pytest.mark.parametrize("statement", READS)
async def test_rows_that_were_not_asked_for_are_refused_and_not_shown(opened, url, statement):
    store, epochs = opened(url), []
    for name, owner in (("ann", ANN), ("bob", BOB)):
        lease = store.acquire(name, owner, LONG)
        epochs.append(store.append(lease, said(name)).epoch)
        await store.backend.put_files(lease, {"file": name.encode()})
        await store.backend.add_review(lease, review(name, name, owner), owner, None)
        store.record(entry(session_id=name, tool=name))
        store.record_versions([ToolVersion(tool=name, version="1", definition={})])
    swaps = {"ann": "bob", ANN: BOB, digest(ANN): digest(BOB), epochs[0]: epochs[1]}
    with misdelivering(store, statement, swaps), pytest.raises(StoreError, match="not asked for") as refusal:
        READS[statement](store)
    assert "bob" not in str(refusal.value)
    assert "ann" in repr(READS[statement](store))
