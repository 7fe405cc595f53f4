"""Logging the runs of a tool that Python code calls directly."""

import time
from collections.abc import Callable
from typing import Any

from skills_di.errors import ToolError
from skills_di.injection.callables.signatures import kind_of
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.running.threads import Outcome, capture, on_thread
from skills_di.injection.state import current_scope
from skills_di.limits import Limits
from skills_di.tools.audit import logs
from skills_di.tools.calling.current import active, new_call_id
from skills_di.tools.kinds.function import blueprint_of
from skills_di.tools.options import Options
from skills_di.tools.results import ToolResult, render

_RESULT_CHARS = Limits().result_chars


def logged(inner: Callable[..., Any], injector: Injector, options: Options) -> Callable[..., Any]:
    """`inner`, which records its runs wherever a log is on."""

    def wanted() -> bool:
        # A toolbox reaches this wrapper only through someone else's, and records that call itself.
        now = active.get()
        running = now and now.blueprint
        return not (running and running.options is options and running.injector.function is not injector.function)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (log := logs.active_log.get()) is None or not wanted():
            return inner(*args, **kwargs)
        write = _writer(log, inner, injector, options, args, kwargs)
        outcome = capture(lambda: inner(*args, **kwargs))
        write(outcome, time.perf_counter())
        return outcome.unwrap()

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (log := logs.active_log.get()) is None or not wanted():
            return await inner(*args, **kwargs)
        write = _writer(log, inner, injector, options, args, kwargs)
        try:
            outcome: Outcome[Any] = Outcome(await inner(*args, **kwargs))
        except BaseException as error:
            outcome = Outcome(error=error)
        await on_thread(write, outcome, time.perf_counter())
        return outcome.unwrap()

    return async_wrapper if kind_of(injector.function).is_async else wrapper


def _writer(
    log: logs.Log,
    inner: Callable[..., Any],
    injector: Injector,
    options: Options,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Callable[[Outcome[Any], float], None]:
    scope, now, started = current_scope.get(), active.get(), time.perf_counter()

    def write(outcome: Outcome[Any], ended: float) -> None:
        scope.note_bound_secrets()
        secrets = {*(scope.secrets or ()), *(scope.agent.secrets if scope.agent else ())}
        try:
            parameters = injector.signature.parameters
            bound = int(bool(parameters) and parameters[0].name in ("self", "cls"))
            values = {
                p.name: args[p.position]
                for p in parameters[bound:]
                if p.position is not None and p.position < len(args)
            } | kwargs
            plan = capture(injector.plan, scope, Purpose.DIRECT, len(args), kwargs).value
            blueprint = blueprint_of(inner, options, bound)
        except Exception as failure:
            logs.report(f"the log could not record a run of {injector.subject}", failure, secrets)
            return
        logs.record(
            log,
            blueprint,
            call_id=new_call_id(),
            session_id=now.frame.session_id if now else None,
            values=values,
            given_by="caller",
            nodes=plan.nodes if plan else {},
            result=_result(outcome, secrets),
            started=started,
            ended=ended,
            secrets=secrets,
        )

    return write


def _result(outcome: Outcome[Any], secrets: set[str]) -> ToolResult:
    if (error := outcome.error) is not None:
        # Any other exception's text may hold a hidden value.
        text = render(str(error), secrets, _RESULT_CHARS) if isinstance(error, ToolError) else "the tool failed"
        return ToolResult(text, True, exception=error)
    text = capture(render, outcome.value, secrets, _RESULT_CHARS).value or ""
    return ToolResult(text)
