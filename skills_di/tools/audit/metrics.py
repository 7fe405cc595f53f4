"""OpenTelemetry's metrics for a GenAI client, with the buckets that its conventions advise."""

from typing import Any

_TOKENS = [4**power for power in range(14)]
_SECONDS = [0.01 * 2**power for power in range(14)]


class Metrics:
    def __init__(self, meter: Any) -> None:
        def histogram(name: str, unit: str, description: str, buckets: list[Any]) -> Any:
            return meter.create_histogram(
                f"gen_ai.client.{name}", unit, description, explicit_bucket_boundaries_advisory=buckets
            )

        self.tokens = histogram("token.usage", "{token}", "The tokens of a request to a model.", _TOKENS)
        self.duration = histogram("operation.duration", "s", "How long a request to a model took.", _SECONDS)
        self.first_chunk = histogram(
            "operation.time_to_first_chunk", "s", "How long a streamed reply took to its first text.", _SECONDS
        )
