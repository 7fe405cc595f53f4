"""Choosing a store by its URL."""

from skills_di._extras import needs_extra
from skills_di.errors import StoreError
from skills_di.plain_arguments import require_values
from skills_di.stores.memory import MemoryStore
from skills_di.stores.protocol import Store


def open_store(url: str) -> Store:
    """Return the store at `sqlite:///path` or `postgresql://user:password@host/database`.

    The database is opened, and its tables are created, on first use. `sqlite://` and `sqlite:///:memory:` name no file,
    and give a new `MemoryStore`.

    Raises:
        StoreError: The URL is not a store's.
        MissingExtra: The `sqlite` or `postgres` extra is not installed.
    """
    require_values(url=url)
    if url in ("sqlite://", "sqlite:///:memory:"):
        return MemoryStore()
    if isinstance(url, str) and url.startswith("sqlite://"):
        with needs_extra("A SQLite store", "sqlite"):
            from skills_di.stores.sql.sqlite import SQLite
            from skills_di.stores.sql.store import SQLStore
        return SQLStore(SQLite(url))
    if isinstance(url, str) and url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        with needs_extra("A PostgreSQL store", "postgres"):
            from skills_di.stores.sql.postgres import PostgreSQL
            from skills_di.stores.sql.store import SQLStore
        return SQLStore(PostgreSQL(url))
    # The URL is not repeated: it may hold a password.
    raise StoreError(
        "this is not a store's URL. Use sqlite:///relative/path, sqlite:////absolute/path "
        "or postgresql://user:password@host/database."
    )
