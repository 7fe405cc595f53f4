"""`Session`: one conversation."""

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Self, TypeVar, overload

from typing_extensions import TypeForm

from skills_di.agent.config import config_row
from skills_di.agent.following import follow, last_events, stop_elsewhere
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state import rows as row_format
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.state.feed import Feed
from skills_di.agent.state.history import checked_history
from skills_di.agent.state.queue import run_sync
from skills_di.agent.state.running import CLEAN_UP_SECONDS, RunningTurn, wait_for_all
from skills_di.agent.state.stored import StoredConversation
from skills_di.agent.streaming import started, streamed
from skills_di.agent.turns.decisions import pending
from skills_di.agent.turns.outputs import output_for
from skills_di.agent.turns.questions import Question, checked_question
from skills_di.agent.turns.subscriptions import Subscriber, Subscriptions
from skills_di.agent.turns.turn import Preface, Turn
from skills_di.errors import ApprovalRequired, UsageError
from skills_di.events import Event
from skills_di.files import File, stored_file
from skills_di.injection.running.threads import on_thread
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.messages import Message, ToolCall, Usage
from skills_di.plain_arguments import require_values
from skills_di.records import Review
from skills_di.tools.audit.logs import delete_logs
from skills_di.tools.calling.frame import open_frames
from skills_di.tools.calling.identity import Identity, identities_in_scope, require_identities
from skills_di.tools.calling.tables import SUBJECTS, table_rows

T = TypeVar("T")


class Session:
    """One conversation, made by `agent.session()`. It runs one turn at a time, and further turns wait.

    A session belongs to the values that the identity implicits had at its first turn. If you use it under other values,
    it raises `ScopeMismatch` before anything is read, sent or run.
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
        """The id under which the session is stored, or None if it is not stored."""
        return self._id

    @property
    def messages(self) -> list[Message]:
        """A copy of the history, as Chat Completions dicts.

        For a stored session this blocks. In async code, use `await session.read("messages")`.
        """
        conversation = self._now()
        if isinstance(conversation, StoredConversation):
            conversation.load_all_sync()
        return copy.deepcopy(conversation.journal.public_messages() or self._history)

    @property
    def usage(self) -> Usage:
        """The requests and tokens of all turns, including agents called as tools. For a stored session this blocks."""
        return self._now().journal.usage

    @overload
    async def answer(self, text: Question) -> str: ...
    @overload
    async def answer(self, text: Question, *, output: TypeForm[T]) -> T: ...
    async def answer(self, text: Question, *, output: Any = None) -> Any:
        """Send a message, run the turn, and return the model's answer.

        Any call that is still pending from an earlier turn is denied. After any error the history is valid, and the
        session can go on.

        Args:
            text: The user's message: text, a `File`, or a list of both.
            output: A type that pydantic can validate. The answer is then a value of that type, in place of text.

        Raises:
            ApprovalRequired: A call needs a decision. Decide on it, and then call `resume`.
            ModelError: The model gave no usable reply, or none that fits `output`.
            LimitExceeded: The turn passed `max_steps` or another limit.
            SessionConflict: Another writer, such as another process, holds the session.
        """
        return await self._run(checked_question(text, self._agent.tool_runtime.limits), output)

    @overload
    def answer_sync(self, text: Question) -> str: ...
    @overload
    def answer_sync(self, text: Question, *, output: TypeForm[T]) -> T: ...
    def answer_sync(self, text: Question, *, output: Any = None) -> Any:
        """Run `answer` from code that has no event loop. Inside an event loop, this raises `UsageError`."""
        return run_sync(self.answer(text, output=output))

    @overload
    async def resume(self) -> Any: ...
    @overload
    async def resume(self, *, output: TypeForm[T]) -> T: ...
    async def resume(self, *, output: Any = None) -> Any:
        """Continue the last turn after decisions, a model error or a crash, and return its answer as `answer` does.

        If that turn is over, its answer is returned again. But if a review has been decided since, a new turn tells the
        outcome.

        Args:
            output: The turn's `output` type. A type cannot be stored, so give it again if another `Session` object
                began the turn.
        """
        return await self._run(None, output)

    def stream(
        self, text: Question | None = None, *, output: Any = None
    ) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        """Run a turn and yield its events: `async with session.stream(text) as events`.

        With no text, it resumes the last turn. A pause for approval is reported in events, and is not raised. If you
        leave the block early, the turn stops and cleans up.
        """
        return streamed(partial(self._run_with_feed, text, output))

    async def start(self, text: Question | None = None, *, output: Any = None) -> None:
        """Start a turn in the background, and return once it has begun. Read its events with `follow`.

        With no text, it resumes the last turn. The turn belongs to the agent: it goes on if the caller is cancelled,
        and `agent.close()` waits for it.
        """
        await started(partial(self._run_with_feed, text, output), self._id)

    @asynccontextmanager
    async def follow(self, *, output: Any = None) -> AsyncIterator[AsyncIterator[Event]]:
        """Yield the latest turn's events, from its beginning to `TurnEnded`: `async with session.follow() as events`.

        This works in any process, and leaving the block does not stop the turn. If the turn failed, the iteration
        raises its error. If it was cancelled or its process died, the iteration raises `TurnInterrupted`.

        Unless this process streams the turn, text comes a whole message at a time, there are no progress events, and a
        typed answer needs `output`.
        """
        conversation = await self._current()
        hint = self._output if output is None and conversation.journal.typed else output
        yield follow(conversation, output_for(hint))

    async def cancel(self) -> bool:
        """Stop the running turn, in any process, and wait up to five seconds for it. Return False if none runs."""
        conversation = await self._current()
        if (latest := conversation.latest) is not None and not latest.has_ended:
            latest.cancel()
            if all(frame.conversation is not conversation for frame in open_frames()):
                await wait_for_all([latest], CLEAN_UP_SECONDS)
            return True
        return await stop_elsewhere(conversation)

    async def rewind(self, turns: int = 1) -> None:
        """Remove the last turns from the conversation, to edit or regenerate them. Their rows stay in the store.

        No tool's write is undone. Pending calls are denied, and a call that those turns sent to review never runs.
        """
        if type(turns) is not int or turns < 1:
            require_values(turns=turns)
            raise UsageError(f"turns= is a whole number from 1, not {turns!r:.50}.")
        async with self._turn() as turn:
            await turn.rewind(turns)

    async def pending(self) -> list[ToolCall]:
        """Return the calls that wait for a decision or for a supplied result."""
        return copy.deepcopy(pending((await self._current()).journal, self._agent.tool_runtime.limits))

    async def reviews(self) -> list[Review]:
        """Return the session's calls that went to review, oldest first, each with its status and any decision."""
        conversation = await self._current()
        if not isinstance(conversation, StoredConversation):
            return []
        return await conversation.backend.reviews_of(conversation.id, conversation.owner_text)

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
        """Return a copy of a subject's rows.

        Args:
            subject: `messages`, `tool_calls`, `tools`, `config`, `model_requests`, or the name of a data table.

        Raises:
            UsageError: The session has no such subject.
        """
        conversation, subjects = await self._current(), (*SUBJECTS, row_format.REQUESTS)
        if subject in conversation.tables:
            return copy.deepcopy(await conversation.table(subject))
        if subject not in subjects:
            known = ", ".join([*subjects, *conversation.tables])
            raise UsageError(f"there is no subject {subject!r}. There are: {known}.")
        if subject != "messages":
            return [copy.deepcopy(row.data) for _, row in await conversation.search([subject])]
        while conversation.journal.transcript.skipped:
            await conversation.load_earlier()
        return copy.deepcopy(conversation.journal.public_messages() or self._history)

    async def file(self, id: str) -> File:
        """Return the file with this id, as listed under `files` in one of the session's messages or events.

        Raises:
            UsageError: The session has no such file.
        """
        conversation = await self._current()
        transcript = conversation.journal.transcript
        references = [reference for _, reference in transcript.files]
        if all(reference["id"] != id for reference in references):
            nested = (row for at, row in await conversation.search([row_format.INNER]) if not transcript.is_dropped(at))
            references = [reference for row in nested for reference in row_format.files_inside(row)]
        for reference in references:
            if reference["id"] == id and (found := await conversation.get_files([id])):
                return stored_file(reference, found[id])
        raise UsageError(f"this session has no file {id!r:.100}.")

    def subscribe(self, subject: str, subscriber: Subscriber) -> Callable[[], None]:
        """Call a sync or async function with each row that this `Session` object commits to a subject from now on.

        The turn waits for the subscriber, so a subscriber to `tool_calls` sees each call before it runs. If the
        subscriber raises, the exception is logged and the turn goes on.

        Returns:
            A function that unsubscribes.
        """
        require_values(functions_are_values=True, subscriber=subscriber)
        identity = self._agent.tool_runtime.identity_sync(self._overrides)
        self._conversation_of(identity).refresh_sync()
        self._subscriptions = self._subscriptions or Subscriptions()
        return self._subscriptions.add(subject, subscriber, identity)

    async def attach(self, name: str, rows: Iterable[Any]) -> None:
        """Append rows to a data table, and create the table if it is new.

        Tools read the table through `data_tables`. The model never sees it.

        Args:
            rows: Dicts, dataclasses or pydantic models.
        """
        require_values(name=name, rows=rows)
        row = row_format.table(name, table_rows(name, rows))
        async with self._turn() as turn:
            await turn.add(row)

    async def configure(self, **settings: Any) -> None:
        """Set `model` (a name), `temperature` or `max_tokens` from the next turn on. None resets a setting."""
        row = config_row(settings)
        async with self._turn() as turn:
            await turn.add(row)

    async def close(self) -> None:
        """Close the session's long-lived values. The history stays, and you can use the session again."""
        with await self._hold() as (conversation, _):
            await conversation.close()
        self._agent.held.pop(conversation, None)

    async def delete(self) -> None:
        """Close the session, and remove its rows and logs."""
        from skills_di.agent.erasure import logs_of

        # Without reading, so that a damaged session can be deleted. The store checks the owner.
        with await self._hold(read=False) as (conversation, identity):
            async with logs_of(self._agent, conversation, identity, self._overrides) as logs:
                # Only a session that existed shows that the entries under its id are this identity's.
                if await conversation.delete() and self._id is not None:
                    await on_thread(delete_logs, logs, self._id, identity.as_text())
            await conversation.close()

    async def __aenter__(self) -> Self:
        """Return the session. Leaving the block calls `close`."""
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(
        self,
        question: Question | None,
        output: Any,
        feed: Feed | None = None,
        begun: Callable[[], None] | None = None,
        preface: Preface | None = None,
    ) -> Any:
        def opened() -> None:
            self._output, running.feed = output, feed
            if begun is not None:
                begun()

        with (
            RunningTurn(self._agent.running) as running,
            await self._hold(wait=preface is None) as (conversation, identity),
        ):
            if question is None and output is None and conversation.journal.typed:
                output = self._output
            conversation.latest = running
            try:
                async with self._new_turn(conversation, identity, output, feed) as turn:
                    return await turn.run(question, opened, preface)
            finally:
                running.position = conversation.journal.position

    async def _run_with_feed(
        self, text: Question | None, output: Any, feed: Feed, begun: Callable[[], None], preface: Preface | None = None
    ) -> None:
        question = None if text is None else checked_question(text, self._agent.tool_runtime.limits)
        answer, waiting = None, tuple[ToolCall, ...]()
        try:
            answer = await self._run(question, output, feed, begun, preface)
        except ApprovalRequired as pause:
            waiting = pause.pending
        # Only now that the session is free, so that a reader can decide at once.
        assert self._conversation is not None
        for event in last_events(answer, waiting, self._conversation.journal.usage):
            feed.add(event)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Turn]:
        with await self._hold() as (conversation, identity):
            async with self._new_turn(conversation, identity) as turn:
                yield turn

    def _new_turn(
        self, conversation: AgentConversation, identity: Identity, output: Any = None, feed: Feed | None = None
    ) -> Turn:
        return Turn(
            self._agent,
            conversation,
            identity,
            self._overrides,
            variables=self._variables,
            output=output_for(output),
            history=self._history,
            feed=feed,
            subscriptions=self._subscriptions,
        )

    async def _hold(self, *, read: bool = True, wait: bool = True) -> "_Hold":
        """Check the owner, wait for earlier turns and catch up with the store. Nothing is written or claimed yet."""
        identity = await self._agent.tool_runtime.identity(self._overrides)
        conversation = self._conversation_of(identity)
        for frame in open_frames():
            if frame.conversation is conversation:
                raise UsageError("a tool or subscriber cannot use the session that it runs in. Use another session.")
        await conversation.queue.enter(wait=wait and not self._is_default)
        hold = _Hold(self._agent, conversation, identity)
        try:
            conversation.admit(identity)  # The turn before this one may have been the first.
            if read:
                await conversation.refresh()
                self._conversation = conversation
        except BaseException:
            hold.release()
            raise
        return hold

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


class _Hold:
    """A conversation that is the caller's alone, in this process, until the `with` block ends."""

    __slots__ = ("_agent", "_conversation", "_identity")

    def __init__(self, agent: AgentRuntime, conversation: AgentConversation, identity: Identity) -> None:
        self._agent, self._conversation, self._identity = agent, conversation, identity

    def __enter__(self) -> tuple[AgentConversation, Identity]:
        return self._conversation, self._identity

    def __exit__(self, *exception: object) -> None:
        self.release()

    def release(self) -> None:
        self._agent.hold(self._conversation)
        self._conversation.queue.leave()


async def start_prefaced(session: Session, question: Question | None, preface: Preface) -> Feed:
    """`Session.start`, except that it raises `SessionConflict` where that would wait for another turn."""
    return await started(partial(session._run_with_feed, question, None, preface=preface), session.id)  # noqa: SLF001


async def conversation_of(session: Session) -> AgentConversation:
    """Up to date, once the owner has been checked."""
    return await session._current()  # noqa: SLF001
