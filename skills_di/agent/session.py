"""`Session`: one conversation."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, Self, TypeVar, overload

import anyio.lowlevel
from typing_extensions import TypeForm

from skills_di.agent.engine import Engine, Live
from skills_di.agent.settings import config_row
from skills_di.agent.state.conversation import Ledger
from skills_di.agent.state.queue import run_sync
from skills_di.agent.streaming import Emit, streamed
from skills_di.agent.subscriptions import Subscriber, Subscriptions
from skills_di.agent.turns.history import checked_history
from skills_di.agent.turns.loop import run_turn
from skills_di.agent.turns.outputs import output_for
from skills_di.agent.turns.turn import Turn
from skills_di.errors import ApprovalRequired, SessionConflict, StoreError, UsageError
from skills_di.events import ApprovalRequested, Event, TurnEnded
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.secrets import hide_within
from skills_di.messages import Message, ToolCall, Usage
from skills_di.records import Row
from skills_di.tools.calling.frame import Frame, running_frame
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Conversation
from skills_di.tools.calling.tables import SUBJECTS, table_rows

T = TypeVar("T")


class Session:
    """One conversation, made by `agent.session()`. Its turns queue.

    It belongs to the identity implicits in effect at its first turn. Every method and property raises `ScopeMismatch`
    under any others, before anything is read, sent or run.
    """

    def __init__(
        self,
        engine: Engine,
        session_id: str | None = None,
        scopes: Scopes | None = None,
        history: Iterable[Mapping[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
        /,
    ) -> None:
        if session_id is not None and not (isinstance(session_id, str) and session_id):
            raise UsageError("a session's id is a non-empty string, or None for one that is not stored.")
        self._engine = engine
        self._id = session_id
        self._overrides = read_scopes(scopes)
        engine.runtime.catalog.with_implicits(override.key for override in self._overrides)
        self._history = checked_history(history)
        self._variables = dict(variables or ())
        self._live = Live(Ledger(Conversation(engine.runtime))) if session_id is None else None
        self._subscriptions: Subscriptions | None = None
        self._output: Any = None
        self._queues = True
        self._can_pause = True

    @property
    def id(self) -> str | None:
        return self._id

    @property
    def messages(self) -> list[Message]:
        """A copy of the history, as Chat Completions dicts. For a stored session this blocks: see `read`."""
        return copy.deepcopy(self._now().ledger.journal.rows_of("messages") or self._history)

    @property
    def usage(self) -> Usage:
        """Of every turn so far, with that of agents which were called as tools."""
        return self._now().ledger.journal.usage

    @overload
    async def answer(self, text: str) -> str: ...
    @overload
    async def answer(self, text: str, *, output: TypeForm[T]) -> T: ...
    async def answer(self, text: str, *, output: Any = None) -> Any:
        """Run a turn, and return the reply's text, or a value of the type `output`. What was pending is denied.

        Raises `ApprovalRequired` if a call needs a decision. After any error the history is valid, and the session can
        go on.
        """
        return await self._run(_checked(text), output)

    @overload
    def answer_sync(self, text: str) -> str: ...
    @overload
    def answer_sync(self, text: str, *, output: TypeForm[T]) -> T: ...
    def answer_sync(self, text: str, *, output: Any = None) -> Any:
        """`answer`, for code with no event loop."""
        return run_sync(self.answer(text, output=output))

    @overload
    async def resume(self) -> Any: ...
    @overload
    async def resume(self, *, output: TypeForm[T]) -> T: ...
    async def resume(self, *, output: Any = None) -> Any:
        """Go on with the last turn, after decisions, a model error or a crash, and return what `answer` would have.

        If that turn is over, its answer is returned again. A type cannot be stored, so in another process or through
        another `Session` object, give `output` again.
        """
        return await self._run(None, output)

    def stream(
        self, text: str | None = None, *, output: Any = None
    ) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        """`answer`, or with no text `resume`, as events: `async with session.stream(text) as events`.

        A pause is reported in events, not raised. Leaving the block early stops the turn and cleans up.
        """

        async def turn(emit: Emit, begun: Callable[[], None]) -> None:
            answer = None
            pending: tuple[ToolCall, ...] = ()
            try:
                answer = await self._run(text if text is None else _checked(text), output, emit, begun)
            except ApprovalRequired as pause:
                pending = pause.pending
            # Only now that the session is free, so that the consumer can decide at once.
            for call in pending:
                emit(ApprovalRequested(call))
            assert self._live is not None
            emit(TurnEnded(output=answer, pending=pending, usage=self._live.ledger.journal.usage))

        return streamed(turn)

    async def pending(self) -> list[ToolCall]:
        """The calls that wait for a decision."""
        return copy.deepcopy((await self._current()).ledger.journal.pending())

    async def approve(self, call_id: str) -> None:
        """Let a pending call run, once, at the next `resume`. Raises `UsageError` if it is not pending."""
        async with self._deciding(call_id) as turn:
            await turn.approve(call_id)

    async def deny(self, call_id: str, reason: str = "") -> None:
        """Refuse a pending call. The model reads the reason at the next `resume`."""
        async with self._deciding(call_id) as turn:
            await turn.deny(call_id, reason)

    async def supply(self, call_id: str, result: Any) -> None:
        """Give the result of a pending call to a tool that has no handler."""
        async with self._deciding(call_id) as turn:
            await turn.supply(call_id, result)

    async def read(self, subject: str) -> list[dict[str, Any]]:
        """A copy of the rows of `messages`, `tool_calls`, `tools`, `config` or a data table."""
        journal = (await self._current()).ledger.journal
        if subject not in SUBJECTS and subject not in journal.tables:
            raise UsageError(f"there is no subject {subject!r}. There are: {', '.join([*SUBJECTS, *journal.tables])}.")
        return copy.deepcopy(journal.rows_of(subject) or (self._history if subject == "messages" else []))

    def subscribe(self, subject: str, subscriber: Subscriber) -> Callable[[], None]:
        """Call a function, sync or async, with each row that this object commits to a subject from now on.

        The turn waits for it, so one on `tool_calls` sees each call before it runs. If it fails, that is logged and the
        turn goes on. Returns a function that unsubscribes.
        """
        identity = self._engine.runtime.claims(self._overrides).settle_sync()
        self._live_for(identity).ledger.refresh_sync()
        self._subscriptions = self._subscriptions or Subscriptions()
        return self._subscriptions.add(subject, subscriber, identity)

    async def attach(self, name: str, rows: Iterable[Any]) -> None:
        """Append rows to a data table, new or not, which tools get through `data_tables` and the model never sees."""
        await self._add(Row("table", {"name": name, "rows": table_rows(name, rows)}))

    async def configure(self, **settings: Any) -> None:
        """Change `model` (a name), `temperature` or `max_tokens` from the next turn on. None resets one."""
        await self._add(config_row(settings))

    async def close(self) -> None:
        """Close the session's long-lived values. Its history stays, and it may be used again."""
        async with self._holding() as (live, _):
            await live.conversation.close()
        self._engine.held.pop(live, None)

    async def delete(self) -> None:
        """Close the session, and remove its rows and logs."""
        # Without reading, so that a damaged session can be deleted. The store checks the owner.
        async with self._holding(read=False) as (live, _):
            await live.ledger.delete()
            await live.conversation.close()
        self._engine.held.pop(live, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(
        self, text: str | None, output: Any, emit: Emit | None = None, begun: Callable[[], None] | None = None
    ) -> Any:
        async with self._holding() as (live, turn):
            if text is None and output is None and turn.journal.typed and (output := self._output) is None:
                raise UsageError("this turn was asked for a typed answer. Give the type again: resume(output=...).")
            turn.output, turn.emit = output_for(output), emit
            if text is None and not (turn.journal.messages or self._history):
                raise UsageError("this session has no turn to resume. Start one with answer(text).")
            with self._traced(turn.frame):
                await turn.prepare()
                await self._start_writing(live, turn)
                self._output = output
                if text is not None:
                    await turn.begin(text)
                if begun is not None:
                    begun()
                try:
                    await run_turn(turn, self._engine.max_steps)
                except BaseException as error:
                    # If the store cannot be written now, the next turn finds the open calls and closes them.
                    with suppress(SessionConflict, StoreError):
                        await turn.close_calls("The turn was interrupted.")
                    if isinstance(error, asyncio.CancelledError):
                        # `gather` may drop the message by which an anyio scope knows its own cancellation.
                        await anyio.lowlevel.checkpoint_if_cancelled()
                    raise
            return turn.answer()

    def _traced(self, frame: Frame) -> Any:
        if frame.tracing is None:
            return nullcontext()
        attributes = {
            "gen_ai.agent.name": self._engine.name,
            "gen_ai.provider.name": self._engine.vendor,
            "gen_ai.conversation.id": frame.session_id,
        }
        return frame.tracing.span("invoke_agent", self._engine.name, frame.context, attributes)

    @asynccontextmanager
    async def _deciding(self, call_id: str) -> AsyncIterator[Turn]:
        async with self._holding() as (live, turn):
            turn.waiting(call_id)  # Before the lease, which would make the session if there is none.
            await self._start_writing(live, turn)
            yield turn

    async def _add(self, row: Row) -> None:
        async with self._holding() as (live, turn):
            await self._start_writing(live, turn, claim=bool(turn.frame.identity))
            await turn.commit([Row(row.subject, hide_within(row.data, turn.frame.secrets))])

    async def _start_writing(self, live: Live, turn: Turn, *, claim: bool = True) -> None:
        await live.ledger.acquire()
        if claim:
            live.conversation.claim(turn.frame.identity)
        if self._history:
            if turn.journal.messages:
                raise UsageError(f"session {self._id!r} already has messages, so it cannot be given history=.")
            await live.ledger.seed(hide_within(self._history, turn.frame.secrets))
            self._history = []

    @asynccontextmanager
    async def _holding(self, *, read: bool = True) -> AsyncIterator[tuple[Live, Turn]]:
        """Check the owner, wait for earlier turns and catch up with the store. Nothing is written or claimed yet."""
        identity = await self._engine.runtime.claims(self._overrides).settle()
        live = self._live_for(identity)
        conversation, outer = live.conversation, running_frame()
        if outer is not None and any(frame.open and frame.conversation is conversation for frame in outer.enclosing()):
            raise UsageError("a tool or subscriber cannot use the session that it runs in. Use another session.")
        ticket = await live.queue.enter(wait=self._queues)
        frame = None
        try:
            if read:
                await live.ledger.refresh()
                self._live = live
            frame = Frame(conversation, identity, self._overrides)
            turn = Turn(self._engine, live.ledger, frame, self._variables)
            turn.can_pause = self._can_pause
            turn.notify = self._subscriptions.notify if self._subscriptions else None
            yield live, turn
        finally:
            if frame is not None:
                frame.open = False
            if self._id is not None:
                self._engine.hold(live)
            try:
                await live.ledger.release()
            finally:
                live.queue.leave(ticket)

    def _live_for(self, identity: Identity) -> Live:
        live = self._live if self._id is None else self._engine.stored(self._id, identity)
        assert live is not None
        live.conversation.admit(identity)
        return live

    async def _current(self) -> Live:
        live = self._live_for(await self._engine.runtime.claims(self._overrides).settle())
        await live.ledger.refresh()
        self._live = live
        return live

    def _now(self) -> Live:
        live = self._live_for(self._engine.runtime.claims(self._overrides).settle_sync())
        live.ledger.refresh_sync()
        self._live = live
        return live


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f"a message is text, not {type(text).__name__}.")
    return text
