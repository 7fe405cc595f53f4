"""The span and the metrics of one request to a model."""

import time
from typing import Any

from skills_di.agent.choice import server_of, vendor_of
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models import Model
from skills_di.models.protocol import OnText
from skills_di.tools.calling.frame import Frame


async def traced_reply(
    frame: Frame, name: str, model: Model, request: ModelRequest, on_text: OnText | None
) -> ModelReply:
    assert frame.tracing is not None
    metrics, began = frame.tracing.metrics, time.perf_counter()
    labels = _labels(name, model)
    first_text: float | None = None

    def timed(text: str) -> None:
        nonlocal first_text
        assert on_text is not None
        if first_text is None:
            first_text = time.perf_counter() - began
        on_text(text)

    # A metric has a series for each set of labels, so the session's id is the span's alone.
    attributes = labels | {"gen_ai.conversation.id": frame.session_id}
    with frame.tracing.span("chat", name, frame.context.copy(), attributes) as span:
        try:
            reply = await model.reply(request, None if on_text is None else timed)
        except BaseException as error:
            metrics.duration.record(time.perf_counter() - began, labels | {"error.type": type(error).__name__})
            raise
        span.set_attributes(_known(_described(reply) | {"gen_ai.response.time_to_first_chunk": first_text}))
    labels |= _known({"gen_ai.response.model": reply.model})
    metrics.duration.record(time.perf_counter() - began, labels)
    metrics.tokens.record(reply.usage.input_tokens, labels | {"gen_ai.token.type": "input"})
    metrics.tokens.record(reply.usage.output_tokens, labels | {"gen_ai.token.type": "output"})
    if first_text is not None:
        metrics.first_chunk.record(first_text, labels)
    return reply


def _labels(name: str, model: Model) -> dict[str, Any]:
    labels: dict[str, Any] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": vendor_of(model),
        "gen_ai.request.model": name,
    }
    if (server := server_of(model)) is not None:
        labels["server.address"], labels["server.port"] = server
    return labels


def _described(reply: ModelReply) -> dict[str, Any]:
    usage = reply.usage
    return {
        "gen_ai.response.id": reply.id,
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": reply.finish_reason and [reply.finish_reason],
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
