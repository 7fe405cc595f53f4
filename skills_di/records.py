"""The plain values that a store keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple


class Row(NamedTuple):
    """One entry of one subject of a session. Nobody changes `data` once the row is made."""

    subject: str
    data: dict[str, Any]


class Cursor(NamedTuple):
    """How far a session has been read."""

    epoch: str
    """Made when the session is, so that a reader notices one that was deleted and made again."""
    position: int
    """The number of rows."""


class Page(NamedTuple):
    """The rows of a session that a reader has not seen, and the cursor after them."""

    rows: Sequence[Row]
    cursor: Cursor


class Lease(NamedTuple):
    """The right to write to one session, until it is released or another writer takes it after it expires."""

    session_id: str
    token: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    """A stored session, without its rows. Times are in UTC."""

    id: str
    owner: Mapping[str, Any]
    """Each identity implicit's name and JSON value. A secret one is a hash."""
    created: datetime
    updated: datetime
    rows: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LogEntry:
    """One run of a tool. It holds no hidden value."""

    time: datetime
    """When the run began, in UTC."""
    tool: str
    version: str
    call_id: str
    session_id: str | None
    arguments: Mapping[str, Any]
    """The model-visible inputs, as JSON values."""
    sources: Mapping[str, str]
    """For each parameter, where its value came from: the model, a default, a loader or an override."""
    output: str | None
    error: str | None
    duration: float
    """In seconds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolVersion:
    """What a version hash stands for."""

    tool: str
    version: str
    definition: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """A call that was sent to someone else to decide. It holds nothing else of its conversation. Times are in UTC."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    """Every visible argument as JSON values, exactly as the call will run."""
    version: str
    session_id: str
    owner: Mapping[str, Any]
    """Who asked, as in `SessionInfo.owner`."""
    asked_at: datetime
    policy_reason: str = ""
    """A policy's reason for sending it to review."""
    status: Literal["waiting", "approved", "denied", "expired", "withdrawn"] = "waiting"
    decided_by: Mapping[str, Any] | None = None
    """The reviewer's identity, in the form of `owner`."""
    decided_at: datetime | None = None
    reason: str = ""
    """The reviewer's."""
