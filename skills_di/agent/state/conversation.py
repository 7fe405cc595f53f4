"""`AgentConversation`: a conversation with a model, and so with a journal."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any
from weakref import ref

from skills_di.agent.state import rows
from skills_di.agent.state.journal import Journal
from skills_di.agent.state.queue import TurnQueue
from skills_di.agent.state.running import RunningTurn
from skills_di.agent.state.transcript import is_question
from skills_di.errors import UsageError
from skills_di.files import File, FileReference, stored_file
from skills_di.injection.secrets import Secrets
from skills_di.messages import Message
from skills_di.records import Row
from skills_di.stores.backend import Placed
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects, Rows


class AgentConversation(Conversation):
    """The state of a session with no id. No store keeps it, so there is nothing to read and no lease to take."""

    __slots__ = ("_data", "_rows", "guests", "journal", "latest", "queue")

    def __init__(self, runtime: Runtime, session_id: str | None = None) -> None:
        super().__init__(runtime, session_id)
        self.journal = Journal(self.tables)
        self.queue = TurnQueue()
        self.latest: RunningTurn | None = None
        """The last turn that it had in this process, which may have ended."""
        self.guests: dict[ref[Any], Conversation] = {}
        """For each agent that it was handed to, that agent's long-lived values."""
        self._rows: list[Row] = []
        self._data: dict[str, bytes] = {}

    def all_secrets(self) -> Secrets:
        """Its own, with all that the agents which it was handed to have come to know."""
        for guest in self.guests.values():
            self.keeper.secrets.update(guest.keeper.secrets)
        return self.keeper.secrets

    async def drop_lost_guests(self) -> None:
        """A loader may make a new agent for each turn, and nothing can reach the values of one that is gone."""
        self.all_secrets()  # What they knew stays hidden.
        for agent in [agent for agent in self.guests if agent() is None]:
            if (guest := self.guests.pop(agent, None)) is not None:
                await guest.close_soon()

    # Reading

    async def refresh(self) -> None:
        """Read what others have committed. Raises `ScopeMismatch` if the stored session has another owner."""

    def refresh_sync(self) -> None:
        """`refresh`, blocking."""

    async def load_earlier(self) -> None:
        """Load more of the messages that the transcript has skipped."""

    async def search(self, subjects: Collection[str], start: int = 0, name: str | None = None) -> list[Placed]:
        """The rows of these subjects, as far as the journal has come. With `name`, only those whose data has that."""
        placed = enumerate(self._rows[start:], start)
        return [(at, row) for at, row in placed if row.subject in subjects and name in (None, row.data.get("name"))]

    async def table(self, name: str) -> Rows:
        return list(self.tables[name])

    async def is_running(self) -> bool:
        """True if a turn holds it, in any process."""
        return self.latest is not None and not self.latest.has_ended

    async def ask_to_stop(self) -> bool:
        """Leave word for a turn in another process. False if there is none."""
        return False

    # Files

    def files(self) -> list[File]:
        unique = {(reference["id"], reference["name"]): reference for _, reference in self.journal.transcript.files}
        return [stored_file(reference, partial(self._read_file, reference)) for reference in unique.values()]

    def _read_file(self, reference: FileReference) -> bytes:
        if (data := self.get_files_sync([reference["id"]]).get(reference["id"])) is None:
            raise UsageError(f"{reference['name'] or 'a file'} is gone: its session has been deleted.")
        return data

    async def put_files(self, files: Sequence[File]) -> None:
        """Keep files, before the rows that refer to them are committed."""
        self._data.update((file.id, file.data) for file in files)

    async def get_files(self, ids: Collection[str]) -> dict[str, bytes]:
        return self.get_files_sync(ids)

    def get_files_sync(self, ids: Collection[str]) -> dict[str, bytes]:
        return {key: self._data[key] for key in ids if key in self._data}

    # Writing

    @property
    def may_write(self) -> bool:
        return True

    async def acquire(self) -> None:
        """Become the one writer, up to date. Raises `SessionConflict` if there is another. Always `release` after."""

    async def release(self) -> None:
        """Stop being the writer."""

    def rows_for(self, effects: Effects) -> list[Row]:
        new = [*map(rows.usage, effects.usage), *(Row(rows.REQUESTS, request) for request in effects.requests)]
        new += [rows.table(name, batch) for name, batch in effects.tables]
        return new if effects.handoff is None else [*new, rows.handoff(*effects.handoff)]

    async def commit(self, new: Sequence[Row], effects: Effects | None = None, *, last: bool = False) -> None:
        """Add all the rows or none. If they are added, the implicits and variables of `effects` are set too.

        Args:
            last: They end the turn, so its lease may be released with them.
        """
        self._rows += new
        rows.replay(new, self.journal)
        if effects is not None:
            self._keep_settings(effects)

    def _keep_settings(self, effects: Effects | None) -> None:
        if effects is not None and (effects.implicits or effects.variables):
            self.apply(Effects(implicits=effects.implicits, variables=effects.variables))

    async def start_from(self, history: list[Message]) -> None:
        """Fill an empty session with a checked history."""
        # The last question begins a turn, so that `resume` can answer a history that ends with one.
        asked = next((index for index in reversed(range(len(history))) if is_question(history[index])), 0)
        await self.commit(
            [*self._add_past(history[:asked]), rows.turn(typed=False), *map(rows.message, history[asked:])]
        )

    def _add_past(self, messages: list[Message]) -> list[Row]:
        """Returns the rows to commit for the messages. With no store, it is quicker to make none."""
        self.journal.transcript.add_history(messages)
        return []

    # Ending

    async def delete(self) -> bool:
        """True if a store had the session."""
        self._forget()
        return False

    def _forget(self) -> None:
        kept: Any
        for kept in (self.tables, self.implicits, self.keeper.variables, self._rows, self._data):
            kept.clear()
        for conversation in (self, *self.guests.values()):
            conversation.keeper.retire_all()
        self.journal = Journal(self.tables)
        if self.latest is not None and self.latest.has_ended:
            self.latest = None

    async def close(self) -> None:
        try:
            while self.guests:
                await self.guests.popitem()[1].close()
        finally:
            await super().close()

    async def close_soon(self) -> None:
        try:
            while self.guests:
                await self.guests.popitem()[1].close_soon()
        finally:
            await super().close_soon()
