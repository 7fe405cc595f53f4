"""The loaders behind `Tables`."""

from collections.abc import Iterator

from skills_di import IgnoreDepends, lifetime
from skillsets._tables.backend import Backend
from skillsets._tables.engine import TablesEngine, backend_of
from skillsets._tables.storage import Holdings
from skillsets._tables.table_file import Files


def table_files() -> Files:
    """Load more files for `Tables`, by table name. The default is none.

    Override this loader to give a tenant its own files. If a name is also in the skill's `files`, the tenant's file
    wins.
    """
    return {}


@lifetime("agent")
def tables_engine() -> Iterator[TablesEngine]:
    """Load the agent's `TablesEngine`, with the default limits. Override this loader to set other limits."""
    with TablesEngine() as engine:
        yield engine


@lifetime("session")
def session_holdings(engine: TablesEngine = IgnoreDepends(tables_engine)) -> Iterator[tuple[Backend, Holdings]]:
    backend, holdings = backend_of(engine), Holdings()
    try:
        yield backend, holdings
    finally:
        backend.storage.clear(holdings)
