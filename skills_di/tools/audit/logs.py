"""Recording runs of tools, and reporting failures, with no hidden value in either."""

import logging
import time
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from skills_di.errors import DeclarationError
from skills_di.injection.plans.graph import Node, Source
from skills_di.injection.secrets import hide, hide_within
from skills_di.injection.state import current_scope
from skills_di.records import LogEntry, ToolVersion
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.results import ToolResult

logger = logging.getLogger("skills_di")


class Log(Protocol):
    """Where runs are recorded. Every store is one."""

    def record(self, entry: LogEntry) -> None: ...


active_log: ContextVar[Log | None] = ContextVar("skills_di.log", default=None)


def checked_log(log: Any) -> Log:
    if not callable(getattr(log, "record", None)):
        raise DeclarationError("a log is a store, as skills_di.stores.open_store(url) gives, or has `record(entry)`.")
    return log  # type: ignore[no-any-return]


@contextmanager
def log_calls(log: Log) -> Iterator[None]:
    """Record every run of a tool in the block, by a model or directly from Python. The block is also a `scope`."""
    scope = current_scope.get()
    log_token = active_log.set(checked_log(log))
    scope_token = current_scope.set(scope.noting_in(set()) if scope.secrets is None else scope)
    try:
        yield
    finally:
        current_scope.reset(scope_token)
        active_log.reset(log_token)


def report(message: str, error: BaseException, secrets: Collection[str]) -> None:
    """Log a failure with its traceback."""
    if secrets:
        # Handlers would format the exception, or read its frames' variables, with the secrets still in it.
        logger.error("%s\n%s", message, hide("".join(traceback.format_exception(error)), secrets))
    else:
        logger.error("%s", message, exc_info=error)


def record(
    log: Log,
    blueprint: Blueprint,
    *,
    call_id: str,
    session_id: str | None,
    values: Mapping[str, Any],
    given_by: str,
    nodes: Mapping[str, Node],
    result: ToolResult,
    started: float,
    ended: float,
    secrets: Collection[str],
) -> None:
    """Write one entry. It blocks, and it never raises: a failing log does not fail a call."""
    name = blueprint.definition.name
    try:
        sources = dict.fromkeys(blueprint.keywords, "default") | dict.fromkeys(values, given_by)
        error = result.content if result.exception is None else f"{type(result.exception).__name__}: {result.content}"
        entry = LogEntry(
            time=datetime.now(UTC) - timedelta(seconds=time.perf_counter() - started),
            tool=name,
            version=blueprint.version,
            call_id=call_id,
            session_id=session_id,
            arguments=hide_within(blueprint.parameters.to_json(values), secrets),
            sources=sources | {parameter: describe_source(node) for parameter, node in nodes.items()},
            output=None if result.is_error else result.content,
            error=error if result.is_error else None,
            duration=ended - started,
        )
        log.record(entry)
        _record_version(log, blueprint)
    except Exception as failure:
        report(f"the log could not record a run of `{name}`", failure, secrets)


def _record_version(log: Log, blueprint: Blueprint) -> None:
    if not hasattr(log, "record_versions"):
        return
    recorded = getattr(log, "__dict__", {}).setdefault("_skills_di_versions", set())
    if blueprint.version not in recorded:
        name = blueprint.definition.name
        log.record_versions([ToolVersion(tool=name, version=blueprint.version, definition=blueprint.content)])
        recorded.add(blueprint.version)


def describe_source(root: Node) -> str:
    """For example `loader connect, with patient bound by session`."""
    if not root.inputs:
        return "default"
    top = root.inputs[0][1]
    below = dict.fromkeys(_overridden(node) for node in top.walk() if node.origin and node is not top)
    text = _overridden(top) if top.origin else f"{'default of' if top.variable else 'loader'} {top.name}"
    return f"{text}, with {' and '.join(below)}" if below else text


def _overridden(node: Node) -> str:
    return f"{node.name} {'bound' if node.source is Source.VALUE else 'overridden'} by {node.origin}"
