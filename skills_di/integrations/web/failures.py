"""What a browser is told of an error. An error's own text may name hosts, keys or code, so it is only logged."""

from typing import NamedTuple

from skills_di.agent.hosting import OutOfStep
from skills_di.errors import LimitExceeded, ModelError, ScopeMismatch, SessionConflict, StoreError, TurnInterrupted


class Failure(NamedTuple):
    status: int
    code: str
    text: str


INTERNAL = Failure(500, "internal", "Something went wrong on the server.")
_KNOWN = {
    SessionConflict: Failure(409, "busy", "This chat is busy with another answer. Wait for it, or stop it."),
    ScopeMismatch: Failure(403, "forbidden", "This chat belongs to someone else."),
    LimitExceeded: Failure(429, "limit", "A limit was reached, so the answer was not finished."),
    ModelError: Failure(502, "model", "The model gave no answer. Try again."),
    StoreError: Failure(503, "unavailable", "The chat cannot be read or saved just now. Try again."),
    TurnInterrupted: Failure(503, "interrupted", "The answer was interrupted. Try again."),
}


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, OutOfStep):
        return Failure(409, "out_of_step", str(error))
    return next((failure for kind, failure in _KNOWN.items() if isinstance(error, kind)), INTERNAL)
