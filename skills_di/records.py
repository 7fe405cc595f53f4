"""The plain values that a store keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple


class Row(NamedTuple):
    """One entry of one subject of a session."""

    subject: str
    """The subject's name, such as `messages`."""
    data: dict[str, Any]
    """The row's JSON values. Do not change them once the row is made."""


class Cursor(NamedTuple):
    """How far a session has been read."""

    epoch: str
    """A token that is made with the session, so that a reader notices if the session was deleted and made again."""
    position: int
    """The number of rows that have been read."""


class Page(NamedTuple):
    """The rows of a session that a reader has not seen."""

    rows: Sequence[Row]
    """The rows, oldest first."""
    cursor: Cursor
    """The cursor after the last row."""


class Lease(NamedTuple):
    """The right to write to one session, until it is released or another writer takes it after it expires."""

    session_id: str
    """The session's id."""
    token: str
    """A value that tells this lease from every other lease on the session."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    """A stored session, without its rows. Times are in UTC."""

    id: str
    """The session's id."""
    owner: Mapping[str, Any]
    """Each identity implicit's name and JSON value. The value of a secret identity is a hash."""
    created: datetime
    """When the session was created."""
    updated: datetime
    """When rows were last appended."""
    rows: int
    """The number of rows in all its subjects."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LogEntry:
    """One run of a tool. It holds no hidden value."""

    time: datetime
    """When the run began, in UTC."""
    tool: str
    """The tool's name."""
    version: str
    """The tool's version."""
    call_id: str
    """The id that skills-di gave the call."""
    session_id: str | None
    """The id of the stored session that the call ran in, or None."""
    arguments: Mapping[str, Any]
    """The model-visible inputs, as JSON values."""
    sources: Mapping[str, str]
    """For each parameter, where its value came from: the model, a default, a loader or an override."""
    output: str | None
    """The result's text, or None if the call failed."""
    error: str | None
    """The error's text, after the exception's type if there was one. None if the call succeeded."""
    duration: float
    """How long the run took, in seconds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolVersion:
    """The definition that a tool's version hash stands for."""

    tool: str
    """The tool's name."""
    version: str
    """The hash, as in `Tool.version`."""
    definition: Mapping[str, Any]
    """The tool's definition, as JSON values."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """A call that was sent to someone else to decide. It holds nothing else of its conversation. Times are in UTC."""

    id: str
    """The id to give to `agent.decide`."""
    tool: str
    """The tool's name."""
    arguments: Mapping[str, Any]
    """Every visible argument as JSON values, exactly as the call will run."""
    version: str
    """The tool's version."""
    session_id: str
    """The id of the session that made the call."""
    owner: Mapping[str, Any]
    """Who asked, as in `SessionInfo.owner`."""
    asked_at: datetime
    """When the call was sent to review."""
    policy_reason: str = ""
    """A policy's reason for sending it to review."""
    status: Literal["waiting", "approved", "denied", "expired", "withdrawn"] = "waiting"
    """Whether the review is still waiting, or how it ended."""
    decided_by: Mapping[str, Any] | None = None
    """The reviewer's identity, in the form of `owner`."""
    decided_at: datetime | None = None
    """When the reviewer decided, or None."""
    reason: str = ""
    """The reviewer's reason for the decision."""
