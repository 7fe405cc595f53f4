from skills_di.stores import MemoryStore
from tests.stores.samples import ANN, entry, said, write


def test_rows_are_kept_by_reference_and_a_page_does_not_grow():
    store, rows = MemoryStore(), said("a")
    write(store, "s", rows)
    page = store.read("s", ANN)
    write(store, "s", said("b"))
    assert page.rows[0] is rows[0]
    assert len(page.rows) == 1


def test_the_log_keeps_its_last_entries_even_after_a_delete():
    store = MemoryStore(max_logs=2)
    write(store, "s", [])
    store.delete("s", ANN)
    for minute in range(5):
        store.record(entry(minute))
    assert store.logs() == [entry(4), entry(3)]
