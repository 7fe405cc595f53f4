"""The gates through which a turn's calls reach the door."""

from collections.abc import Awaitable, Callable

from skills_di.agent.state import rows
from skills_di.agent.state.journal import CallState
from skills_di.records import Row
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import Gate
from skills_di.tools.results import Effects, Finished, Paused

Commit = Callable[[list[Row], Effects | None], Awaitable[None]]


class JournalGate(Gate):
    """Writes each step of one call to its session's journal, so that it can go on in any process."""

    def __init__(self, call: CallState, commit: Commit, looks_ahead: bool) -> None:
        super().__init__(looks_ahead=looks_ahead)
        self.call = call
        self._commit = commit

    async def keep(self, paused: Paused) -> bool:
        await self._commit([rows.asked(paused)], None)
        return True

    async def may_run(self, blueprint: Blueprint) -> bool:
        if not blueprint.writes:
            return True
        # Committed first, so that a write never starts without the lease, and is never silently run again.
        await self._commit([rows.started(self.call.id)], None)
        # Under a lease that several processes share, another may have got there first.
        return self.call.result is None and (self.call.starts == 1 or blueprint.options.repeatable)

    async def commit(self, frame: Frame, finished: Finished) -> None:
        await self._commit([rows.result(self.call.model_id, finished.result)], finished.effects)


class UnattendedGate(JournalGate):
    """For an agent that is another's tool. The caller's turn cannot pause for it, so nobody can be asked."""

    async def keep(self, paused: Paused) -> bool:
        return False
