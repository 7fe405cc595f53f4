"""Logging the runs of a tool that Python code calls directly."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from skills_di.errors import ToolError
from skills_di.injection.callables.signatures import kind_of
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.running.threads import Outcome, capture, on_thread
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import current_scope
from skills_di.limits import Limits
from skills_di.tools.audit import logs
from skills_di.tools.calling.current import random_call_id
from skills_di.tools.calling.frame import active
from skills_di.tools.kinds.function import read_function
from skills_di.tools.options import Options
from skills_di.tools.results import ToolResult, render

_RESULT_CHARS = Limits().result_chars


def logged(inner: Callable[..., Any], injector: Injector, options: Options) -> Callable[..., Any]:
    """`inner`, which records its runs wherever a log is on."""

    def is_direct() -> bool:
        # The door skips this wrapper, unless the user put another around it. Then the door logs the call itself.
        now = active.get()
        tool = now.blueprint if now and now.is_body else None
        return not (
            tool and tool.options is options and tool.injector and tool.injector.function is not injector.function
        )

    def prepare(log: logs.Log, args: Any, kwargs: Any, outcome: Outcome[Any], started: float) -> Callable[[], None]:
        """What writes the entry, on any thread."""
        scope, now = current_scope.get(), active.get()
        secrets = Secrets(scope.secrets)
        scope.noting_in(secrets).note_bound_secrets()
        try:
            parameters = injector.signature.parameters
            skipped = int(bool(parameters) and parameters[0].name in ("self", "cls"))
            blueprint = read_function(inner, options, skipped)
        except Exception as failure:
            return partial(logs.report, f"the log could not record a run of {injector.subject}", failure, secrets)
        by_position = {p.name: args[p.position] for p in parameters[skipped:] if p.position in range(len(args))}
        plan = capture(injector.plan, scope, Purpose.DIRECT, len(args), kwargs).value
        inputs = logs.describe_inputs(blueprint, by_position | kwargs, "caller", plan.nodes if plan else {})
        session_id, result = now.frame.session_id if now else None, _result(outcome, secrets)
        entry = logs.new_entry(blueprint.name, blueprint.version, random_call_id(), session_id, inputs, result, started)
        return partial(logs.record, log, entry, blueprint, secrets)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (log := logs.active_log.get()) is None or not is_direct():
            return inner(*args, **kwargs)
        started = time.perf_counter()
        outcome = capture(lambda: inner(*args, **kwargs))
        prepare(log, args, kwargs, outcome, started)()
        return outcome.unwrap()

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (log := logs.active_log.get()) is None or not is_direct():
            return await inner(*args, **kwargs)
        started = time.perf_counter()
        try:
            outcome: Outcome[Any] = Outcome(await inner(*args, **kwargs))
        except BaseException as error:
            outcome = Outcome(error=error)
        await on_thread(prepare(log, args, kwargs, outcome, started))
        return outcome.unwrap()

    return async_wrapper if kind_of(injector.function).is_async else wrapper


def _result(outcome: Outcome[Any], secrets: Secrets) -> ToolResult:
    if (error := outcome.error) is not None:
        # Any other exception's text may hold a hidden value.
        text = render(str(error), secrets, _RESULT_CHARS) if isinstance(error, ToolError) else "the tool failed"
        return ToolResult(text, True, exception=error)
    return ToolResult(capture(render, outcome.value, secrets, _RESULT_CHARS).value or "")
