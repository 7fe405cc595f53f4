"""Values to store, and a way to look at a database as its owner would."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg

from skills_di.records import Review
from skills_di.stores import LogEntry, Row

ANN, BOB = '{"user":"ann"}', '{"user":"bob"}'
NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)
LONG = 600
"""A lease that outlasts any test."""


def said(*texts):
    return [Row("messages", {"content": text}) for text in texts]


def write(store, session_id, rows, owner=ANN):
    lease = store.acquire(session_id, owner, LONG)
    cursor = store.append(lease, rows)
    store.release(lease)
    return cursor


def entry(minute=0, **changes):
    usual = {
        "time": NOON + timedelta(minutes=minute),
        "tool": "book",
        "version": "v1",
        "call_id": f"call_{minute}",
        "session_id": None,
        "arguments": {"day": "Monday"},
        "sources": {"day": "model"},
        "output": "booked",
        "error": None,
        "duration": 0.1234567891,
    }
    return LogEntry(**usual | changes)


def review(review_id, session_id="s", owner=ANN, minute=0):
    return Review(
        id=review_id,
        tool="refund",
        arguments={"amount": 900, "note": "a\0b \ud83d"},
        version="v1",
        session_id=session_id,
        owner=json.loads(owner),
        asked_at=NOON + timedelta(minutes=minute),
        policy_reason="It is large.",
    )


def connect(url):
    """A driver's own connection, in autocommit mode, that closes after a `with` block."""
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None, check_same_thread=False))
    return psycopg.connect(url, autocommit=True)


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def expire_leases(url):
    sql(url, "UPDATE skills_di_sessions SET lease_expires = created")


def contents(session):
    return [message["content"] for message in session.messages]
