"""`Session`: one conversation."""

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self, TypeVar, overload

from typing_extensions import TypeForm

from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.settings import config_row
from skills_di.agent.state import rows as row_format
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.history import checked_history
from skills_di.agent.state.queue import run_sync
from skills_di.agent.streaming import streamed
from skills_di.agent.turns.asking import Emit
from skills_di.agent.turns.outputs import output_for
from skills_di.agent.turns.subscriptions import Subscriber, Subscriptions
from skills_di.agent.turns.turn import Turn
from skills_di.errors import ApprovalRequired, UsageError
from skills_di.events import ApprovalRequested, Event, TurnEnded
from skills_di.injection.running.threads import on_thread
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.messages import Message, ToolCall, Usage
from skills_di.plain_arguments import require_values
from skills_di.tools.audit.logs import active_log, delete_logs
from skills_di.tools.calling.frame import open_frames
from skills_di.tools.calling.identity import Identity, identities_in_scope, require_identities
from skills_di.tools.calling.tables import SUBJECTS, table_rows

T = TypeVar("T")


class Session:
    """One conversation, made by `agent.session()`. Its turns queue.

    It belongs to the identity implicits in effect at its first turn. Every method and property raises `ScopeMismatch`
    under any others, before anything is read, sent or run.
    """

    def __init__(
        self,
        agent: AgentRuntime,
        session_id: str | None = None,
        scopes: Scopes | None = None,
        history: Iterable[Mapping[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
        /,
        *,
        is_default: bool = False,
    ) -> None:
        require_values(id=session_id, history=history, variables=variables)
        if session_id is not None and not (isinstance(session_id, str) and session_id):
            raise UsageError("a session's id is a non-empty string, or None for one that is not stored.")
        self._agent = agent
        self._id = session_id
        self._overrides = read_scopes(scopes)
        agent.tool_runtime.check_names([override.key for override in self._overrides])
        self._is_default = is_default
        # The default session is made with its agent, which may happen during anyone's request.
        self._made_under = () if is_default else identities_in_scope()
        self._history = checked_history(history)
        self._variables = dict(variables or ())
        self._conversation = AgentConversation(agent.tool_runtime) if session_id is None else None
        """For a stored session, the one that was last used: holding it saves reading the same rows again."""
        self._subscriptions: Subscriptions | None = None
        self._output: Any = None

    @property
    def id(self) -> str | None:
        return self._id

    @property
    def messages(self) -> list[Message]:
        """A copy of the history, as Chat Completions dicts. For a stored session this blocks: see `read`."""
        return copy.deepcopy(self._now().journal.rows_of("messages") or self._history)

    @property
    def usage(self) -> Usage:
        """Of every turn so far, with that of agents which were called as tools."""
        return self._now().journal.usage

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
            assert self._conversation is not None
            emit(TurnEnded(output=answer, pending=pending, usage=self._conversation.journal.usage))

        return streamed(turn)

    async def pending(self) -> list[ToolCall]:
        """The calls that wait for a decision."""
        return copy.deepcopy((await self._current()).journal.pending())

    async def approve(self, call_id: str) -> None:
        """Let a pending call run, once, at the next `resume`. Raises `UsageError` if it is not pending."""
        async with self._turn() as turn:
            await turn.approve(call_id)

    async def deny(self, call_id: str, reason: str = "") -> None:
        """Refuse a pending call. The model reads the reason at the next `resume`."""
        require_values(reason=reason)
        async with self._turn() as turn:
            await turn.deny(call_id, reason)

    async def supply(self, call_id: str, result: Any) -> None:
        """Give the result of a pending call to a tool that has no handler."""
        async with self._turn() as turn:
            await turn.supply(call_id, result)

    async def read(self, subject: str) -> list[dict[str, Any]]:
        """A copy of the rows of `messages`, `tool_calls`, `tools`, `config` or a data table."""
        journal = (await self._current()).journal
        if subject not in SUBJECTS and subject not in journal.tables:
            raise UsageError(f"there is no subject {subject!r}. There are: {', '.join([*SUBJECTS, *journal.tables])}.")
        return copy.deepcopy(journal.rows_of(subject) or (self._history if subject == "messages" else []))

    def subscribe(self, subject: str, subscriber: Subscriber) -> Callable[[], None]:
        """Call a function, sync or async, with each row that this object commits to a subject from now on.

        The turn waits for it, so one on `tool_calls` sees each call before it runs. If it fails, that is logged and the
        turn goes on. Returns a function that unsubscribes.
        """
        require_values(functions_are_values=True, subscriber=subscriber)
        identity = self._agent.tool_runtime.identity_sync(self._overrides)
        self._conversation_of(identity).refresh_sync()
        self._subscriptions = self._subscriptions or Subscriptions()
        return self._subscriptions.add(subject, subscriber, identity)

    async def attach(self, name: str, rows: Iterable[Any]) -> None:
        """Append rows to a data table, new or not, which tools get through `data_tables` and the model never sees."""
        require_values(name=name, rows=rows)
        row = row_format.table(name, table_rows(name, rows))
        async with self._turn() as turn:
            await turn.add(row)

    async def configure(self, **settings: Any) -> None:
        """Change `model` (a name), `temperature` or `max_tokens` from the next turn on. None resets one."""
        row = config_row(settings)
        async with self._turn() as turn:
            await turn.add(row)

    async def close(self) -> None:
        """Close the session's long-lived values. Its history stays, and it may be used again."""
        async with self._holding() as (conversation, _):
            await conversation.close()
        self._agent.held.pop(conversation, None)

    async def delete(self) -> None:
        """Close the session, and remove its rows and logs."""
        # Without reading, so that a damaged session can be deleted. The store checks the owner.
        async with self._holding(read=False) as (conversation, identity):
            # Only a session that existed shows that the entries under its id are this identity's.
            if await conversation.delete() and self._id is not None:
                logs = [log for log in (*self._agent.logs(), active_log.get()) if log is not self._agent.store]
                await on_thread(delete_logs, logs, self._id, identity.as_text())
            await conversation.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(
        self, text: str | None, output: Any, emit: Emit | None = None, begun: Callable[[], None] | None = None
    ) -> Any:
        def opened() -> None:
            self._output = output
            if begun is not None:
                begun()

        async with self._holding() as (conversation, identity):
            if text is None and output is None and conversation.journal.typed:
                output = self._output
            async with self._new_turn(conversation, identity, output, emit) as turn:
                return await turn.run(text, opened)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Turn]:
        async with self._holding() as (conversation, identity), self._new_turn(conversation, identity) as turn:
            yield turn

    def _new_turn(
        self, conversation: AgentConversation, identity: Identity, output: Any = None, emit: Emit | None = None
    ) -> Turn:
        return Turn(
            self._agent,
            conversation,
            identity,
            self._overrides,
            variables=self._variables,
            output=output_for(output),
            history=self._history,
            emit=emit,
            subscriptions=self._subscriptions,
        )

    @asynccontextmanager
    async def _holding(self, *, read: bool = True) -> AsyncIterator[tuple[AgentConversation, Identity]]:
        """Check the owner, wait for earlier turns and catch up with the store. Nothing is written or claimed yet."""
        identity = await self._agent.tool_runtime.identity(self._overrides)
        conversation = self._conversation_of(identity)
        if any(frame.conversation is conversation for frame in open_frames()):
            raise UsageError("a tool or subscriber cannot use the session that it runs in. Use another session.")
        ticket = await conversation.queue.enter(wait=not self._is_default)
        try:
            conversation.admit(identity)  # The turn before this one may have been the first.
            if read:
                await conversation.refresh()
                self._conversation = conversation
            yield conversation, identity
        finally:
            self._agent.hold(conversation)
            conversation.queue.leave(ticket)

    def _conversation_of(self, identity: Identity) -> AgentConversation:
        require_identities(self._made_under, identity.values)
        conversation = self._conversation if self._id is None else self._agent.conversation(self._id, identity)
        assert conversation is not None
        conversation.admit(identity)
        return conversation

    async def _current(self) -> AgentConversation:
        conversation = self._conversation_of(await self._agent.tool_runtime.identity(self._overrides))
        await conversation.refresh()
        self._conversation = conversation
        return conversation

    def _now(self) -> AgentConversation:
        conversation = self._conversation_of(self._agent.tool_runtime.identity_sync(self._overrides))
        conversation.refresh_sync()
        self._conversation = conversation
        return conversation


def _checked(text: object) -> str:
    if not isinstance(text, str):
        require_values(text=text)
        raise UsageError(f"a message is text, not {type(text).__name__}.")
    return text
