"""Making one request to the model."""

from collections.abc import Awaitable, Callable
from typing import Any

from skills_di.agent.choice import as_model, vendor_of
from skills_di.agent.runtime import AgentRuntime
from skills_di.events import Event, TextDelta
from skills_di.injection.running.supervision import in_context
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models import Model
from skills_di.models.served.endpoint import model_is_scoped
from skills_di.tools.calling.frame import Frame

Emit = Callable[[Event], None]


def ask_model(
    agent: AgentRuntime, frame: Frame, request: Callable[[], ModelRequest], emit: Emit | None
) -> Awaitable[ModelReply]:
    """Choose the model and ask it, under the frame's scope. The request is made last: choosing may load a secret."""
    choice = agent.model

    def ask(chosen: Any) -> Awaitable[ModelReply]:
        model = as_model(chosen)
        model_is_scoped.set(model is not choice.fixed)
        return _ask(model, frame, request(), emit)

    if choice.fixed is None or choice.loader in frame.scope.entries:
        return choice.setting.load(frame.callers_context(), ask)
    asking = _ask(choice.fixed, frame, request(), emit)
    if not (choice.reads_scope or model_is_scoped.get()):
        return asking
    context = frame.callers_context()
    if model_is_scoped.get():  # This agent is being used by a model that a loader gave.
        context.run(model_is_scoped.set, False)
    return in_context(context, asking)


async def _ask(model: Model, frame: Frame, request: ModelRequest, emit: Emit | None) -> ModelReply:
    on_text = None if emit is None else lambda text: emit(TextDelta(text))
    if frame.tracing is None:
        return await model.reply(request, on_text)
    name = request.config.get("model", model.name)
    attributes = {
        "gen_ai.provider.name": vendor_of(model),
        "gen_ai.request.model": name,
        "gen_ai.conversation.id": frame.session_id,
    }
    with frame.tracing.span("chat", name, frame.context.copy(), attributes) as span:
        reply = await model.reply(request, on_text)
        span.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
        return reply
