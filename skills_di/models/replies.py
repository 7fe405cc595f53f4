"""The rules for a usable reply, whichever model gave it."""

from typing import NamedTuple

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, Usage
from skills_di.models.dialects import CUT_OFF, FAILED, FILTERED

_BILL = "_bill"


def model_call(id: object, name: object, arguments: object) -> ModelCall:
    """A call as it came. The session can repair its id and arguments, but not a missing name."""
    if not (name and isinstance(name, str)):
        raise ModelError("the reply is malformed: a tool call has no name.")
    return ModelCall(id if isinstance(id, str) else "", name, arguments)


def tokens(value: object) -> int:
    """A number of tokens. One that is missing or senseless is 0: it is no reason to lose a reply."""
    return value if type(value) is int and value > 0 else 0


def count(usage: object, *path: str) -> int:
    """The `tokens` under these keys."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return tokens(usage)


def label(value: object) -> str | None:
    """An id, a name or a reason from a reply, if it is one that can be stored and shown."""
    return value if isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable() else None


def is_cut_off(finish_reason: str | None, usage: Usage, refusal: str = "") -> bool:
    """True if a token limit ended the reply. Raises `ModelError` if it ended in a way that leaves nothing to use."""
    # Gemini puts its own reason after a colon.
    word = (finish_reason or "").partition(":")[0].lower()
    if refusal:
        raise billed(ModelError(f"the model refused: {refusal}"), usage)
    if word in FILTERED:
        raise billed(ModelError("a content filter stopped the reply."), usage)
    if word in FAILED:
        raise billed(ModelError(f"the server gave up before the reply was complete ({finish_reason})."), usage)
    return word in CUT_OFF


def check_not_empty(reply: ModelReply) -> None:
    if not reply.calls and not reply.text.strip():
        limit = " The token limit was reached first: raise max_tokens." if reply.truncated else ""
        error = ModelError(f"the reply has neither text nor tool calls.{limit}")
        raise billed(error, reply.usage, was_silent=not reply.truncated)


class Bill(NamedTuple):
    """What a server charged for a reply that ended in an error."""

    usage: Usage
    was_silent: bool
    """The model chose to say nothing, so a turn may want to ask again."""


def billed(error: ModelError, usage: Usage, *, was_silent: bool = False) -> ModelError:
    """The same error, with these tokens added to its bill."""
    earlier = bill_of(error) or Bill(Usage(), False)
    vars(error)[_BILL] = Bill(earlier.usage + usage, earlier.was_silent or was_silent)
    return error


def bill_of(error: BaseException) -> Bill | None:
    bill: Bill | None = vars(error).get(_BILL)
    return bill
