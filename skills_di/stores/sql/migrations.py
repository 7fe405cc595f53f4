"""Bringing a database up to this release's format and revision."""

from collections.abc import Callable
from typing import NamedTuple

from skills_di.stores.sql import tables
from skills_di.stores.sql.batches import Batch, Step
from skills_di.stores.sql.columns import Records
from skills_di.stores.sql.failures import Damaged, Failure

Run = Callable[[Batch], list[Records]]
_BUILDING_SECONDS = 3600
"""An index on a large table takes long to build."""


class Found(NamedTuple):
    has_schema: bool
    has_tables: bool
    revision: int

    @property
    def is_current(self) -> bool:
        """A later revision will do, since it only adds."""
        return self.revision >= len(tables.REVISIONS)


def look(run: Run) -> Found:
    """It cannot write, and so leaves a newer format untouched."""
    [[(has_schema, has_tables, has_revisions)]] = run(_reading("{presence}"))
    if not has_tables:
        return Found(has_schema, False, 0)
    versions, *revisions = run(
        _reading("SELECT version FROM {format}", *["SELECT max(number) FROM {revisions}"] * has_revisions)
    )
    match versions:
        case [(int(version),)] if version > tables.VERSION:
            raise Failure(
                f"it is in format {version}, and this release of skills-di knows formats up to {tables.VERSION}. "
                "Nothing was changed. Upgrade skills-di."
            )
        case [(tables.VERSION,)]:
            return Found(has_schema, True, (revisions[0][0][0] or 0) if revisions else 0)
    raise Damaged("skills_di_format does not hold one version number")


def migrate(run: Run, found: Found, dialect: str) -> None:
    """Make what is missing, in one transaction. If another process does so first, that fails and changes nothing."""
    while not found.is_current:
        steps, seconds = _steps(found, dialect), _BUILDING_SECONDS if found.has_tables else 0
        try:
            run(Batch(steps, indexed=False, checked=found.has_tables, extra_seconds=seconds))
            return
        except Failure:
            if (again := look(run)) == found:
                raise
            found = again


def _steps(found: Found, dialect: str) -> list[Step]:
    statements = ["{take_turns}"]
    if not found.has_schema:
        statements.append("CREATE SCHEMA IF NOT EXISTS {schema}")
    if not found.has_tables:
        statements += tables.FIRST_TABLES
    for number, revision in enumerate(tables.REVISIONS[found.revision :], found.revision + 1):
        statements += filter(None, (each if isinstance(each, str) else each.get(dialect) for each in revision))
        statements.append(f"INSERT INTO {{revisions}} VALUES ({number})")
    return [(statement, {}) for statement in statements]


def _reading(*statements: str) -> Batch:
    return Batch(reads=[(statement, {}) for statement in statements], indexed=False, checked=False)
