"""A store checks whose rows came back."""

import pytest

from skills_di.errors import StoreError
from skills_di.stores import ToolVersion
from skills_di.stores.sql.store import _hash
from tests.stores.faults import misdelivering
from tests.stores.samples import ANN, BOB, entry, said, write

READS = {
    "skills_di_sessions": ("ann", "bob", lambda store: store.read("ann", ANN)),
    "skills_di_rows": ("ann", "bob", lambda store: store.read("ann", ANN)),
    "skills_di_sessions.owner_hash =": (_hash(ANN), _hash(BOB), lambda store: store.sessions(ANN)),
    "skills_di_logs.session_id =": ("ann", "bob", lambda store: store.logs(session_id="ann")),
    "skills_di_logs.tool =": ("ann", "bob", lambda store: store.logs(tool="ann")),
    "skills_di_versions": ("ann", "bob", lambda store: store.versions("ann")),
}


@pytest.mark.parametrize("statement", READS)
def test_rows_that_were_not_asked_for_are_refused_and_not_shown(opened, url, statement):
    store = opened(url)
    for name, owner in (("ann", ANN), ("bob", BOB)):
        write(store, name, said(name), owner)
        store.record(entry(session_id=name, tool=name))
        store.record_versions([ToolVersion(tool=name, version="1", definition={})])
    asked, delivered, read = READS[statement]
    with misdelivering(statement, asked, delivered), pytest.raises(StoreError, match="not asked for") as refusal:
        read(store)
    assert "bob" not in str(refusal.value)
    assert "ann" in repr(read(store))
