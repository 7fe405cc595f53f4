"""Recording runs of tools, and reporting failures, with no hidden value in either."""

import logging
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from skills_di.errors import DeclarationError, ScopeMismatch
from skills_di.injection.plans.graph import Node, Source
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import current_scope
from skills_di.plain_arguments import require_values
from skills_di.records import LogEntry
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.results import ToolResult

logger = logging.getLogger("skills_di")
Inputs = tuple[dict[str, Any], dict[str, str]]
"""A call's visible arguments as JSON, and where the value of each parameter came from."""


class Log(Protocol):
    """Where runs are recorded. Every store is one."""

    def record(self, entry: LogEntry) -> None: ...


active_log: ContextVar[Log | None] = ContextVar("skills_di.log", default=None)


def checked_log(log: Any) -> Log:
    if not callable(getattr(log, "record", None)):
        require_values(log=log)
        raise DeclarationError("a log is a store, as skills_di.stores.open_store(url) gives, or has `record(entry)`.")
    return log  # type: ignore[no-any-return]


@contextmanager
def log_calls(log: Log) -> Iterator[None]:
    """Record in `log` every run of a tool in the `with` block, whether a model or Python code calls it.

    The block is also a `scope`, so an implicit that is set inside it ends with it.
    """
    scope = current_scope.get()
    log_token = active_log.set(checked_log(log))
    scope_token = current_scope.set(scope.noting_in(Secrets()) if scope.secrets is None else scope)
    try:
        yield
    finally:
        current_scope.reset(scope_token)
        active_log.reset(log_token)


def report(message: str, error: BaseException, secrets: Secrets) -> None:
    """Log a failure with its traceback."""
    if secrets:
        # Handlers would format the exception, or read its frames' variables, with the secrets still in it.
        logger.error("%s\n%s", message, secrets.hide("".join(traceback.format_exception(error))))
    else:
        logger.error("%s", message, exc_info=error)


def describe_inputs(
    blueprint: Blueprint, values: Mapping[str, Any], given_by: str, nodes: Mapping[str, Node]
) -> Inputs:
    sources = dict.fromkeys(blueprint.keywords, "default") | dict.fromkeys(values, given_by)
    try:
        arguments = blueprint.parameters.to_json(values)
    except Exception:  # A value with no JSON form must not cost the whole entry.
        arguments = {}
    return arguments, sources | {parameter: describe_source(node) for parameter, node in nodes.items()}


def new_entry(
    tool: str, version: str, call_id: str, session_id: str | None, inputs: Inputs, result: ToolResult, started: float
) -> LogEntry:
    """For a call that has just ended. `started` is by `time.perf_counter`."""
    duration = time.perf_counter() - started
    error = result.content if result.exception is None else f"{type(result.exception).__name__}: {result.content}"
    return LogEntry(
        time=datetime.now(UTC) - timedelta(seconds=duration),
        tool=tool,
        version=version,
        call_id=call_id,
        session_id=session_id,
        arguments=inputs[0],
        sources=inputs[1],
        output=None if result.is_error else result.content,
        error=error if result.is_error else None,
        duration=duration,
    )


def record(log: Log, entry: LogEntry, blueprint: Blueprint | None, secrets: Secrets) -> None:
    """Write one entry. It blocks, and it never raises: a failing log does not fail a call."""
    try:
        log.record(replace(entry, arguments=secrets.hide_within(entry.arguments)))
        if blueprint is not None and hasattr(log, "record_versions"):
            recorded = getattr(log, "__dict__", {}).setdefault("_skills_di_versions", set())
            if blueprint.version not in recorded:
                log.record_versions([blueprint.version_record])
                recorded.add(blueprint.version)
    except Exception as failure:
        report(f"the log could not record a run of `{entry.tool}`", failure, secrets)


def delete_logs(logs: Iterable[Any], session_id: str, owner: str) -> None:
    """Remove a deleted session's entries from each log. It blocks."""
    for log in {id(log): log for log in logs if log is not None}.values():
        if not hasattr(log, "delete_logs"):
            logger.warning("session %r is deleted, but a log has no `delete_logs`, and keeps its entries", session_id)
        elif _has_session(log, session_id, owner):
            logger.warning("session %r is deleted, but a log has another of that id, and keeps its entries", session_id)
        else:
            log.delete_logs(session_id)


def _has_session(log: Any, session_id: str, owner: str) -> bool:
    try:
        return hasattr(log, "read") and log.read(session_id, owner) is not None
    except ScopeMismatch:
        return True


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
