"""`Turn`: opening, stepping, deciding, finishing and aborting a turn, for a `Session` and for Temporal alike."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple, Self

import anyio

from skills_di.agent.choice import vendor_of
from skills_di.agent.loop import OpenCall, Progress, Status, run_turn
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.feed import Feed
from skills_di.agent.state.journal import CallState, Journal, Route
from skills_di.agent.state.running import interruption
from skills_di.agent.turns import decisions, reviews
from skills_di.agent.turns.asking import text_of
from skills_di.agent.turns.chat import Chat
from skills_di.agent.turns.gates import CallingTurn, JournalGate
from skills_di.agent.turns.outputs import Output
from skills_di.agent.turns.questions import Question, split_question
from skills_di.agent.turns.recorder import Recorder, settled
from skills_di.agent.turns.rewinding import rewind_rows
from skills_di.agent.turns.speaker import Speaker
from skills_di.agent.turns.speakers import Speakers
from skills_di.agent.turns.subscriptions import Subscriptions
from skills_di.errors import ApprovalRequired, LimitExceeded, SessionConflict, StoreError, ToolError, UsageError
from skills_di.injection.running.threads import Outcome
from skills_di.injection.state import Override
from skills_di.messages import Message
from skills_di.records import Row
from skills_di.tools.audit.logs import logger
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.door import take_call
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.offer import Offer
from skills_di.tools.results import Effects, interrupted

_NO_TOOLS = Offer({})
_NO_SPAN = nullcontext()


class Opening(NamedTuple):
    """Rows to commit together with a question."""

    rewind: Sequence[Row] = ()
    labels: Sequence[Row] = ()


Preface = Callable[["Turn"], Awaitable[Opening]]
"""Runs under the lease just before a turn opens, and may refuse it."""
_PLAIN = Opening()


class Turn:
    """One use of a session that may write, under one frame. Leaving its `async with` block frees the session's lease.

    It is the `TurnIO` of the loop. `run` does a whole turn; a Temporal activity does one of its steps.

    Args:
        history: Messages to start from, if the session is empty.
        gate: Makes the gate for each of its calls.
        feed: Gets its events, and makes the model stream.
        request_id: Names a request that may be delivered twice. It is committed with its rows, and applied once.
    """

    def __init__(
        self,
        agent: AgentRuntime,
        conversation: AgentConversation,
        identity: Identity,
        overrides: tuple[Override, ...],
        *,
        variables: Mapping[str, Any],
        output: Output | None = None,
        history: list[Message] | None = None,
        gate: Callable[[CallState, CallingTurn, bool], JournalGate] = JournalGate,
        feed: Feed | None = None,
        subscriptions: Subscriptions | None = None,
        request_id: str | None = None,
    ) -> None:
        self.agent = agent
        self.conversation = conversation
        self.frame = Frame(conversation, identity, overrides, None if feed is None else feed.add)
        self._first = Speaker(agent, self.frame, conversation, variables)
        self.recorder = Recorder(conversation, self._first, feed, subscriptions)
        self._chat = Chat(self.recorder, output)
        self._others: Speakers | None = None
        self._overrides = overrides
        self._variables = variables
        self._history = history
        self._gate = gate
        self._request_id = request_id

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            try:
                await self.conversation.release()
            finally:
                if self._others is not None:
                    await self._others.frames.__aexit__(kind, error, traceback)
        finally:
            await self.frame.__aexit__(kind, error, traceback)

    @property
    def journal(self) -> Journal:
        return self.conversation.journal

    async def run(
        self, question: Question | None, opened: Callable[[], None] | None = None, preface: Preface | None = None
    ) -> Any:
        """Answer the user's message or, with none, go on with the last turn."""
        with self.span():
            await self.open(question, preface)
            if opened is not None:
                opened()
            try:
                await run_turn(self, self.agent.max_steps)
            except BaseException as error:
                # If the store cannot be written now, the next turn finds the open calls and closes them.
                with suppress(SessionConflict, StoreError), anyio.CancelScope(shield=True):
                    await self.abort(error)
                if isinstance(error, asyncio.CancelledError):
                    from anyio.lowlevel import checkpoint_if_cancelled

                    # anyio knows its own cancellation by a message that `gather` may drop. This raises it afresh.
                    await checkpoint_if_cancelled()
                raise
        return self.answer()

    def span(self) -> AbstractContextManager[object]:
        if (tracing := self.frame.tracing) is None:
            return _NO_SPAN
        fixed = self.agent.model.fixed
        attributes = {
            "gen_ai.agent.name": self.agent.name,
            "gen_ai.provider.name": None if fixed is None else vendor_of(fixed),
            "gen_ai.conversation.id": self.frame.session_id,
        }
        return tracing.span("invoke_agent", self.agent.name, self.frame.context, attributes)

    # Opening

    async def open(self, question: Question | None, preface: Preface | None = None) -> None:
        """Take the lease, and add the user's message. Whatever would stop a model request is raised before that."""
        journal = self.journal
        if question is None and not (journal.reviews and journal.is_over):
            self._check_resumable()
        first, is_new = self._first, question is not None or journal.is_over
        if is_new and first.meter.is_watched:
            first.meter.begin_turn()
        speaker = await self._speaker_at(journal.route) if journal.handoffs else None
        if is_new and speaker is not None:
            speaker.meter.begin_turn()
        _, effects = await (speaker or first).prepare()
        self._share_secrets()
        text, files = ("", []) if question is None else split_question(question, self.frame.secrets)
        await self._start_writing()
        if self._request_id in self.journal.requests:
            return
        opening = _PLAIN if preface is None else await preface(self)
        journal = self.journal
        new = await reviews.collect_decisions(self.recorder) if journal.reviews else []
        if question is None and journal.is_over and (new or reviews.decided(journal)):
            question = text = reviews.DECIDED
        if question is None:
            await self._reopen(new, effects)
            return
        if opening.rewind:
            new += opening.rewind
        elif journal.calls:
            new += await self._close(journal.open_calls(), "The user sent a new message instead.")
        if files:
            await self.conversation.put_files(files)
        new += [rows.turn(typed=self._chat.output is not None), rows.question(text, files), *opening.labels]
        await self._commit_request(new, effects)

    def _check_resumable(self) -> None:
        if self.journal.typed and self._chat.output is None:
            raise UsageError("this turn was asked for a typed answer. Give the type again: resume(output=...).")
        if not (self.journal.messages or self._history):
            raise UsageError("this session has no turn to resume. Start one with answer(text).")

    async def _reopen(self, new: list[Row], effects: Effects | None) -> None:
        self._check_resumable()
        await self.recorder.recall_turn()
        new += await decisions.expiry_rows(self.recorder)
        if self.journal.failure is not None:
            new.append(rows.resumed())
        await self._commit_request(new, None if self.journal.is_over else effects)

    async def _start_writing(self, *, claim: bool = True) -> None:
        await self.conversation.acquire()
        if claim:
            self.conversation.claim(self.frame.identity)
        if self._history:
            await self.frame.load_secrets()
            if self.journal.messages:
                raise UsageError(
                    f"session {self.conversation.id!r} already has messages, so it cannot be given history=."
                )
            await self.conversation.start_from(self.frame.secrets.hide_within(self._history))
            self._history.clear()

    async def add(self, row: Row) -> None:
        """Commit a row between turns. With no identity, this does not settle who owns a session that is not stored."""
        await self._start_writing(claim=bool(self.frame.identity))
        await self.frame.load_secrets()
        await self.recorder.commit([Row(row.subject, self.frame.secrets.hide_within(row.data))])

    async def rewind(self, turns: int) -> None:
        if not (self.journal.messages or self._history):  # Before the lease, which would make the session.
            raise UsageError("this session has no turn to rewind.")
        await self._start_writing()
        await self.recorder.commit(await rewind_rows(self.recorder, turns), last=True)

    # The loop's steps

    async def progress(self) -> Progress:
        journal, calls = self.journal, []
        if journal.calls and (open_calls := journal.open_calls()):
            offers: dict[Route, Offer] = {}
            for call in open_calls:
                if call.route not in offers:
                    _, offers[call.route] = await self._tools_of(call)
                tool = offers[call.route].get(call.tool)
                calls.append(
                    OpenCall(call.id, call.status, bool(tool and tool.options.exclusive), bool(tool and tool.writes))
                )
        return Progress(calls, journal.awaits_reply, journal.steps, bool(journal.reviews and reviews.decided(journal)))

    async def chat(self) -> None:
        journal = self.journal
        if journal.reviews and (decided := reviews.decided(journal)):
            await reviews.call_again(self.recorder, decided)
        else:
            await self._chat.ask(await self._current_speaker() if journal.handoffs else self._first)

    async def call(self, call_id: str, *, run: bool) -> Status:
        if (call := self.journal.open_call(call_id)) is None:
            return Status.DONE
        if call.status is Status.ASKED or (not run and call.status is not Status.NEW):
            return call.status
        (frame, offer), gate = await self._tools_of(call), self._gate(call, self, not run)
        tool = offer.get(call.tool)
        may_repeat = tool is not None and tool.options.repeatable
        if may_repeat or not call.starts:
            await take_call(frame, offer, _attempt_at(call), gate)
        if call.starts and call.result is None and not may_repeat:  # It was started elsewhere, and gave no result.
            await take_call(frame, offer, settled(call, Outcome(error=ToolError(interrupted(writes=True)))), gate)
        return Status.ASKED if call.inner is not None and call.result is None and call.is_paused else call.status

    async def _tools_of(self, call: CallState) -> tuple[Frame, Offer]:
        """Those of the agent that made the call. If that agent is out of reach, so are its tools."""
        speaker = await self._speaker_at(call.route) if call.route else self._first
        if speaker is None:
            return self.frame, _NO_TOOLS
        return speaker.frame, await speaker.agent.catalog.candidates(speaker.frame)

    # Handoffs

    @property
    def _speakers(self) -> Speakers:
        if self._others is None:
            self._others = Speakers(self._first, self.conversation, self._overrides, self._variables)
        return self._others

    async def _speaker_at(self, route: Route) -> Speaker | None:
        if (speaker := await self._speakers.at(route)) is not None:
            await speaker.frame.load_secrets()
            self._share_secrets()
        return speaker

    def _share_secrets(self) -> None:
        if self._others is not None:
            self._others.share_secrets()

    async def _current_speaker(self) -> Speaker:
        journal, limit = self.journal, self.frame.limits.handoffs_per_turn
        if sum(index > journal.turn_start for index, _ in journal.handoffs[-limit - 1 :]) > limit:
            raise LimitExceeded(f"the session was handed off more than {limit} times. See Limits(handoffs_per_turn=).")
        if (speaker := await self._speaker_at(journal.route)) is None:
            logger.warning(
                "session %r goes back to its first agent: it was handed off by `%s`, which is no longer offered",
                self.conversation.id,
                "`, then `".join(journal.route),
            )
            await self.recorder.commit([rows.handoff((), self.agent.name)])
        return speaker or self._first

    def route_through(self, route: Route, handoff: Blueprint) -> Awaitable[Route]:
        return self._speakers.route_through(route, handoff)

    # Deciding

    async def approve(self, call_id: str) -> None:
        if waiting := await self._take_decision(call_id, needs_result=False):
            if waiting.has_expired(self.frame.limits):
                await self.recorder.commit([await decisions.denial_row(self.recorder, waiting, decisions.EXPIRED)])
                raise UsageError(f"the request to approve {call_id!r} has expired, so the call is denied. resume().")
            await self._commit_request([waiting.placed(rows.approved(call_id))])

    async def deny(self, call_id: str, reason: str) -> None:
        if waiting := await self._take_decision(call_id):
            if reason:
                await self.learn_secrets(waiting)
            await self._commit_request([await decisions.denial_row(self.recorder, waiting, reason)])

    async def supply(self, call_id: str, result: Any) -> None:
        if waiting := await self._take_decision(call_id, needs_result=True):
            await self.learn_secrets(waiting)
            await self._commit_request([await decisions.supplied_row(self.recorder, waiting, result)])

    async def learn_secrets(self, waiting: decisions.Waiting) -> None:
        """Those that a decision's text might quote, as the turn that asked knew them, in whatever process."""
        await self.frame.load_secrets()
        speaker = await self._speaker_at([*waiting.around, waiting.call][0].route) or self._first
        if waiting.around:
            await speaker.learn_callees_secrets()
            self._share_secrets()

    async def _take_decision(self, call_id: str, *, needs_result: bool | None = None) -> decisions.Waiting | None:
        """Take the lease, and return the pending call. None if this very request has been applied already."""
        if self._request_id not in self.journal.requests:
            # Before the lease, which would make the session if there is none.
            decisions.find_waiting(self.journal, call_id, needs_result)
            await self._start_writing()
        if self._request_id in self.journal.requests:
            return None
        return decisions.find_waiting(self.journal, call_id, needs_result)

    async def _commit_request(self, new: list[Row], effects: Effects | None = None) -> None:
        await self.recorder.commit(new if self._request_id is None else [*new, rows.request(self._request_id)], effects)

    # Ending

    def answer(self) -> Any:
        """What the turn came to, once the loop has ended."""
        if pending := self.journal.pending():
            raise ApprovalRequired(copy.deepcopy(pending))
        return self._chat.answer()

    async def abort(self, error: BaseException) -> None:
        """After a failure or a cancellation, record it, and give the open calls results, so that the history is valid.

        If a person has been asked about one, the turn is only paused again: what has not started stays as it is.
        """
        if self.journal.is_over or not self.conversation.may_write:
            return
        calls = self.journal.open_calls()
        if any(call.is_paused for call in calls):
            calls = [call for call in calls if call.starts and not call.is_paused]
        if isinstance(error, asyncio.CancelledError):
            latest = self.conversation.latest
            error = interruption(None if latest is None else latest.reason)
        status = getattr(error, "status", None)
        text = text_of(error, self.conversation.all_secrets())
        failure = rows.failure(type(error).__name__, text, status if type(status) is int else None)
        await self.recorder.commit([*await self._close(calls, "The turn was interrupted."), failure], last=True)

    async def _close(self, calls: list[CallState], reason: str) -> list[Row]:
        # The model will not be told that such a call waits for review, so it must not run later.
        half_sent = [call.id for call in calls if call.id in self.journal.reviews]
        return [*await reviews.withdraw(self.recorder, half_sent), *await self.recorder.close(calls, reason)]


def _attempt_at(call: CallState) -> Attempt:
    if call.is_approved and call.question is not None:
        arguments, version = copy.deepcopy(call.question.frozen), call.question.call.version
        return Attempt(
            call.id, call.tool, arguments, version, has_started=call.starts > 0, is_reviewed=call.review is not None
        )
    return Attempt(call.id, call.tool, call.arguments, has_started=call.starts > 0)
