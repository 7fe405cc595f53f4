"""SQL over files and a session's data tables, on DuckDB."""

from skillsets._extras import needs_extra

with needs_extra("Tables", "tables"):
    from skillsets._tables.engine import TablesEngine
    from skillsets._tables.loaders import table_files, tables_engine
    from skillsets._tables.skill import Tables
    from skillsets._tables.table_file import TableFile

__all__ = ["TableFile", "Tables", "TablesEngine", "table_files", "tables_engine"]
