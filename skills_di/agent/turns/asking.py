"""Making one request to a model."""

import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from skills_di.agent.choice import ModelChoice, as_model
from skills_di.agent.state import rows
from skills_di.agent.turns.speaker import Speaker
from skills_di.agent.turns.telemetry import traced_reply
from skills_di.errors import SkillsError
from skills_di.injection.running.supervision import in_context
from skills_di.injection.secrets import Secrets
from skills_di.messages import ModelReply, ModelRequest, Usage
from skills_di.models import Fallback, Model
from skills_di.models.fallback import reply_through
from skills_di.models.protocol import OnText
from skills_di.models.replies import bill_of
from skills_di.models.served.endpoint import model_is_scoped
from skills_di.timestamps import timestamp

_NOTHING = Usage()
_LONGEST_ERROR = 2000


def ask_model(
    speaker: Speaker, choice: ModelChoice, request: Callable[[], ModelRequest], on_text: OnText | None
) -> Awaitable[ModelReply]:
    """Choose the model and ask it, under the speaker's scope. The request is made last: choosing may load a secret."""
    frame = speaker.frame
    if speaker.meter.is_watched:
        speaker.meter.check()
    if choice.fixed is None or choice.loader in frame.scope.entries:

        def ask(chosen: Any) -> Awaitable[ModelReply]:
            model = as_model(chosen)
            model_is_scoped.set(model is not choice.fixed)
            return _ask_members(speaker, model, request(), on_text)

        return choice.setting.load(frame.callers_context(), ask)
    asking = _ask_members(speaker, choice.fixed, request(), on_text)
    if not (choice.reads_scope or model_is_scoped.get()):
        return asking
    context = frame.callers_context()
    if model_is_scoped.get():  # This agent is being used by a model that a loader gave.
        context.run(model_is_scoped.set, False)
    return in_context(context, asking)


def _ask_members(
    speaker: Speaker, model: Model, request: ModelRequest, on_text: OnText | None
) -> Coroutine[Any, Any, ModelReply]:
    if isinstance(model, Fallback):
        return reply_through(model, request, on_text, partial(_ask, speaker))
    return _ask(speaker, model, request, on_text)


async def _ask(speaker: Speaker, model: Model, request: ModelRequest, on_text: OnText | None) -> ModelReply:
    """Each request that is really made passes here once, whatever comes of it."""
    frame, meter, began, clock = speaker.frame, speaker.meter, timestamp(time.time_ns()), time.perf_counter()
    name = request.config.get("model") or str(getattr(model, "name", type(model).__name__))
    usage = error = None
    try:
        if frame.tracing is None:
            reply = await model.reply(request, on_text)
        else:
            reply = await traced_reply(frame, name, model, request, on_text)
        usage = reply.usage
    except BaseException as failure:
        error = f"{type(failure).__name__}: {text_of(failure, frame.secrets)}".removesuffix(": ")
        if (bill := bill_of(failure)) is not None:
            usage = bill.usage
        raise
    finally:
        row = rows.model_request(name, speaker.agent.name, began, time.perf_counter() - clock, usage or _NOTHING, error)
        meter.note(row, usage)
        if meter.is_watched:
            await meter.announce(row)
    return reply


def text_of(error: BaseException, secrets: Secrets) -> str:
    """What may be stored of an error. Only our own errors' text is known to hold no hidden value."""
    return secrets.hide(str(error))[:_LONGEST_ERROR] if isinstance(error, SkillsError) else ""
