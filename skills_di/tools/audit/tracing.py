"""OpenTelemetry spans in the GenAI conventions. They hold no arguments, results or error text."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context
from typing import Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError


class Tracing:
    def __init__(self, given: Any) -> None:
        """A tracer provider, or that and a meter provider. True, or a missing one, stands for the global one."""
        from skills_di.tools.audit.metrics import Metrics

        with needs_extra("tracing=", "otel"):
            from opentelemetry import context, metrics, trace
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
        self._context, self._trace = context, trace
        providers = given if isinstance(given, tuple) else (given, True)
        if len(providers) != 2:
            raise DeclarationError("tracing= takes True, a tracer provider, or (tracer provider, meter provider).")
        tracers, meters = (None if provider is True else provider for provider in providers)
        self._tracer = trace.get_tracer("skills_di", tracer_provider=tracers)
        self.metrics = Metrics(metrics.get_meter("skills_di", meter_provider=meters))
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def span(self, operation: str, name: str, within: Context, attributes: Mapping[str, Any]) -> Iterator[Any]:
        """A child of the span that is current in `within`. It becomes current there, so pass a copy of a context."""
        span = within.run(
            self._tracer.start_span,
            f"{operation} {name}",
            kind=self._trace.SpanKind.CLIENT if operation == "chat" else self._trace.SpanKind.INTERNAL,
            attributes={"gen_ai.operation.name": operation} | {k: v for k, v in attributes.items() if v is not None},
        )
        within.run(lambda: self._context.attach(self._trace.set_span_in_context(span)))
        try:
            yield span
        except BaseException as error:
            self.fail(span, error)
            raise
        finally:
            span.end()

    def headers_of(self, within: Context) -> dict[str, str]:
        """The span that is current there, in the W3C's form, so that another process can `join` it."""
        headers: dict[str, str] = {}
        within.run(self._propagator.inject, headers)
        return headers

    def join(self, headers: Mapping[str, str], within: Context) -> None:
        within.run(lambda: self._context.attach(self._propagator.extract(headers, self._context.get_current())))

    def call_span(
        self, tool: str, call_id: str, session_id: str | None, within: Context
    ) -> AbstractContextManager[Any]:
        attributes = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.type": "function",
            "gen_ai.conversation.id": session_id,
        }
        return self.span("execute_tool", tool, within, attributes)

    def fail(self, span: Any, error: BaseException | None) -> None:
        span.set_attribute("error.type", "tool_error" if error is None else type(error).__name__)
        span.set_status(self._trace.StatusCode.ERROR)
