"""`Dialogue`: a session for a front end, whose requests may come twice, late or from two tabs at once."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from skills_di.agent.exchanges import Exchange, latest_exchange, read_exchanges, unlabelled_id
from skills_di.agent.following import follow
from skills_di.agent.loop import Status
from skills_di.agent.session import Session, conversation_of, start_prefaced
from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.running import interruption
from skills_di.agent.state.transcript import is_question
from skills_di.agent.turns import decisions, reviews
from skills_di.agent.turns.questions import Question
from skills_di.agent.turns.rewinding import rewind_rows
from skills_di.agent.turns.turn import Opening, Turn
from skills_di.errors import SessionConflict
from skills_di.events import Event
from skills_di.records import Row
from skills_di.stores.backend import Placed
from skills_di.tools.calling.current import random_call_id

_NOTHING_NEW = "The request has no new message, and nothing is left to go on with."


class OutOfStep(SessionConflict):
    """A request does not fit the session as it is now, and changed nothing. Its text is for the user."""


class Verdict(NamedTuple):
    call_id: str
    approved: bool
    reason: str = ""


class Telling(NamedTuple):
    """A reply that is being made."""

    exchange: Exchange
    """What had happened before `events`."""
    events: AsyncIterator[Event]


class Dialogue:
    """Each request is checked and applied under the lease of the turn that it starts.

    One that finds a turn running raises `SessionConflict`, and does not wait.
    """

    __slots__ = ("session",)

    def __init__(self, session: Session) -> None:
        self.session = session

    async def ask(self, id: str, question: Question, *, again: bool = False, run: str | None = None) -> Telling:
        """Start a turn, and keep the id that the front end gave its question.

        Args:
            again: If the session has a question with this id, rewind to it. Otherwise that is a repeated request.
            run: The front end's id for this request, by which a repeated one is known even with `again`.
        """
        exchange = Exchange(id, random_call_id())

        async def preface(turn: Turn) -> Opening:
            conversation, rewind = turn.conversation, list[Row]()
            labels = await _labels(conversation, id)
            if labels and (not again or (run is not None and any(row.data["run"] == run for _, row in labels))):
                raise OutOfStep("This message has already been received.")
            if again and (position := _position_of(conversation, id, labels)) is not None:
                rewind = await rewind_rows(turn.recorder, await _turns_since(conversation, position))
            return Opening(rewind, [rows.label(id, exchange.reply_id, run)])

        return Telling(exchange, (await start_prefaced(self.session, question, preface)).read())

    async def go_on(self, verdicts: Sequence[Verdict] = ()) -> Telling:
        """Record the decisions and resume. With none, resume a turn that failed, or tell the outcome of a review."""
        conversation = await conversation_of(self.session)
        if conversation.journal.is_over and not conversation.journal.reviews:
            raise OutOfStep(_NOTHING_NEW)
        found: list[Exchange] = []

        async def preface(turn: Turn) -> Opening:
            recorder = turn.recorder
            if (exchange := await latest_exchange(recorder.conversation)) is None:
                raise OutOfStep(_NOTHING_NEW)
            found.append(exchange)
            if verdicts:
                await _decide(turn, verdicts)
            elif recorder.journal.is_over:
                if not (reviews.decided(recorder.journal) or await reviews.collect_decisions(recorder)):
                    raise OutOfStep("No review has been decided yet.")
                exchange.begin_turn()
            elif decisions.pending(recorder.journal, recorder.first.frame.limits):
                raise OutOfStep("A call waits for a decision, and the request has none.")
            return Opening()

        feed = await start_prefaced(self.session, None, preface)
        # The feed of a resumed turn begins with what the exchange already has.
        return Telling(found[0], feed.read(len(found[0].events) - found[0].last_turn))

    async def rejoin(self, *, paused: bool = False) -> Telling | None:
        """The reply that is being made in any process, from its start. With `paused`, also one that waits."""
        conversation, is_running = await self._look()
        if not (is_running or (paused and conversation.journal.pending())):
            return None
        events, turns = follow(conversation, None), conversation.journal.turns
        if (exchange := await latest_exchange(conversation)) is None:
            return None
        if conversation.journal.turns != turns:  # Another turn began while the rows were being read.
            return await self.rejoin(paused=paused)
        del exchange.events[exchange.last_turn :]
        return Telling(exchange, events)

    async def history(self) -> list[Exchange]:
        conversation, is_running = await self._look()
        journal = conversation.journal
        is_paused, is_over = bool(journal.pending()), journal.is_over
        pending = decisions.pending(journal, conversation.runtime.limits)
        if exchanges := await read_exchanges(conversation):
            last = exchanges[-1]
            last.is_running, last.pending = is_running, pending
            if not (is_running or is_over or is_paused):
                last.error = last.error or interruption("no process is running it")
        return exchanges

    async def knows(self, id: str) -> bool:
        """True if a question with this id has been received."""
        conversation = await conversation_of(self.session)
        return bool(await _labels(conversation, id)) or _position_of(conversation, id, []) is not None

    async def _look(self) -> tuple[AgentConversation, bool]:
        """The conversation, and whether a turn is running in it."""
        conversation = await conversation_of(self.session)
        while not conversation.journal.is_over:
            position = conversation.journal.position
            if await conversation.is_running():
                return conversation, True
            await conversation.refresh()  # It may have committed more, and let go, since the last look.
            if conversation.journal.position == position:
                break
        return conversation, False


async def _labels(conversation: AgentConversation, id: str) -> list[Placed]:
    """Those that were rewound too."""
    return await conversation.search([rows.LABEL], name=id)


def _position_of(conversation: AgentConversation, id: str, labels: list[Placed]) -> int | None:
    """Of the row of the question with this id. None if there never was one."""
    if labels:
        return labels[-1][0] - 1
    digits = id.rpartition("-")[2]
    if digits.isdecimal() and id == unlabelled_id(int(digits)) and int(digits) < conversation.journal.position:
        return int(digits)
    return None


async def _turns_since(conversation: AgentConversation, position: int) -> int:
    while (transcript := conversation.journal.transcript).skipped and transcript.unread > position:
        await conversation.load_earlier()
    later = {index: place for index, place in transcript.places.items() if place >= position}
    if position not in later.values():
        raise OutOfStep("This message is no longer in the chat.")
    return sum(is_question(transcript.messages[index - transcript.skipped]) for index in later)


async def _decide(turn: Turn, verdicts: Sequence[Verdict]) -> None:
    """A decision on a call that does not wait changes nothing. One that comes too late leaves the call to expire."""
    # Decisions come before the turn is resumed, so they are kept out of its feed.
    recorder, journal, limits = turn.recorder.without_feed(), turn.journal, turn.frame.limits
    given = {verdict.call_id: verdict for verdict in verdicts}
    if any(given[verdict.call_id].approved != verdict.approved for verdict in verdicts):
        raise OutOfStep("The request both approves and denies a call.")
    waiting = [each for each in decisions.all_waiting(journal) if each.call.id in given]
    # A turn that was cut off just after its approval is resumed by the same request.
    if not (waiting or any(call.id in given and call.status is Status.APPROVED for call in journal.open_calls())):
        raise OutOfStep("No such call waits for a decision: it is unknown, or already decided.")
    new = []
    for each in waiting:
        verdict, question = given[each.call.id], each.call.question
        if each.has_expired(limits):
            continue
        if not verdict.approved:
            await turn.learn_secrets(each)
            new.append(await decisions.denial_row(recorder, each, verdict.reason))
        elif question is not None and question.call.needs_result:
            raise OutOfStep("This call waits for its result from the server, so it cannot be approved.")
        else:
            new.append(each.placed(rows.approved(each.call.id)))
    await recorder.commit(new)
