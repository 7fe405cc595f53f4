"""Transactions on a SQL database, and what differs from one database to another."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime

from sqlalchemy import URL, ColumnElement, Connection, Table, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from skills_di.errors import StoreError
from skills_di.stores.sql import migrations
from skills_di.stores.sql.columns import Damaged, Misdelivered
from skills_di.stores.sql.connections import Connections

DEFAULT_TIMEOUT = 10.0
MAX_TIMEOUT = 86_400

# What to do about each kind of failure.
LOCKED = "it is locked by another connection. Try again, or wait longer with ?timeout=SECONDS in the URL."
FULL = "the database or its disk is full. Free some space; what was committed is safe."
CORRUPT = "it is corrupt ({}). Restore it from a backup."
READ_ONLY = "it is read-only. Give this process the right to write to it."
_MISDELIVERED = (
    "it answered with rows that were not asked for, and they were discarded. Check that no proxy or other process "
    "shares its connections, and that only a store writes to its tables."
)


def parse(url: str) -> tuple[URL, float]:
    """The URL without its `timeout` option, and that option in seconds. An error never repeats the URL."""
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise StoreError("the store's URL is malformed. Check its port, and percent-encode its password.") from None
    try:
        timeout = float(parsed.normalized_query.get("timeout", [DEFAULT_TIMEOUT])[-1])
    except ValueError:
        timeout = 0
    if not 0 < timeout <= MAX_TIMEOUT:
        raise StoreError(f"`timeout` in the store's URL must be a number of seconds, above 0 and up to {MAX_TIMEOUT}.")
    return parsed.difference_update_query(["timeout"]), timeout


class Database(ABC):
    """A database that is brought to the current format on first use, and whose failures are `StoreError`s.

    `connections` are in autocommit mode, so that a subclass can begin each transaction in its own words. `name` is for
    messages, and holds no password.
    """

    def __init__(self, connections: Connections, name: str) -> None:
        self.name = name
        self._connections = connections
        self._migrated = False

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        """Commit if the block ends well, else roll back. One that only reads sees one snapshot."""
        try:
            if not self._migrated:
                self._migrate()
            with self._begin(write=write) as connection:
                migrations.check(connection)
                yield connection
        except exc.DBAPIError as error:
            problem = self._explain(error)
        except exc.TimeoutError:
            problem = "all its connections stayed busy. Try again, or wait longer with ?timeout=SECONDS in the URL."
        except migrations.OtherFormat as error:
            problem = str(error)
        except Damaged as error:
            problem = CORRUPT.format(error)
        except Misdelivered:
            problem = _MISDELIVERED
        else:
            return
        # The driver's error can quote a row, so it is kept out of tracebacks.
        raise StoreError(f"cannot {'write to' if write else 'read'} {self.name}: {problem}") from None

    def close(self) -> None:
        self._connections.close()
        self._migrated = False

    def _migrate(self) -> None:
        # Looking first, in a transaction that cannot write, leaves a newer format untouched.
        with self._begin(write=False) as connection:
            current = migrations.is_current(connection)
        if not current:
            with self._begin(write=True) as connection:
                self._exclude_other_migrations(connection)
                migrations.migrate(connection)
        self._migrated = True

    @abstractmethod
    def clock(self, ahead: float = 0) -> ColumnElement[datetime]:
        """The time `ahead` seconds after its statement runs, by a clock that all writers share."""

    @abstractmethod
    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can take an ON CONFLICT clause."""

    @abstractmethod
    def _begin(self, *, write: bool) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _exclude_other_migrations(self, connection: Connection) -> None: ...

    @abstractmethod
    def _explain(self, error: exc.DBAPIError) -> str:
        """The cause and what to do about it, with no password and nothing from a row."""
