"""`AgentConversation`: a conversation with a model, and so with a journal."""

from collections.abc import Sequence

from skills_di.agent.state import rows
from skills_di.agent.state.history import is_question
from skills_di.agent.state.journal import Journal
from skills_di.agent.state.queue import TurnQueue
from skills_di.messages import Message
from skills_di.records import Row
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects


class AgentConversation(Conversation):
    """The state of a session with no id. No store keeps it, so there is nothing to read and no lease to take."""

    __slots__ = ("journal", "queue")

    def __init__(self, runtime: Runtime, session_id: str | None = None) -> None:
        super().__init__(runtime, session_id)
        self.journal = Journal(self.tables)
        self.queue = TurnQueue()

    async def refresh(self) -> None:
        """Read what others have committed. Raises `ScopeMismatch` if the stored session has another owner."""

    def refresh_sync(self) -> None:
        """`refresh`, blocking."""

    async def acquire(self) -> None:
        """Become the one writer, up to date. Raises `SessionConflict` if there is another. Always `release` after."""

    async def release(self) -> None:
        """Stop being the writer."""

    def rows_for(self, effects: Effects) -> list[Row]:
        return [*map(rows.usage, effects.usage), *(rows.table(name, batch) for name, batch in effects.tables)]

    async def commit(self, new: Sequence[Row], effects: Effects | None = None) -> None:
        """Add all the rows or none. If they are added, the implicits and variables of `effects` are set too."""
        rows.replay(new, self.journal)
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
        self.journal.add_history(messages)
        return []

    async def delete(self) -> bool:
        """True if a store had the session."""
        self._forget()
        return False

    def _forget(self) -> None:
        for kept in (self.tables, self.implicits, self.keeper.variables):
            kept.clear()
        self.keeper.retire_all()
        self.journal = Journal(self.tables)
