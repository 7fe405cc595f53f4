"""Making one request to the model."""

from collections.abc import Callable

from skills_di.agent.runtime import AgentRuntime
from skills_di.events import Event, TextDelta
from skills_di.messages import ModelReply, ModelRequest
from skills_di.tools.calling.frame import Frame

Emit = Callable[[Event], None]


async def ask_model(agent: AgentRuntime, frame: Frame, request: ModelRequest, emit: Emit | None) -> ModelReply:
    model = agent.model
    on_text = None if emit is None else lambda text: emit(TextDelta(text))
    if frame.tracing is None:
        return await model.reply(request, on_text)
    name = request.config.get("model", model.name)
    attributes = {
        "gen_ai.provider.name": agent.vendor,
        "gen_ai.request.model": name,
        "gen_ai.conversation.id": frame.session_id,
    }
    with frame.tracing.span("chat", name, frame.context.copy(), attributes) as span:
        reply = await model.reply(request, on_text)
        span.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
        return reply
