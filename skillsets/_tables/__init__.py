"""SQL over files and a session's data tables, on DuckDB."""

from skills_di.errors import MissingExtra

try:
    from skillsets._tables.engine import TablesEngine
    from skillsets._tables.loaders import table_files, tables_engine
    from skillsets._tables.skill import Tables
    from skillsets._tables.table_file import TableFile
except ModuleNotFoundError as error:
    if error.name in ("duckdb", "python_calamine"):
        raise MissingExtra("Tables", "tables") from error
    raise

__all__ = ["TableFile", "Tables", "TablesEngine", "table_files", "tables_engine"]
