"""Carrying errors through Temporal: their types survive, and their causes stay on the worker."""

import asyncio
from datetime import timedelta

from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory, CancelledError

from skills_di import errors
from skills_di.agent.hosting import interruption
from skills_di.errors import MissingExtra, ModelError, SessionConflict, SkillsError, StoreError
from skills_di.integrations.temporal.wire import Failure
from skills_di.tools.hosting import logger

_LONGEST_MESSAGE = 10_000


def to_failure(error: Exception, retry_after: float | None = None) -> ApplicationError:
    """What may be recorded of an error. Raise it outside any handler, or Temporal records the error too, as its cause.

    The turn's frame has already taken any secret out of it. Temporal tries again only if the store failed
    or, given `retry_after`, if another writer holds the session.
    """
    if isinstance(error, StoreError) or not isinstance(error, SkillsError):
        # Its text may hold a connection string or a hidden value.
        logger.error("a step of a turn failed", exc_info=error)
        retry = isinstance(error, StoreError)
        message = f"a worker failed with {type(error).__name__}. The worker's log has the details."
        return ApplicationError(message, type="StoreError" if retry else "SkillsError", non_retryable=not retry)
    delay = timedelta(seconds=retry_after) if retry_after and isinstance(error, SessionConflict) else None
    return ApplicationError(
        str(error)[:_LONGEST_MESSAGE],
        error.status if isinstance(error, ModelError) else None,
        type=next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__),
        non_retryable=delay is None,
        next_retry_delay=delay,
        category=ApplicationErrorCategory.BENIGN,
    )


def described(error: SkillsError) -> Failure:
    """A turn's error as data. The text of a store's error may hold a connection string, so it does not travel."""
    message = "the store failed." if isinstance(error, StoreError) else str(error)[:_LONGEST_MESSAGE]
    return Failure(error=type(error).__name__, message=message, status=getattr(error, "status", None))


def from_failure(failure: BaseException | None) -> SkillsError:
    """The error that a failed workflow or activity stands for."""
    if isinstance(failure, ActivityError):
        failure = failure.cause
    if isinstance(failure, SkillsError):
        return failure
    if not (isinstance(failure, ApplicationError) and failure.type in errors.__all__):
        is_cancelled = isinstance(failure, CancelledError | asyncio.CancelledError)
        return interruption("its workflow was cancelled" if is_cancelled else f"its workflow was given up ({failure})")
    kind: type[SkillsError] = getattr(errors, str(failure.type))
    if issubclass(kind, ModelError):
        return kind(failure.message, *failure.details)
    # These two take other arguments than a message, and their advice would be wrong in the client's process.
    return SkillsError(failure.message) if kind in (MissingExtra, errors.ApprovalRequired) else kind(failure.message)
