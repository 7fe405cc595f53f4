"""The loop's effects, done in this process."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from typing import Any

from skills_di.agent.engine import Engine
from skills_di.agent.state.conversation import Ledger, StoredLedger, in_store
from skills_di.agent.state.journal import NEW_TURN, NEW_TYPED_TURN, CallState, Journal, usage_row
from skills_di.agent.streaming import Emit, announce
from skills_di.agent.turns.history import window
from skills_di.agent.turns.loop import OpenCall, Progress, Status
from skills_di.agent.turns.outputs import Output
from skills_di.agent.turns.replies import reply_rows
from skills_di.errors import ApprovalRequired, OutputError, ToolError, UsageError
from skills_di.events import TextDelta
from skills_di.injection.implicit import Implicit
from skills_di.injection.secrets import hide_within
from skills_di.injection.state import Override
from skills_di.messages import ModelReply, ModelRequest
from skills_di.records import Row
from skills_di.tools.audit.logs import logger
from skills_di.tools.calling.door import NOBODY_TO_ASK, Dispatch, Request, interrupted
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.policy import denial
from skills_di.tools.results import render, to_json_value

_NOTHING: Any = object()


class Turn:
    """A `TurnIO`, with the steps that start, decide and end a turn. Whoever makes one holds the ledger's lease."""

    def __init__(self, engine: Engine, ledger: Ledger, frame: Frame, variables: Mapping[str, Any]) -> None:
        self.engine = engine
        self.ledger = ledger
        self.frame = frame
        self.output: Output | None = None
        self.can_pause = True
        self.emit: Emit | None = None
        self.notify: Callable[[Frame, Sequence[Row]], Awaitable[None]] | None = None
        self._variables = variables
        self._prompts: list[str] | None = None
        self._answer = _NOTHING

    @property
    def journal(self) -> Journal:
        return self.ledger.journal

    async def prepare(self) -> list[str]:
        """Raise now whatever would stop a model request. Returns the prompts, which are rendered once a turn."""
        frame = self.frame
        await frame.runtime.catalog.set_up(frame.runtime.owner)
        frame.offer.check(frame.scope_now())
        # Before any template runs a tool, which may leave this identity's values in the session.
        frame.conversation.claim(frame.identity)
        if self._prompts is None:
            variables = {**self.engine.variables, **self._variables}
            self._prompts = [
                p if isinstance(p, str) else await p._render(variables, frame) for p in self.engine.prompts
            ]
        return self._prompts

    async def begin(self, text: str) -> None:
        """Close whatever the last turn left open, and add the user's message."""
        await self.close_calls("The user sent a new message instead.")
        turn = NEW_TURN if self.output is None else NEW_TYPED_TURN
        await self.commit([turn, Row("messages", {"role": "user", "content": self.frame.hide(text)})])

    async def progress(self) -> Progress:
        calls = []
        for call in self.journal.unfinished():
            tool = self.frame.runtime.catalog.tools.get(call.tool)
            exclusive = tool is not None and tool._blueprint.options.exclusive
            calls.append(OpenCall(call.id, call.status, exclusive, tool is not None and tool.writes))
        return Progress(calls, self.journal.awaits_reply, self.journal.steps)

    async def chat(self) -> None:
        prompts = await self.prepare()
        frame, output, offer = self.frame, self.output, self.frame.offer
        if self.journal.rows_of("tools")[-1:] != [offer.row]:
            if isinstance(self.ledger, StoredLedger) and offer not in self.engine.recorded:
                await in_store(self.engine.store, lambda: self.engine.store.record_versions(offer.versions))
                self.engine.recorded.add(offer)
            await self.commit([Row("tools", offer.row)])
        parts = (*prompts, *frame.runtime.catalog.instructions, output.instructions if output else "")
        reply = await self._ask(
            ModelRequest(
                messages=window(self.journal.messages, self.journal.turn_start, frame.limits),
                system=frame.hide("\n\n".join(filter(None, parts))),
                tools=offer.definitions,
                config=self.journal.config,
                output_schema=output.schema if output else None,
            )
        )
        if reply.truncated and not reply.calls:
            logger.warning("the token limit cut the model's answer off")
        rows = reply_rows(reply, self.journal.call_ids, offer.tools, frame.limits)
        await self.commit(rows if reply.calls else [*rows, *self._check_output(reply.text)])

    async def _ask(self, request: ModelRequest) -> ModelReply:
        model, emit, tracing = self.engine.model, self.emit, self.frame.tracing
        on_text = None if emit is None else lambda text: emit(TextDelta(text))
        if tracing is None:
            return await model.reply(request, on_text)
        name = request.config.get("model", model.name)
        attributes = {
            "gen_ai.provider.name": self.engine.vendor,
            "gen_ai.request.model": name,
            "gen_ai.conversation.id": self.frame.session_id,
        }
        with tracing.span("chat", name, self.frame.context.copy(), attributes) as span:
            reply = await model.reply(request, on_text)
            span.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", reply.usage.output_tokens)
            return reply

    def _check_output(self, text: str) -> list[Row]:
        """A message that tells the model what was wrong, if something was and it has attempts left."""
        if self.output is None:
            return []
        try:
            self._answer = self.frame.new_context().run(self.output.read, text)
        except OutputError as error:
            attempts = sum(message["role"] == "user" for message in self.journal.messages[self.journal.turn_start :])
            if attempts < self.frame.limits.output_attempts:
                content = self.frame.hide(f"Answer again, with JSON alone: {error}")
                return [Row("messages", {"role": "user", "content": content})]
        return []

    async def call(self, call_id: str, *, run: bool) -> Status:
        call = self.journal.calls.get(call_id)
        if call is None or call.status in (Status.DONE, Status.ASKED):
            return Status.DONE if call is None else call.status
        if not run and call.status is not Status.NEW:
            return call.status
        tool = self.frame.runtime.catalog.tools.get(call.tool)
        if call.starts and not (tool and tool._blueprint.options.repeatable):
            return await self._finish(call, interrupted(writes=True), is_error=True)
        step = Dispatch(self.frame, call.tool, call.id, trial=not run)
        if call.approved and call.request is not None:
            outcome = await step.review(copy.deepcopy(call.request["frozen"]), approved=call.request["version"])
        else:
            outcome = await step.review(call.text)
        if isinstance(outcome, Request):
            if self.can_pause:
                details = {name: value for name, value in asdict(outcome.call).items() if name not in ("id", "tool")}
                await self.commit([call.status_row(Status.ASKED, frozen=outcome.frozen, **details)])
                return Status.ASKED
            outcome = await step.refuse(ToolError(NOBODY_TO_ASK))
        if not run:
            return call.status
        if outcome is None:
            if step.tool.writes:
                # Committed first: a write never starts without the lease, and is never silently run again.
                await self.commit([call.status_row(Status.STARTED)])
                # Under a lease that several processes share, another may have got there first.
                if call.result is not None:
                    return Status.DONE
                if call.starts > 1 and not step.tool._blueprint.options.repeatable:
                    return await self._finish(call, interrupted(writes=True), is_error=True)
            try:
                outcome = await step.run()
            except asyncio.CancelledError:
                if step.result is not None:  # It had ended, and only its log entry was being written.
                    await self._finish(call, step.result.content, step.result.is_error)
                raise
        return await self._finish(call, outcome.content, outcome.is_error)

    async def _finish(self, call: CallState, content: str, is_error: bool) -> Status:
        await self.commit([call.result_row(content, is_error)])
        return Status.DONE

    def waiting(self, call_id: str, *, for_result: bool | None = None) -> CallState:
        """The call with this id, which must be waiting: for its result, for approval, or (None) for either."""
        call = self.journal.calls.get(call_id)
        if call is None or call.status is not Status.ASKED:
            raise UsageError(f"no call {call_id!r} is pending in this session: it is unknown, or already decided.")
        if for_result not in (None, call.proposal().needs_result):
            wants = "approval: use approve or deny" if for_result else "its result: use supply or deny"
            raise UsageError(f"the call {call_id!r} to `{call.tool}` waits for {wants}.")
        return call

    async def approve(self, call_id: str) -> None:
        await self.commit(
            [self.waiting(call_id, for_result=False).status_row(Status.APPROVED, at=datetime.now(UTC).isoformat())]
        )

    async def deny(self, call_id: str, reason: str) -> None:
        await self._finish(self.waiting(call_id), self._text(f"Error: {denial(reason)}"), is_error=True)

    async def supply(self, call_id: str, result: Any) -> None:
        await self._finish(self.waiting(call_id, for_result=True), self._text(result), is_error=False)

    def _text(self, value: Any) -> str:
        try:
            return render(value, self.frame.secrets, self.frame.limits.result_chars)
        except ValueError as error:
            raise UsageError(
                f"a result must be text or have a JSON form, and a {type(value).__name__} has none."
            ) from error

    async def close_calls(self, reason: str) -> None:
        """Give each open call a result, so that the history is valid again."""

        def content(call: CallState) -> str:
            if call.starts:
                return interrupted(writes=True)
            return f"Error: {denial(reason)}" if call.request else f"Error: the call did not finish. {reason}"

        if rows := [call.result_row(content(call), is_error=True) for call in self.journal.unfinished()]:
            await self.commit(rows)

    def answer(self) -> Any:
        """What the turn came to, once the loop has ended."""
        if pending := self.journal.pending():
            raise ApprovalRequired(copy.deepcopy(pending))
        text = self.journal.messages[-1].get("content") or ""
        if self.output is None:
            return text
        return self.frame.new_context().run(self.output.read, text) if self._answer is _NOTHING else self._answer

    async def commit(self, rows: list[Row]) -> None:
        """Commit the rows, and with them whatever calls have set, published and spent since the last commit."""
        unsaved = self.frame.conversation.unsaved
        settings = self._settings(unsaved.values()) if unsaved and isinstance(self.ledger, StoredLedger) else {}
        rows = [*self._effects(), *settings.values(), *rows]
        calls = {call.call_id: call for call in self.journal.calls.values()} if self.emit else {}
        await self.ledger.commit(rows)
        for binding in settings:
            if unsaved.get(binding.key) is binding:
                del unsaved[binding.key]
        if self.emit is not None:
            announce(self.emit, rows, calls)
        if self.notify is not None:
            await self.notify(self.frame, rows)

    def _effects(self) -> list[Row]:
        published, usages = self.frame.take_effects()
        secrets = self.frame.secrets if published else ()
        tables = (Row("table", {"name": name, "rows": hide_within(data, secrets)}) for name, data in published)
        return [*map(usage_row, usages), *tables]

    def _settings(self, bindings: Iterable[Override]) -> dict[Override, Row]:
        """Rows for those that can be stored."""
        rows = {}
        for binding in bindings:
            implicit = binding.key
            if not isinstance(implicit, Implicit) or implicit.secret:
                continue
            with suppress(ValueError):
                value = hide_within(to_json_value(binding.target), self.frame.secrets)
                if implicit.bind(value).target == binding.target:
                    rows[binding] = Row("progress", {"event": "set", "name": implicit.name, "value": value})
                    continue
            _warn_once(implicit.name)
        return rows


@cache
def _warn_once(name: str) -> None:
    logger.warning("a value of `%s` holds a secret or does not survive as JSON: it stays in memory only", name)
