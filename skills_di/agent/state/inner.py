"""`InnerConversation`: that of an agent which is another's tool, and may pause."""

from collections.abc import Awaitable, Callable, Collection, Sequence

from skills_di.agent.state import rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.implicits import implicit_rows, take_over
from skills_di.agent.state.journal import CallState, Journal
from skills_di.errors import SessionConflict
from skills_di.files import File
from skills_di.records import Row
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects


class InnerConversation(AgentConversation):
    """Its rows are kept inside its caller's, so it shares that session's store, lease, files and deletion."""

    def __init__(
        self,
        runtime: Runtime,
        outer: AgentConversation,
        call: CallState,
        attempt: str,
        commit: Callable[[list[Row]], Awaitable[None]],
    ) -> None:
        super().__init__(runtime)
        self.journal = call.inner = call.inner or Journal({})
        self.tables = self.journal.tables
        self._outer, self._call, self._attempt, self._commit = outer, call, attempt, commit
        take_over(self.journal.implicits, self)

    @property
    def may_write(self) -> bool:
        return self._call.result is None and self._call.attempt == self._attempt

    async def acquire(self) -> None:
        # On Temporal, an attempt that was given up for dead may still be running under the same lease.
        await self._commit([rows.claim(self._call, self._attempt)])
        self._check_writer()

    def _check_writer(self) -> None:
        if not self.may_write:
            raise SessionConflict("this attempt to ask the agent has been given up, so nothing more of it is kept.")

    def rows_for(self, effects: Effects) -> list[Row]:
        return [*super().rows_for(effects), *implicit_rows(effects, self.all_secrets())]

    async def commit(self, new: Sequence[Row], effects: Effects | None = None, *, last: bool = False) -> None:
        self._check_writer()
        inside = [rows.inside(self._call, row, self._attempt) for row in new]
        # What it spends is its caller's at once, since the call may never finish.
        await self._commit([*inside, *filter(rows.is_spending, new)])
        self._check_writer()
        self._keep_settings(effects)

    async def put_files(self, files: Sequence[File]) -> None:
        await self._outer.put_files(files)

    async def get_files(self, ids: Collection[str]) -> dict[str, bytes]:
        return await self._outer.get_files(ids)

    def get_files_sync(self, ids: Collection[str]) -> dict[str, bytes]:
        return self._outer.get_files_sync(ids)
