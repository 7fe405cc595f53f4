"""`Recorder`: committing a turn's rows, and telling whoever listens."""

from collections.abc import Sequence

from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.feed import Feed
from skills_di.agent.state.journal import CallState, Journal
from skills_di.agent.turns.narration import SUBJECTS, Narrator
from skills_di.agent.turns.speaker import Speaker
from skills_di.agent.turns.subscriptions import Subscriptions
from skills_di.errors import ToolError
from skills_di.injection.running.threads import Outcome
from skills_di.records import Row
from skills_di.tools.calling.door import take_call
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.calling.policy import denial
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.results import UNKNOWN, Effects, Finished, interrupted


class Recorder:
    __slots__ = ("_narrator", "_subscriptions", "conversation", "feed", "first")

    def __init__(
        self, conversation: AgentConversation, first: Speaker, feed: Feed | None, subscriptions: Subscriptions | None
    ) -> None:
        self.conversation = conversation
        self.first = first
        """The session's own agent."""
        self.feed = feed
        self._subscriptions = subscriptions
        self._narrator = None if feed is None else Narrator()

    @property
    def journal(self) -> Journal:
        return self.conversation.journal

    def without_feed(self) -> "Recorder":
        return Recorder(self.conversation, self.first, None, self._subscriptions)

    async def commit(self, new: list[Row], effects: Effects | None = None, *, last: bool = False) -> None:
        """Commit the rows and the effects together. `last` rows end the turn."""
        if effects:
            new = [*self.conversation.rows_for(effects), *new]
        elif not new:
            return
        if self._narrator is not None:
            self._narrator.catch_up(self.journal)
        await self.conversation.commit(new, effects, last=last)
        if self._narrator is not None and self.feed is not None:
            for event in self._narrator.tell(new):
                self.feed.add(event)
        if self._subscriptions is not None:
            await self._subscriptions.notify(self.first.frame, new)

    async def recall_turn(self) -> None:
        """For a turn that is being resumed: give its feed what has happened so far."""
        transcript = self.journal.transcript
        if self.feed is not None and (start := transcript.places.get(self.journal.turn_start)) is not None:
            found = await self.conversation.search(SUBJECTS, start)
            earlier = (row for position, row in found if not transcript.is_dropped(position))
            self.feed.recall(list(Narrator().tell(earlier, with_text=True)))

    async def settle(self, model_id: str, attempt: Attempt, speaker: Speaker | None = None) -> Row:
        """Take a call that will not run through the door. Returns its result, to be committed with other rows."""
        speaker = speaker or self.first
        offer = speaker.agent.catalog.known(speaker.frame)
        finished = await take_call(speaker.frame, offer, attempt, InnerGate([Effects()]))
        assert isinstance(finished, Finished)
        if finished.result.files:
            await self.conversation.put_files(finished.result.files)
        return rows.result(model_id, finished.result)

    async def close(self, calls: Sequence[CallState], reason: str) -> list[Row]:
        """The results of calls that will not go on, each after those of the calls inside it."""
        new = []
        for call in calls:
            if call.inner is not None:
                new += [rows.inside(call, row) for row in await self.close(call.inner.open_calls(), reason)]
            if call.review is not None and not call.starts:
                new.append(rows.review_postponed(call.review, call.id))
            new.append(await self.settle(call.model_id, settled(call, Outcome(error=_why_closed(call, reason)))))
        return new


def settled(call: CallState, outcome: Outcome[object]) -> Attempt:
    """If someone was asked about the call, its log entry has the arguments and the version that they saw."""
    shown = call.question.call if call.question else None
    return Attempt(call.id, call.tool, shown.arguments if shown else {}, shown.version if shown else None, outcome)


def _why_closed(call: CallState, reason: str) -> ToolError:
    if call.inner is not None and call.is_paused:
        earlier = f" It had started other writes before that. {UNKNOWN}" if call.inner.has_written else ""
        return ToolError(f"The agent stopped at a call that needed approval, which did not run. {reason}{earlier}")
    if call.starts and (call.inner is None or call.inner.has_written):
        return ToolError(interrupted(writes=True))
    if call.question is not None and call.review is None and not call.starts:
        return denial(reason)
    return ToolError(f"the call did not finish. {reason}")
