"""What a call comes to, and its text for the model."""

import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from skills_di.files import File
from skills_di.injection.implicit import Implicit
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Override
from skills_di.injection.values import causes_of
from skills_di.json_values import bytes_as_text, to_json_text, to_json_value, whole_characters
from skills_di.limits import Limits
from skills_di.messages import ToolCall, Usage
from skills_di.tools.orm_results import as_declared
from skills_di.tools.returned_files import has_files, split_files

Rows = list[dict[str, Any]]
FAILED = "Error: the tool failed."
UNKNOWN = "It may or may not have taken effect: outcome unknown. Check before trying it again."

# HTTP clients and database drivers share no base class for these, and none of them may be imported here.
_NO_REPLY = re.compile(
    r"Timeout|TimedOut|Deadline|Connection|Disconnect|BrokenPipe|BrokenResource|EOF|IncompleteRead"
    r"|(Read|Write|Protocol|Payload|ChunkedEncoding|ClientOS)Error"
)
_NEVER_SENT = re.compile(r"Refused|Connect(or)?(Error|Timeout)|PoolTimeout")


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The outcome of a call. Only `content` is for the model: `value` and `exception` may hold anything."""

    content: str
    """The result or the error, as text for the model."""
    is_error: bool = False
    """True if the call failed or was refused."""
    value: Any = field(default=None, repr=False)
    """What the tool returned."""
    exception: BaseException | None = field(default=None, repr=False)
    """The exception that failed the call, if there was one."""
    files: tuple[File, ...] = ()
    """The files that the tool returned. `content` mentions each."""


class Table(Protocol):
    """The rows of a data table: a list, or something that reads them when they are first needed."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[dict[str, Any]]: ...
    def extend(self, batch: Iterable[dict[str, Any]], /) -> None: ...


@dataclass(slots=True)
class Effects:
    """What a call does to its conversation. It takes effect together with the call's result, or not at all."""

    tables: list[tuple[str, Rows]] = field(default_factory=list)
    """Each batch of published rows, with its table's name."""
    implicits: dict[Implicit[Any], Override] = field(default_factory=dict)
    variables: dict[ContextVar[Any], Any] = field(default_factory=dict)
    usage: list[Usage] = field(default_factory=list)
    """Of the agents that it called."""
    requests: list[dict[str, Any]] = field(default_factory=list)
    """Their rows of `model_requests`."""
    handoff: tuple[tuple[str, ...], str] | None = None
    """The route to the agent that it gives the session to, and that agent's name."""

    def __bool__(self) -> bool:
        return bool(self.tables or self.implicits or self.variables or self.usage or self.handoff)

    def add(self, later: "Effects") -> None:
        self.tables += later.tables
        self.implicits |= later.implicits
        self.variables |= later.variables
        self.usage += later.usage
        self.requests += later.requests


class Finished(NamedTuple):
    """A call that has its result, whether it ran or not."""

    result: ToolResult
    effects: Effects


class Paused(NamedTuple):
    """A call that cannot go on until someone approves it or supplies its result."""

    call: ToolCall
    frozen: dict[str, Any]
    """The arguments to run it with, once it is approved."""
    for_review: bool = False
    """True if it is for someone other than the caller to decide."""
    seconds: float | None = None
    """How long it may wait, by the limits of the tool's own agent."""

    def seconds_within(self, limits: Limits) -> float | None:
        """By those and the session's limits together."""
        return min((each for each in (self.seconds, limits.approval_seconds) if each is not None), default=None)


def render(value: Any, secrets: Secrets, limit: int, returns: Any = Any) -> str:
    """Text as it is and anything else as JSON, with secrets hidden before it is cut to the limit."""
    if isinstance(value, bytes):
        value = bytes_as_text(value)
    if isinstance(value, str):
        text = secrets.hide(str.__str__(value))
    elif isinstance(value, Iterator):
        raise ValueError("an iterator would be read after the tool's loaders have closed: return a list")
    else:
        value = as_declared(value, returns)
        text = to_json_text(secrets.hide_within(to_json_value(value)) if secrets else value)
    if len(text) > limit:
        text = f"{text[:limit]}\n[cut: the first {limit:,} of {len(text):,} characters are shown]"
    return whole_characters(text)


def result_of(value: Any, secrets: Secrets, limits: Limits, returns: Any = Any) -> ToolResult:
    """What a returned value comes to. In a list with files, each other item is a line of the text."""
    if not has_files(value):
        return ToolResult(render(value, secrets, limits.result_chars, returns), value=value)
    items, files = split_files(value, secrets, limits.file_bytes)
    text = "\n".join(render(item, secrets, limits.result_chars) for item in items)
    return ToolResult(render(text, secrets, limits.result_chars), value=value, files=files)


def interrupted(*, writes: bool) -> str:
    return f"the call was interrupted. {UNKNOWN if writes else ''}".rstrip()


def got_no_reply(error: BaseException) -> bool:
    """True if the error, or one that led to it, says that a request may have gone out and got no answer."""
    for failure in (error, *causes_of(error)):
        names = " ".join(cls.__name__ for cls in type(failure).__mro__)
        if _NO_REPLY.search(names) and not _NEVER_SENT.search(names):
            return True
        # A gateway says this when the server behind it gave no reply.
        holders = (failure, getattr(failure, "response", None))
        if any(getattr(holder, name, None) in (502, 504) for holder in holders for name in ("status", "status_code")):
            return True
        # A database driver reports a lost connection as an OperationalError, with no SQLSTATE or one of these.
        state = getattr(failure, "sqlstate", getattr(failure, "pgcode", ""))
        if "OperationalError" in names and (state is None or str(state).startswith(("08", "57P"))):
            return True
    return False
