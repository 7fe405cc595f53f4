"""The gates through which a turn's calls reach the door."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

from skills_di.agent.state import rows
from skills_di.agent.state.journal import CallState, Route
from skills_di.agent.turns.recorder import Recorder
from skills_di.agent.turns.reviews import has_reviewers, send_for_review
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import Approver, Gate
from skills_di.tools.results import Finished, Paused


class CallingTurn(Protocol):
    recorder: Recorder

    def route_through(self, route: Route, handoff: Blueprint) -> Awaitable[Route]: ...


class JournalGate(Gate):
    """Writes each step of one call to its session's journal, so that it can go on in any process."""

    can_pause = has_session = True
    attempt: str | None = None
    """If the call is to an agent that may pause: the token that this attempt writes that agent's rows under."""

    def __init__(self, call: CallState, turn: CallingTurn, looks_ahead: bool) -> None:
        super().__init__(looks_ahead=looks_ahead)
        self.call = call
        self.turn = turn
        self._earlier_attempt = call.attempt

    @property
    def has_reviewers(self) -> bool:
        return has_reviewers(self.turn.recorder)

    def is_suspended(self, *, was_cancelled: bool) -> bool:
        call = self.call
        if self.attempt is None or call.inner is None:
            return False
        if call.attempt not in (self._earlier_attempt, self.attempt):
            return True
        # After a failure only an open question keeps it open. Otherwise the turn would end with nothing to show.
        return call.is_paused if was_cancelled else bool(call.inner.pending())

    async def keep(self, paused: Paused) -> bool:
        if paused.for_review:
            await send_for_review(self.turn.recorder, self.call, paused)
        elif self.can_pause:
            await self.turn.recorder.commit([rows.asked(paused)])
        return paused.for_review or self.can_pause

    async def may_run(self, blueprint: Blueprint) -> bool:
        if not blueprint.writes:
            return True
        # Committed first, so that a write never starts without the lease, and is never silently run again.
        await self.turn.recorder.commit([rows.started(self.call.id)])
        # Under a lease that several processes share, another may have got there first.
        return self.call.result is None and (self.call.starts == 1 or blueprint.options.repeatable)

    async def commit(self, frame: Frame, finished: Finished) -> None:
        recorder, result = self.turn.recorder, finished.result
        try:
            if result.files:
                await recorder.conversation.put_files(result.files)
        except asyncio.CancelledError:  # The files are still being written, and the call has happened.
            await recorder.commit([rows.result(self.call.model_id, result)], finished.effects)
            raise
        await recorder.commit([rows.result(self.call.model_id, result)], finished.effects)


class UnattendedGate(JournalGate):
    """For an agent that is another's tool, where the caller cannot pause for it."""

    can_pause = False

    def __init__(self, approver: Approver | None, call: CallState, turn: CallingTurn, looks_ahead: bool) -> None:
        super().__init__(call, turn, looks_ahead)
        self.approver = approver
