"""Choosing how much of a history the model is sent."""

from collections.abc import Sequence

from skills_di.agent.state.journal import Journal
from skills_di.agent.state.transcript import is_question, size_of
from skills_di.limits import Limits
from skills_di.messages import Message

_FEWEST_TO_STEP = 8
"""A window of fewer messages has no room to spare for stepping."""


def is_loaded(journal: Journal, limits: Limits) -> bool:
    """True if no message that is still in the store could be part of the window."""
    transcript = journal.transcript
    if transcript.skipped == 0 or transcript.skipped > journal.turn_start:
        return transcript.skipped == 0
    if limits.history_messages is not None and len(journal.messages) >= limits.history_messages:
        return True
    chars = 0
    return limits.history_chars is not None and any(
        (chars := chars + size_of(message)) > limits.history_chars for message in reversed(journal.messages)
    )


def window_start(journal: Journal, limits: Limits, *, always_steps: bool = False) -> int:
    """The index at which the window begins: the latest whole turns that fit, or the latest steps of a longer turn.

    A prompt cache needs the window to begin at the same message from one request to the next. So once it is full, it
    drops half of its limit at a time. Where it begins follows from the messages alone, and is the same in any process.
    """
    count, chars = limits.history_messages, limits.history_chars
    if count is None and chars is None:
        return 0
    if (fullest := _earliest(journal, count, chars)) == 0:
        return 0
    if count is not None and (always_steps or count >= _FEWEST_TO_STEP):
        count = _stepped(len(journal.transcript), count)
    if chars is not None:
        chars = _stepped(journal.transcript.chars, chars)
    start = _earliest(journal, count, chars)
    if fullest >= journal.turn_start or start < journal.turn_start:
        return start
    # The turn before this one fits, and is worth more than the cache.
    earlier = journal.transcript.since(fullest)[: journal.turn_start - fullest]
    return fullest + max(n for n, message in enumerate(earlier) if n == 0 or is_question(message))


def window(journal: Journal, start: int) -> Sequence[Message]:
    """The messages from `start` on, and the turn's question even if it comes before that."""
    messages = journal.transcript.since(start)
    return [journal.turn_messages[0], *messages] if start > journal.turn_start else messages


def _stepped(total: int, limit: int) -> int:
    """What is left of the total once enough halves of the limit have been dropped."""
    return total if total <= limit else limit - (limit - total) % max(limit // 2, 1)


def _earliest(journal: Journal, most_messages: int | None, most_chars: int | None) -> int:
    """A call is never parted from its result, and the question and at least one step are always sent."""
    messages, skipped, turn_start = journal.messages, journal.transcript.skipped, journal.turn_start
    count, chars = 1, 0 if most_chars is None else size_of(messages[turn_start - skipped])
    start = None
    for index in range(len(journal.transcript) - 1, skipped - 1, -1):
        message = messages[index - skipped]
        if index != turn_start:
            count, chars = count + 1, 0 if most_chars is None else chars + size_of(message)
        is_full = (most_messages is not None and count > most_messages) or chars > (most_chars or 0)
        if start is not None and is_full:
            break
        if index == 0 or (message["role"] != "tool" if index >= turn_start else is_question(message)):
            start = index
    assert start is not None
    return start
