"""A turn's side of reviews: sending a call to one, and bringing its outcome to the model."""

from collections.abc import Collection
from datetime import UTC, datetime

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
        why=asked.why,
        session_id=conversation.id,
        owner=frame.identity.as_json(),
        asked_at=datetime.now(UTC),
    )
    seconds = frame.limits.approval_seconds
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


async def call_again(recorder: Recorder, review: OpenReview) -> None:
    """Add a reply that makes the call again. The loop then runs it like any other, unless it is given its denial here.

    A result can follow only its own call, so this is the one valid place for the outcome.
    """
    call_id, model_id = f"{review.id}-decided", f"call_{random_call_id()}"
    function = {"name": review.tool, "arguments": to_json_text(review.arguments)}
    call = {"id": model_id, "type": "function", "function": function}
    reply: Message = {"role": "assistant", "content": None, "tool_calls": [call]}
    new = [
        rows.message(reply),
        rows.call(call_id, model_id, review.tool, review.arguments, review.version),
        rows.review_called(review.id, call_id),
    ]
    if review.status != "approved":
        why = f"was denied by its reviewer. {review.reason}" if review.status == "denied" else f"{review.status}."
        error = ToolError(f"The call was denied, and did not run: the request for review {why}".rstrip())
        attempt = Attempt(call_id, review.tool, review.arguments, review.version, Outcome(error=error))
        new += [await recorder.settle(model_id, attempt), rows.review_closed(review.id)]
    await recorder.commit(new)
