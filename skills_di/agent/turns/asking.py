"""Making one request to the model."""

from collections.abc import Callable
from typing import Any

from skills_di.agent.choice import as_model, vendor_of
from skills_di.agent.runtime import AgentRuntime
from skills_di.events import Event, TextDelta
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models.openai.endpoint import model_is_scoped
from skills_di.tools.calling.frame import Frame

Emit = Callable[[Event], None]


async def ask_model(
    agent: AgentRuntime, frame: Frame, request: Callable[[], ModelRequest], emit: Emit | None
) -> ModelReply:
    """Choose the model and ask it, under the frame's scope. The request is made last: choosing may load a secret."""
    choice = agent.model
    on_text = None if emit is None else lambda text: emit(TextDelta(text))

    async def ask(chosen: Any) -> ModelReply:
        model, asked = as_model(chosen), request()
        model_is_scoped.set(model is not choice.fixed)
        if frame.tracing is None:
            return await model.reply(asked, on_text)
        name = asked.config.get("model", model.name)
        attributes = {
            "gen_ai.provider.name": vendor_of(model),
            "gen_ai.request.model": name,
            "gen_ai.conversation.id": frame.session_id,
        }
        with frame.tracing.span("chat", name, frame.context.copy(), attributes) as span:
            reply = await model.reply(asked, on_text)
            span.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
            return reply

    reply: ModelReply = await choice.setting.load(frame.callers_context(), ask)
    return reply
