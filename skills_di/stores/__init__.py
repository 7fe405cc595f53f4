"""Where sessions, tool versions and logs are kept: in memory, SQLite or PostgreSQL."""

from skills_di.records import Cursor, Lease, LogEntry, Page, Review, Row, SessionInfo, ToolVersion
from skills_di.stores.memory import MemoryStore
from skills_di.stores.protocol import Store
from skills_di.stores.urls import open_store

__all__ = [
    "Cursor",
    "Lease",
    "LogEntry",
    "MemoryStore",
    "Page",
    "Review",
    "Row",
    "SessionInfo",
    "Store",
    "ToolVersion",
    "open_store",
]
