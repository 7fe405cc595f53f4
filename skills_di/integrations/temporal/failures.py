"""Carrying errors through Temporal: their types survive, and their causes stay on the worker."""

from collections.abc import Collection
from datetime import timedelta

from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory, CancelledError

from skills_di import errors
from skills_di.errors import MissingExtra, ModelError, SessionConflict, SkillsError, StoreError
from skills_di.injection.secrets import hide
from skills_di.tools.audit.logs import report

_LONGEST_MESSAGE = 10_000


def to_failure(error: Exception, secrets: Collection[str] = (), retry_after: float | None = None) -> ApplicationError:
    """What may be recorded of an error. Raise it outside any handler, or Temporal records the error too, as its cause.

    Temporal tries again only if the store failed or, given `retry_after`, if another writer holds the session.
    """
    if isinstance(error, StoreError) or not isinstance(error, SkillsError):
        # Its text may hold a connection string or a hidden value.
        report("a step of a turn failed", error, secrets)
        retry = isinstance(error, StoreError)
        message = f"a worker failed with {type(error).__name__}. The worker's log has the details."
        return ApplicationError(message, type="StoreError" if retry else "SkillsError", non_retryable=not retry)
    delay = timedelta(seconds=retry_after) if retry_after and isinstance(error, SessionConflict) else None
    return ApplicationError(
        hide(str(error), secrets)[:_LONGEST_MESSAGE],
        error.status if isinstance(error, ModelError) else None,
        type=next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__),
        non_retryable=delay is None,
        next_retry_delay=delay,
        category=ApplicationErrorCategory.BENIGN,
    )


def from_failure(failure: BaseException | None) -> SkillsError:
    """The error that a failed workflow or activity stands for."""
    if isinstance(failure, ActivityError):
        failure = failure.cause
    if not (isinstance(failure, ApplicationError) and failure.type in errors.__all__):
        what = "was cancelled" if isinstance(failure, CancelledError) else f"was given up ({failure})"
        return SkillsError(f"the turn's workflow {what}. The session can go on, with resume() or answer(text).")
    kind: type[SkillsError] = getattr(errors, str(failure.type))
    if issubclass(kind, ModelError):
        return kind(failure.message, *failure.details)
    # These two are not made from a message, and here they are no call to action for the client's own process.
    return SkillsError(failure.message) if kind in (MissingExtra, errors.ApprovalRequired) else kind(failure.message)
