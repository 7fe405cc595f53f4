"""The rules for a usable reply, whichever model gave it."""

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply
from skills_di.models.dialects import CUT_OFF, FAILED, FILTERED

_REPLY = "_empty_reply"


def model_call(id: object, name: object, arguments: object) -> ModelCall:
    """A call as it came. The session can repair its id and arguments, but not a missing name."""
    if not (name and isinstance(name, str)):
        raise ModelError("the reply is malformed: a tool call has no name.")
    return ModelCall(id if isinstance(id, str) else "", name, arguments)


def count(usage: object, *path: str) -> int:
    """A number of tokens. One that is missing or senseless is 0: it is no reason to lose a reply."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return usage if type(usage) is int and usage > 0 else 0


def label(value: object) -> str | None:
    """An id, a name or a reason from a reply, if it is one that can be stored and shown."""
    return value if isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable() else None


def is_cut_off(finish_reason: str | None, refusal: str = "") -> bool:
    """True if a token limit ended the reply. Raises `ModelError` if it ended in a way that leaves nothing to use."""
    # Gemini puts its own reason after a colon.
    word = (finish_reason or "").partition(":")[0].lower()
    if refusal:
        raise ModelError(f"the model refused: {refusal}")
    if word in FILTERED:
        raise ModelError("a content filter stopped the reply.")
    if word in FAILED:
        raise ModelError(f"the server gave up before the reply was complete ({finish_reason}).")
    return word in CUT_OFF


def check_not_empty(reply: ModelReply) -> None:
    if not reply.calls and not reply.text.strip():
        limit = " The token limit was reached first: raise max_tokens." if reply.truncated else ""
        raise about_reply(ModelError(f"the reply has neither text nor tool calls.{limit}"), reply)


def about_reply(error: ModelError, reply: ModelReply | None) -> ModelError:
    """Keep an empty reply with its error: it was billed, and a turn may want to ask again."""
    vars(error)[_REPLY] = reply
    return error


def reply_behind(error: BaseException) -> ModelReply | None:
    reply: ModelReply | None = vars(error).get(_REPLY)
    return reply
