"""A turn's side of reviews: sending a call to one, and bringing its outcome to the model."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from skills_di.agent.state import rows
from skills_di.agent.state.journal import CallState, Journal, OpenReview
from skills_di.agent.state.stored import StoredConversation
from skills_di.agent.turns.recorder import Recorder
from skills_di.errors import ToolError
from skills_di.injection.running.threads import Outcome
from skills_di.json_values import to_json_text
from skills_di.messages import Message
from skills_di.records import Review, Row
from skills_di.tools.calling.current import random_call_id
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.results import Paused, ToolResult

WAITS = (
    "This call has not run: it waits for review by someone else, which may take a while. Do not make it again. "
    "When it has been decided, it will appear again in this conversation with its outcome."
)
DECIDED = "[A call that was waiting for review has been decided. Tell me the outcome.]"
"""Stands for the user's message in a turn that `resume` begins."""
OUTCOME_SUBJECTS = ("tool_calls", rows.REVIEW, "messages")
_RAN, _FAILED = "ran", "failed"
"""Statuses of a review whose outcome was rewound. Its `reason` is then the result that the model had read."""


def has_reviewers(recorder: Recorder) -> bool:
    return isinstance(recorder.conversation, StoredConversation) and _group(recorder) is not None


def _group(recorder: Recorder) -> str | None:
    inbox = recorder.first.agent.inbox
    return None if inbox is None else inbox.group_of(recorder.first.frame.identity)


async def send_for_review(recorder: Recorder, call: CallState, paused: Paused) -> None:
    """Its row comes first, so that what reviewers are shown is what will run, even if this is done again."""
    conversation, frame, group = recorder.conversation, recorder.first.frame, _group(recorder)
    assert isinstance(conversation, StoredConversation) and group is not None
    await recorder.commit([rows.review_asked(paused)])
    if (asked := recorder.journal.reviews.get(call.id)) is None:  # Another attempt has already finished the call.
        return
    review = Review(
        id=asked.id,
        tool=asked.tool,
        arguments=asked.arguments,
        version=asked.version,
        policy_reason=asked.why,
        session_id=conversation.id,
        owner=frame.identity.as_json(),
        asked_at=datetime.now(UTC),
    )
    seconds = paused.seconds_within(frame.limits)
    await conversation.write(lambda lease: conversation.backend.add_review(lease, review, group, seconds))
    await recorder.commit([rows.result(call.model_id, ToolResult(WAITS))])


async def withdraw(recorder: Recorder, ids: Collection[str]) -> list[Row]:
    """Take reviews out of the inbox. Once the rows are committed they never run, even if they were approved."""
    conversation = recorder.conversation
    if ids and isinstance(conversation, StoredConversation):
        await conversation.write(lambda lease: conversation.backend.withdraw_reviews(lease, ids))
    return list(map(rows.review_closed, ids))


async def collect_decisions(recorder: Recorder) -> list[Row]:
    """Rows for what reviewers have decided since the last turn."""
    conversation, journal = recorder.conversation, recorder.journal
    waiting = [review.id for review in journal.reviews.values() if review.status == "waiting"]
    waiting = [key for key in waiting if journal.open_call(key) is None]
    if not (waiting and isinstance(conversation, StoredConversation)):
        return []
    found = await conversation.backend.reviews_of(conversation.id, conversation.owner_text, waiting)
    hide = recorder.first.frame.secrets.hide
    return [rows.review_decided(each.id, each.status, hide(each.reason)) for each in found if each.status != "waiting"]


def decided(journal: Journal) -> list[OpenReview]:
    return [review for review in journal.reviews.values() if review.status != "waiting"]


async def call_again(recorder: Recorder, reviews: Sequence[OpenReview]) -> None:
    """Add a reply that makes the calls again. The loop then runs each like any other, unless it gets its result here.

    A result can follow only its own call, so this is the one valid place for an outcome. It is one reply for all,
    since a window always has the latest step.
    """
    calls, made, results = [], [], list[Row]()
    for review in reviews:
        call_id, model_id = f"{review.id}-decided", f"call_{random_call_id()}"
        function = {"name": review.tool, "arguments": to_json_text(review.arguments)}
        calls.append({"id": model_id, "type": "function", "function": function})
        made += [
            rows.call(call_id, model_id, review.tool, review.arguments, review.version),
            rows.review_called(review, call_id),
        ]
        if review.status != "approved":
            results += [await _result_for(recorder, review, call_id, model_id), rows.review_closed(review.id)]
    reply: Message = {"role": "assistant", "content": None, "tool_calls": calls}
    await recorder.commit([rows.message(reply), *made, *results])


async def _result_for(recorder: Recorder, review: OpenReview, call_id: str, model_id: str) -> Row:
    if review.status in (_RAN, _FAILED):
        return rows.result(model_id, ToolResult(review.reason, review.status == _FAILED))
    why = f"was denied by its reviewer. {review.reason}" if review.status == "denied" else f"{review.status}."
    error = ToolError(f"The call was denied, and did not run: the request for review {why}".rstrip())
    attempt = Attempt(call_id, review.tool, review.arguments, review.version, Outcome(error=error))
    return await recorder.settle(model_id, attempt)


def outcomes_to_retell(dropped: Iterable[Row], keep: int) -> list[Row]:
    """For a rewind that keeps a call which went to review, and drops its outcome. Nothing runs again."""
    call: dict[str, Any] = {}
    told: dict[str, OpenReview] = {}
    retold = []
    for subject, data in dropped:
        if subject == "tool_calls":
            call = data
        elif subject == rows.REVIEW and data["event"] == "called" and data["after"] <= keep:
            shown = {name: call[name] for name in ("tool", "arguments", "version")}
            told[call["call_id"]] = OpenReview(data["id"], **shown, frozen={}, why="", route=[], after=data["after"])
        elif subject == rows.REVIEW and data["event"] == "postponed":
            told = {key: review for key, review in told.items() if review.id != data["id"]}
        elif subject == "messages" and (review := told.pop(data.get("tool_call_id", ""), None)) is not None:
            status = _FAILED if "is_error" in data else _RAN
            retold.append(rows.review_reopened(review._replace(status=status, reason=data["content"])))
    return retold
