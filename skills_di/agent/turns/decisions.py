"""The owner's decisions on calls that wait, at any depth."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from skills_di.agent.state import rows
from skills_di.agent.state.journal import CallState, Journal
from skills_di.agent.turns.recorder import Recorder, settled
from skills_di.errors import ToolError, UsageError
from skills_di.injection.running.threads import Outcome
from skills_di.limits import Limits
from skills_di.messages import ToolCall
from skills_di.records import Row
from skills_di.tools.calling.policy import denial
from skills_di.tools.results import interrupted, result_of

EXPIRED = "The request for approval expired."


class Waiting(NamedTuple):
    around: Sequence[CallState]
    """The calls to other agents that it is inside, outermost first."""
    call: CallState

    def placed(self, row: Row) -> Row:
        for outer in reversed(self.around):
            row = rows.inside(outer, row)
        return row

    def has_expired(self, limits: Limits) -> bool:
        question, asked_at = self.call.question, self.call.asked_at
        if asked_at is None or question is None or question.call.needs_result:
            return False
        seconds = question.seconds_within(limits)
        return seconds is not None and (datetime.now(UTC) - datetime.fromisoformat(asked_at)).total_seconds() > seconds


def all_waiting(journal: Journal) -> list[Waiting]:
    return [Waiting(*found) for found in journal.asked()]


def pending(journal: Journal, limits: Limits) -> list[ToolCall]:
    """The calls that may still be decided."""
    live = (each.call for each in all_waiting(journal) if not each.has_expired(limits))
    return [call.question.call for call in live if call.question]


def find_waiting(journal: Journal, call_id: str, needs_result: bool | None) -> Waiting:
    found = next((each for each in all_waiting(journal) if each.call.id == call_id), None)
    if found is None or (question := found.call.question) is None:
        raise UsageError(f"no call {call_id!r} is pending in this session: it is unknown, or already decided.")
    if needs_result not in (None, question.call.needs_result):
        wants = "approval: use approve or deny" if needs_result else "its result: use supply or deny"
        raise UsageError(f"the call {call_id!r} to `{found.call.tool}` waits for {wants}.")
    return found


async def denial_row(recorder: Recorder, waiting: Waiting, reason: str) -> Row:
    call, error = waiting.call, denial(reason)
    if call.starts:
        error = ToolError(f"{interrupted(writes=True)} It was denied, and was not run again. {reason}".rstrip())
    return waiting.placed(await recorder.settle(call.model_id, settled(call, Outcome(error=error))))


async def supplied_row(recorder: Recorder, waiting: Waiting, result: Any) -> Row:
    frame, call = recorder.first.frame, waiting.call
    try:
        result_of(result, frame.secrets, frame.limits)
    except ValueError as error:
        raise no_json_form(result) from error
    except ToolError as error:
        raise UsageError(str(error)) from None
    return waiting.placed(await recorder.settle(call.model_id, settled(call, Outcome(result))))


async def expiry_rows(recorder: Recorder) -> list[Row]:
    expired = (each for each in all_waiting(recorder.journal) if each.has_expired(recorder.first.frame.limits))
    return [await denial_row(recorder, each, EXPIRED) for each in expired]


def no_json_form(result: object) -> UsageError:
    return UsageError(f"a result must be text or have a JSON form, and a {type(result).__name__} has none.")
