"""`Turn`: opening, stepping, deciding, finishing and aborting a turn, for a `Session` and for Temporal alike."""

import asyncio
import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Self

import anyio.lowlevel

from skills_di.agent.choice import vendor_of
from skills_di.agent.loop import OpenCall, Progress, Status, run_turn
from skills_di.agent.prompts import Prompt, load_prompt
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.history import ANSWER_AGAIN, window
from skills_di.agent.state.journal import CallState, Journal
from skills_di.agent.turns.asking import Emit, ask_model
from skills_di.agent.turns.gates import Commit, JournalGate
from skills_di.agent.turns.outputs import Output
from skills_di.agent.turns.replies import read_reply
from skills_di.agent.turns.subscriptions import Subscriptions
from skills_di.errors import ApprovalRequired, OutputError, SessionConflict, StoreError, ToolError, UsageError
from skills_di.injection.running.threads import Outcome
from skills_di.injection.settings import Setting
from skills_di.injection.state import Override
from skills_di.messages import Message, ModelRequest
from skills_di.records import Row
from skills_di.tools.audit.logs import logger
from skills_di.tools.calling.door import take_call
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.policy import denial
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.offer import Offer
from skills_di.tools.results import Effects, Finished, interrupted, render

_NOT_READ: Any = object()


class Turn:
    """One use of a session that may write, under one frame. Leaving its `async with` block frees the session's lease.

    It is the `TurnIO` of the loop. `run` does a whole turn; a Temporal activity does one of its steps.

    Args:
        history: Messages to start from, if the session is empty.
        gate: Makes the gate for each of its calls.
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
        gate: Callable[[CallState, Commit, bool], JournalGate] = JournalGate,
        emit: Emit | None = None,
        subscriptions: Subscriptions | None = None,
        request_id: str | None = None,
    ) -> None:
        self.agent = agent
        self.conversation = conversation
        self.frame = Frame(conversation, identity, overrides, emit)
        self._variables = variables
        self._output = output
        self._history = history
        self._gate = gate
        self._emit = emit
        self._subscriptions = subscriptions
        self._request_id = request_id
        self._prompts: list[str] | None = None
        self._checked: Offer | None = None
        self._answer = _NOT_READ

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            await self.conversation.release()
        finally:
            await self.frame.__aexit__(kind, error, traceback)

    @property
    def journal(self) -> Journal:
        return self.conversation.journal

    async def run(self, text: str | None, opened: Callable[[], None] | None = None) -> Any:
        """Answer the user's message or, with none, go on with the last turn."""
        with self._span():
            await self.open(text)
            if opened is not None:
                opened()
            try:
                await run_turn(self, self.agent.max_steps)
            except BaseException as error:
                # If the store cannot be written now, the next turn finds the open calls and closes them.
                with suppress(SessionConflict, StoreError), anyio.CancelScope(shield=True):
                    await self.abort()
                if isinstance(error, asyncio.CancelledError):
                    # anyio knows its own cancellation by a message that `gather` may drop. This raises it afresh.
                    await anyio.lowlevel.checkpoint_if_cancelled()
                raise
        return self.answer()

    def _span(self) -> AbstractContextManager[object]:
        if (tracing := self.frame.tracing) is None:
            return nullcontext()
        fixed = self.agent.model.fixed
        attributes = {
            "gen_ai.agent.name": self.agent.name,
            "gen_ai.provider.name": None if fixed is None else vendor_of(fixed),
            "gen_ai.conversation.id": self.frame.session_id,
        }
        return tracing.span("invoke_agent", self.agent.name, self.frame.context, attributes)

    # Opening

    async def open(self, text: str | None) -> None:
        """Take the lease, and add the user's message. Whatever would stop a model request is raised before that."""
        if text is None and self.journal.typed and self._output is None:
            raise UsageError("this turn was asked for a typed answer. Give the type again: resume(output=...).")
        if text is None and not (self.journal.messages or self._history):
            raise UsageError("this session has no turn to resume. Start one with answer(text).")
        _, effects = await self._prepare()
        await self._start_writing()
        if self._request_id in self.journal.requests:
            return
        new = []
        if text is not None:
            new = await self._close(self.journal.open_calls(), "The user sent a new message instead.")
            question = {"role": "user", "content": self.frame.secrets.hide(text)}
            new += [rows.turn(typed=self._output is not None), rows.message(question)]
        is_over = text is None and not (self.journal.calls or self.journal.awaits_reply)
        await self._commit_request(new, None if is_over else effects)

    async def _prepare(self) -> tuple[Offer, Effects | None]:
        """Check that everything can run, and make the prompts, once. Returns what the templates' calls did."""
        agent, frame = self.agent, self.frame
        if self._prompts is None:
            if agent.catalog.setups:
                await agent.catalog.set_up()
            self._check(agent.catalog.declared(read_only=frame.read_only))
            # Before any loader or tool runs, since that may leave this identity's values in the session.
            self.conversation.claim(frame.identity)
            await frame.load_secrets()
        if (offer := await agent.catalog.offer(frame)) is not self._checked:
            self._check(offer)
        if self._prompts is not None:
            return offer, None
        gate = InnerGate([Effects()])
        self._prompts = [await self._text_of(prompt, offer, gate) for prompt in agent.prompts]
        return offer, gate.uncommitted[0]

    def _check(self, offer: Offer) -> None:
        self.agent.check(offer, self.frame.scope_now(), self.frame.read_only)
        self._checked = offer

    async def _text_of(self, prompt: Prompt, offer: Offer, gate: InnerGate) -> str:
        if isinstance(prompt, str):
            return prompt
        if isinstance(prompt, Setting):
            return await load_prompt(prompt, self.frame)
        return await prompt.render({**self.agent.variables, **self._variables}, self.frame, offer, gate)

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
        await self.commit([Row(row.subject, self.frame.secrets.hide_within(row.data))])

    # The loop's steps

    async def progress(self) -> Progress:
        calls = []
        if open_calls := self.journal.open_calls():
            offer = await self._candidates()
            for call in open_calls:
                tool = offer.get(call.tool)
                calls.append(
                    OpenCall(call.id, call.status, bool(tool and tool.options.exclusive), bool(tool and tool.writes))
                )
        return Progress(calls, self.journal.awaits_reply, self.journal.steps)

    async def chat(self) -> None:
        offer, effects = await self._prepare()
        frame, journal, output = self.frame, self.journal, self._output
        if journal.listing != offer.listing:
            if self.conversation.id is not None:
                await self.agent.record_versions(offer)
            await self.commit([rows.tools(offer.listing)])

        def request() -> ModelRequest:
            messages = window(journal.messages, journal.turn_start, frame.limits)
            parts = (*(self._prompts or ()), offer.instructions_beside(messages), output.instructions if output else "")
            return ModelRequest(
                messages=messages,
                system=frame.secrets.hide("\n\n".join(filter(None, parts))),
                tools=offer.definitions,
                config=journal.config,
                output_schema=output.schema if output else None,
            )

        reply = await ask_model(self.agent, frame, request, self._emit)
        if reply.truncated and not reply.calls:
            logger.warning("the token limit cut the model's answer off")
        new, broken = read_reply(reply, journal.model_ids, offer, frame)
        # A broken call's arguments are not stored, so its result has to be committed together with the reply.
        new += [await self._settle(model_id, attempt) for model_id, attempt in broken.items()]
        await self.commit(
            [*new, rows.usage(reply.usage), *(() if reply.calls else self._check_output(reply.text))], effects
        )

    def _check_output(self, text: str) -> list[Row]:
        """A message that tells the model what was wrong, if something was and it has attempts left."""
        if self._output is None:
            return []
        try:
            self._answer = self.frame.new_context().run(self._output.read, text)
        except OutputError as error:
            attempts = sum(message["role"] == "user" for message in self.journal.messages[self.journal.turn_start :])
            if attempts < self.frame.limits.output_attempts:
                return [rows.message({"role": "user", "content": self.frame.secrets.hide(f"{ANSWER_AGAIN} {error}")})]
        return []

    async def call(self, call_id: str, *, run: bool) -> Status:
        if (call := self.journal.open_call(call_id)) is None:
            return Status.DONE
        if call.status is Status.ASKED or (not run and call.status is not Status.NEW):
            return call.status
        offer, gate = await self._candidates(), self._gate(call, self.commit, not run)
        tool = offer.get(call.tool)
        may_repeat = tool is not None and tool.options.repeatable
        if may_repeat or not call.starts:
            if call.is_approved and call.question is not None:
                attempt = Attempt(call.id, call.tool, copy.deepcopy(call.question.frozen), call.question.call.version)
            else:
                attempt = Attempt(call.id, call.tool, call.arguments)
            await take_call(self.frame, offer, attempt._replace(has_started=call.starts > 0), gate)
        if call.starts and call.result is None and not may_repeat:  # It was started elsewhere, and gave no result.
            await take_call(self.frame, offer, _settled(call, Outcome(error=ToolError(interrupted(writes=True)))), gate)
        return call.status

    # Deciding

    async def approve(self, call_id: str) -> None:
        if await self._take_decision(call_id, needs_result=False):
            await self._commit_request([rows.approved(call_id)])

    async def deny(self, call_id: str, reason: str) -> None:
        if call := await self._take_decision(call_id):
            if reason:
                await self.frame.load_secrets()
            await self._commit_request(
                [await self._settle(call.model_id, _settled(call, Outcome(error=denial(reason))))]
            )

    async def supply(self, call_id: str, result: Any) -> None:
        if call := await self._take_decision(call_id, needs_result=True):
            await self.frame.load_secrets()
            try:
                render(result, self.frame.secrets, self.frame.limits.result_chars)
            except ValueError as error:
                raise no_json_form(result) from error
            await self._commit_request([await self._settle(call.model_id, _settled(call, Outcome(result)))])

    async def _take_decision(self, call_id: str, *, needs_result: bool | None = None) -> CallState | None:
        """Take the lease, and return the pending call. None if this very request has been applied already."""
        if self._request_id not in self.journal.requests:
            self._pending(call_id, needs_result)  # Before the lease, which would make the session if there is none.
            await self._start_writing()
        return None if self._request_id in self.journal.requests else self._pending(call_id, needs_result)

    def _pending(self, call_id: str, needs_result: bool | None) -> CallState:
        call = self.journal.calls.get(call_id)
        if call is None or call.question is None or call.status is not Status.ASKED:
            raise UsageError(f"no call {call_id!r} is pending in this session: it is unknown, or already decided.")
        if needs_result not in (None, call.question.call.needs_result):
            wants = "approval: use approve or deny" if needs_result else "its result: use supply or deny"
            raise UsageError(f"the call {call_id!r} to `{call.tool}` waits for {wants}.")
        return call

    # Ending

    def answer(self) -> Any:
        """What the turn came to, once the loop has ended."""
        if pending := self.journal.pending():
            raise ApprovalRequired(copy.deepcopy(pending))
        text = self.journal.messages[-1].get("content") or ""
        if self._output is None:
            return text
        return self.frame.new_context().run(self._output.read, text) if self._answer is _NOT_READ else self._answer

    async def abort(self) -> None:
        """After a failure or a cancellation, give the open calls their results, so that the history is valid.

        If a person has been asked about one, the turn is only paused again: what has not started stays as it is.
        """
        calls = self.journal.open_calls()
        if any(call.status in (Status.ASKED, Status.APPROVED) for call in calls):
            calls = [call for call in calls if call.starts]
        await self.commit(await self._close(calls, "The turn was interrupted."))

    async def _close(self, calls: Sequence[CallState], reason: str) -> list[Row]:
        """The results of calls that will not go on."""

        def why(call: CallState) -> ToolError:
            if call.starts:
                return ToolError(interrupted(writes=True))
            return denial(reason) if call.question else ToolError(f"the call did not finish. {reason}")

        return [await self._settle(call.model_id, _settled(call, Outcome(error=why(call)))) for call in calls]

    # Committing

    async def _settle(self, model_id: str, attempt: Attempt) -> Row:
        """Take a call that will not run through the door. Returns its result, to be committed with other rows."""
        offer = self.agent.catalog.known(self.frame)
        finished = await take_call(self.frame, offer, attempt, InnerGate([Effects()]))
        assert isinstance(finished, Finished)
        return rows.result(model_id, finished.result)

    async def _candidates(self) -> Offer:
        return await self.agent.catalog.candidates(self.frame)

    async def _commit_request(self, new: list[Row], effects: Effects | None = None) -> None:
        await self.commit(new if self._request_id is None else [*new, rows.request(self._request_id)], effects)

    async def commit(self, new: list[Row], effects: Effects | None = None) -> None:
        """Commit the rows and the effects together, and then tell whoever listens."""
        if effects:
            new = [*self.conversation.rows_for(effects), *new]
        elif not new:
            return
        open_calls = self.journal.open_calls() if self._emit else ()
        await self.conversation.commit(new, effects)
        if self._emit is not None:
            for event in rows.as_events(new, open_calls):
                self._emit(event)
        if self._subscriptions is not None:
            await self._subscriptions.notify(self.frame, new)


def _settled(call: CallState, outcome: Outcome[Any]) -> Attempt:
    """If someone was asked about the call, its log entry has the arguments and the version that they saw."""
    shown = call.question.call if call.question else None
    return Attempt(call.id, call.tool, shown.arguments if shown else {}, shown.version if shown else None, outcome)


def no_json_form(result: object) -> UsageError:
    return UsageError(f"a result must be text or have a JSON form, and a {type(result).__name__} has none.")
