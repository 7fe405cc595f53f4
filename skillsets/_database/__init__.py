"""Named SQL queries as tools."""

from skillsets._extras import needs_extra

with needs_extra("Database", "sqlite"):
    from skillsets._database.skill import Database

__all__ = ["Database"]
