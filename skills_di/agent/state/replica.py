"""`Replica`: a conversation that follows its rows in a store, and reads only what it needs of them."""

from collections.abc import Collection
from functools import partial

from skills_di.agent.state import checkpoints, rows
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.implicits import take_over
from skills_di.agent.state.journal import Journal
from skills_di.agent.state.tables import StoredTable, still_there
from skills_di.agent.state.window import is_loaded
from skills_di.errors import StoreError
from skills_di.records import Cursor
from skills_di.stores.backend import Backend, Placed, Tail, now
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Rows

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
_PAGE = 64
"""The messages that are read at first, where the window's limit is in characters."""
_SPARE = 8
"""Read beyond the window's limit, since a page may begin with results whose calls it lacks."""


class Replica(AgentConversation):
    id: str

    def __init__(self, runtime: Runtime, backend: Backend, session_id: str, owner_text: str) -> None:
        super().__init__(runtime, session_id)
        self.backend, self.owner_text = backend, owner_text
        self._cursor: Cursor | None = None
        self._checkpointed = 0
        """The position of the latest checkpoint that it knows of."""
        self._is_sole_writer = False
        """Then nobody else has anything to add."""

    @property
    def epoch(self) -> str | None:
        """It changes when the session is deleted and made again."""
        return None if self._cursor is None else self._cursor.epoch

    @property
    def _wanted(self) -> int | None:
        limits = self.runtime.limits
        if limits.history_messages is not None:
            return limits.history_messages + _SPARE
        return None if limits.history_chars is None else _PAGE

    async def refresh(self) -> None:
        await self._refresh(self.backend)

    def refresh_sync(self) -> None:
        now(self._refresh(self.backend.blocking))

    async def _refresh(self, backend: Backend) -> None:
        while not self._is_sole_writer:
            cursor = self._cursor
            tail = await backend.read(self.id, self.owner_text, cursor, self._wanted)
            # If a commit or another reader has moved the cursor meanwhile, this tail starts in the wrong place.
            if self._cursor == cursor and not self._is_sole_writer:
                await self._absorb(tail, backend)
                return

    async def _absorb(self, tail: Tail | None, backend: Backend) -> None:
        if self._cursor is not None and (tail is None or tail.cursor.epoch != self._cursor.epoch):
            self._forget()  # It was deleted, and perhaps made again.
        if tail is None:
            return
        if tail.checkpoint is not None and not self._start_at_checkpoint(tail):
            await self._read_from_the_start(tail.cursor.epoch, backend)
            return
        known = self.journal.implicits
        if tail.checkpoint is None:
            self.journal.implicits = {}
        try:
            rows.replay(tail.rows, self.journal)
        except _MALFORMED as error:
            self._forget()
            raise StoreError(f"session {self.id!r} holds a row that is not in its format ({error!r}).") from error
        self._cursor = tail.cursor
        take_over(self.journal.implicits, self)
        self.journal.implicits = known | self.journal.implicits
        await self._load_window(backend)

    def _start_at_checkpoint(self, tail: Tail) -> bool:
        assert tail.checkpoint is not None
        end = Cursor(tail.cursor.epoch, tail.checkpoint.position)
        try:
            checkpoints.restore(
                tail.checkpoint, self.journal, partial(StoredTable, self.backend, self.id, self.owner_text, end)
            )
            self.journal.transcript.add_earlier([(position, row.data) for position, row in tail.messages])
        except _MALFORMED:
            return False
        self._checkpointed = end.position
        return True

    async def _read_from_the_start(self, epoch: str, backend: Backend) -> None:
        """For when the checkpoint is of no use."""
        self.tables.clear()
        self.journal, self._cursor, self._checkpointed = Journal(self.tables), None, 0
        tail = await backend.read(self.id, self.owner_text, Cursor(epoch, 0), None)
        if self._cursor is None:
            await self._absorb(tail, backend)

    async def _load_window(self, backend: Backend) -> None:
        while not is_loaded(self.journal, self.runtime.limits):
            await self._load_earlier(backend)

    async def load_earlier(self) -> None:
        await self._load_earlier(self.backend)

    def load_all_sync(self) -> None:
        while self.journal.transcript.skipped:
            now(self._load_earlier(self.backend.blocking))

    async def _load_earlier(self, backend: Backend) -> None:
        assert self._cursor is not None
        transcript, epoch = self.journal.transcript, self._cursor.epoch
        unread, count = transcript.unread, max(_PAGE, len(transcript.messages))
        while transcript.skipped and transcript.unread == unread and transcript is self.journal.transcript:
            page = still_there(
                await backend.search(self.id, self.owner_text, ["messages"], end=Cursor(epoch, unread), last=count)
            )
            if transcript.unread != unread:  # Another reader was quicker.
                return
            try:
                transcript.add_earlier([(position, row.data) for position, row in page])
                is_sound = len(page) == count or not transcript.skipped
            except _MALFORMED:
                is_sound = False
            if not is_sound:
                await self._read_from_the_start(epoch, backend)
            count *= 2

    async def search(self, subjects: Collection[str], start: int = 0, name: str | None = None) -> list[Placed]:
        if self._cursor is None or start >= self._cursor.position:
            return []
        found = await self.backend.search(self.id, self.owner_text, subjects, start=start, end=self._cursor, table=name)
        return still_there(found)

    async def table(self, name: str) -> Rows:
        if isinstance(table := self.tables[name], StoredTable):
            await table.load()
        return list(table)

    async def get_files(self, ids: Collection[str]) -> dict[str, bytes]:
        return await self.backend.get_files(self.id, self.owner_text, ids)

    def get_files_sync(self, ids: Collection[str]) -> dict[str, bytes]:
        return now(self.backend.blocking.get_files(self.id, self.owner_text, ids))

    async def is_running(self) -> bool:
        return await super().is_running() or await self.backend.is_leased(self.id, self.owner_text)

    async def ask_to_stop(self) -> bool:
        return await self.backend.ask_to_stop(self.id, self.owner_text)

    def _forget(self) -> None:
        super()._forget()
        self._cursor, self._checkpointed = None, 0
