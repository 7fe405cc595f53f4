"""`Meter`: recording each model request, for the session, for `on_usage=` and for `Limits(turn_tokens=)`."""

import asyncio
from contextvars import ContextVar
from typing import Any

from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.errors import LimitExceeded
from skills_di.injection.plans.injector import Purpose
from skills_di.injection.plans.uses import Use
from skills_di.injection.running.supervision import supervise
from skills_di.injection.running.threads import finish
from skills_di.injection.state import current_scope
from skills_di.messages import Usage
from skills_di.records import Row
from skills_di.tools.audit.logs import report
from skills_di.tools.calling.frame import Frame

_watching: ContextVar[tuple["Meter", ...]] = ContextVar("skills_di.meters", default=())


class Meter:
    """Of one agent's part in one turn. The meters of the turns around it see its requests too, as they end."""

    __slots__ = ("_conversation", "_frame", "_on_usage", "_outer", "_spent", "_unsaved", "_watches", "is_watched")

    def __init__(self, frame: Frame, conversation: AgentConversation, on_usage: Use | None) -> None:
        self._frame, self._conversation, self._on_usage = frame, conversation, on_usage
        self._unsaved: list[Row] = []
        self._spent: int | None = None
        self._watches = on_usage is not None or frame.limits.turn_tokens is not None
        around = frame.context.get(_watching)
        self._outer = tuple(meter for meter in around if meter.is_open) if around else ()
        self.is_watched = self._watches or bool(self._outer)
        if self._watches or around:
            frame.context.run(_watching.set, self._watchers)

    @property
    def is_open(self) -> bool:
        return self._frame.is_open

    @property
    def _watchers(self) -> tuple["Meter", ...]:
        return (*self._outer, self) if self._watches else self._outer

    def note(self, request: Row, usage: Usage | None) -> None:
        self._unsaved += [request] if usage is None else [request, rows.usage(usage)]

    def take_rows(self) -> list[Row]:
        """Those that are yet to be committed."""
        unsaved, self._unsaved = self._unsaved, []
        return unsaved

    def begin_turn(self) -> None:
        """The journal still has the last turn's count, and a loader may ask an agent before the question is kept."""
        self._spent = self._spent or 0

    def check(self) -> None:
        """Raise if this turn, or one around it, may make no more requests."""
        for meter in self._watchers:
            meter.check_own()

    def check_own(self) -> None:
        if self._spent is None:
            journal = self._conversation.journal
            self._spent = journal.tokens - journal.tokens_before_turn
        if (limit := self._frame.limits.turn_tokens) is not None and self._spent >= limit:
            raise LimitExceeded(
                f"the turn has used {self._spent:,} tokens, and its limit is {limit:,}. See Limits(turn_tokens=)."
            )

    async def announce(self, request: Row) -> None:
        """The request has been paid for, so a cancellation waits for this."""
        told: list[Any] = []
        hearings = [hearing for meter in self._watchers if (hearing := meter.hear(request.data, told)) is not None]
        if hearings:
            await finish(asyncio.gather(*hearings))

    def hear(self, request: dict[str, Any], told: list[Any]) -> asyncio.Task[None] | None:
        """A function that two of the agents share is told once."""
        self._spent = (self._spent or 0) + request["input_tokens"] + request["output_tokens"]
        if self._on_usage is None or self._on_usage.injector.function in told:
            return None
        told.append(self._on_usage.injector.function)
        return asyncio.create_task(self._tell(self._on_usage, dict(request)))

    async def _tell(self, on_usage: Use, request: dict[str, Any]) -> None:
        context = self._frame.new_context()
        context.run(_watching.set, ())  # Or an agent that it asks would be billed through it, without end.
        try:
            plan = on_usage.injector.plan(context[current_scope], Purpose.TOOL, 1, ())
            await supervise(plan, context, (request,), {})
        except Exception as error:
            report("`on_usage=` failed, and the turn goes on", error, self._frame.secrets)
