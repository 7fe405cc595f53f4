"""The format's version, and the steps from each version to the next."""

from collections.abc import Callable

from sqlalchemy import Connection, insert, inspect, select, update

from skills_di.stores.sql.columns import Damaged
from skills_di.stores.sql.tables import FORMAT, metadata

VERSION = 1

STEPS: dict[int, Callable[[Connection], None]] = {}
"""`STEPS[n]` turns format n - 1 into format n. A step spells out its own SQL, since tables.py moves on."""


class OtherFormat(Exception):
    """The database is in a format that this release must not touch."""


def is_current(connection: Connection) -> bool:
    return _has_tables(connection) and _version(connection) == VERSION


def check(connection: Connection) -> None:
    """Refuse a database that was upgraded, or replaced, after this process opened it."""
    if (version := _version(connection)) != VERSION:
        raise OtherFormat(f"it went back to format {version} while it was open. Open it again.")


def migrate(connection: Connection) -> None:
    """Make the tables, or bring them up to date. The caller's transaction keeps other migrations out."""
    if not _has_tables(connection):
        metadata.create_all(connection, checkfirst=False)
        connection.execute(insert(FORMAT).values(version=VERSION))
        return
    for number in range(_version(connection) + 1, VERSION + 1):
        STEPS[number](connection)
        connection.execute(update(FORMAT).values(version=number))


def _has_tables(connection: Connection) -> bool:
    return inspect(connection).has_table(FORMAT.name)


_SELECT_VERSION = select(FORMAT.c.version)


def _version(connection: Connection) -> int:
    match connection.scalars(_SELECT_VERSION).all():
        case [int(version)] if version > VERSION:
            raise OtherFormat(
                f"it is in format {version}, and this release of skills-di knows formats up to {VERSION}. "
                "Nothing was changed. Upgrade skills-di."
            )
        case [int(version)] if version > 0:
            return version
    raise Damaged(f"{FORMAT.name} does not hold one version number")
