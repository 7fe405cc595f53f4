"""Ready skills. Each is imported on first use, so one skill never needs another's dependencies."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillsets._database import Database
    from skillsets._knowledge import Embedder, Knowledge, KnowledgeBase, embedder, knowledge_base
    from skillsets._memory import Memory, Note, NoteStore, note_store, sql_notes
    from skillsets._openapi import OpenAPI
    from skillsets._skill_folders import SkillFolders
    from skillsets._tables import TableFile, Tables, TablesEngine, table_files, tables_engine
    from skillsets._tool_search import ToolSearch
    from skillsets._web_search import (
        SearchEngine,
        WebResult,
        WebSearch,
        brave,
        brave_key,
        search_client,
        search_engine,
        searxng,
    )

__all__ = [
    "Database",
    "Embedder",
    "Knowledge",
    "KnowledgeBase",
    "Memory",
    "Note",
    "NoteStore",
    "OpenAPI",
    "SearchEngine",
    "SkillFolders",
    "TableFile",
    "Tables",
    "TablesEngine",
    "ToolSearch",
    "WebResult",
    "WebSearch",
    "brave",
    "brave_key",
    "embedder",
    "knowledge_base",
    "note_store",
    "search_client",
    "search_engine",
    "searxng",
    "sql_notes",
    "table_files",
    "tables_engine",
]

_PACKAGES = {
    "_database": "Database",
    "_knowledge": "Embedder Knowledge KnowledgeBase embedder knowledge_base",
    "_memory": "Memory Note NoteStore note_store sql_notes",
    "_openapi": "OpenAPI",
    "_skill_folders": "SkillFolders",
    "_tables": "TableFile Tables TablesEngine table_files tables_engine",
    "_tool_search": "ToolSearch",
    "_web_search": "SearchEngine WebResult WebSearch brave brave_key search_client search_engine searxng",
}

# Out of a type checker's sight, or it would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for package, names in _PACKAGES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{package}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
