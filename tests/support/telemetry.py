"""OpenTelemetry providers that keep what they are given."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Telemetry:
    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.providers = TracerProvider(), MeterProvider([self._reader])
        self.providers[0].add_span_processor(SimpleSpanProcessor(self._exporter))

    def spans(self, name=None):
        return [span for span in self._exporter.get_finished_spans() if name in (None, span.name)]

    def points(self, name):
        [resource] = self._reader.get_metrics_data().resource_metrics
        metrics = [each for scope in resource.scope_metrics for each in scope.metrics]
        return [point for each in metrics if each.name == f"gen_ai.client.{name}" for point in each.data.data_points]
