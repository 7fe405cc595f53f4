"""The loaders behind `Tables`."""

from collections.abc import Iterator

from skills_di import IgnoreDepends, lifetime
from skillsets._tables.backend import Backend
from skillsets._tables.engine import TablesEngine, backend_of
from skillsets._tables.storage import Holdings
from skillsets._tables.table_file import Files


def table_files() -> Files:
    """Load more files, by table name. Replace it to give a tenant its own, which win over the skill's."""
    return {}


@lifetime("agent")
def tables_engine() -> Iterator[TablesEngine]:
    """Load the back end. Replace it to set other limits."""
    with TablesEngine() as engine:
        yield engine


@lifetime("session")
def session_holdings(engine: TablesEngine = IgnoreDepends(tables_engine)) -> Iterator[tuple[Backend, Holdings]]:
    backend, holdings = backend_of(engine), Holdings()
    try:
        yield backend, holdings
    finally:
        backend.storage.clear(holdings)
