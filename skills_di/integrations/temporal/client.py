"""Using an agent that runs on Temporal workers. Nothing here needs the agent's code or its database."""

import asyncio
import hashlib
import json
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar, overload

from temporalio.client import Client
from typing_extensions import TypeForm

from skills_di.agent.hosting import Question, no_json_form, output_for
from skills_di.errors import ApprovalRequired, LimitExceeded, UsageError
from skills_di.events import Event
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.state import current_scope
from skills_di.integrations.temporal import wire
from skills_di.integrations.temporal.bindings import to_binding, to_variables
from skills_di.integrations.temporal.following import Follower
from skills_di.integrations.temporal.questions import question_fields
from skills_di.integrations.temporal.runs import Runs
from skills_di.integrations.temporal.wire import (
    Address,
    Bookmark,
    OutputFormat,
    Payload,
    Report,
    Request,
    pack,
    size,
)
from skills_di.json_values import to_json_value
from skills_di.messages import ToolCall
from skills_di.plain_arguments import require_values
from skills_di.stores.refusals import check_id
from skills_di.tools.hosting import identities_in_scope, open_frames, require_identities

T = TypeVar("T")
_RESUME = {"method": "resume"}
_starting: set[asyncio.Task[None]] = set()
"""An event loop keeps only weak references to its tasks."""


class TemporalAgent:
    """A client for an agent that runs on Temporal workers. It needs neither the agent's code nor its database.

    Args:
        client: A connected Temporal client.
        name: The name under which the workers serve the agent.
        task_queue: The workers' task queue.
    """

    def __init__(self, client: Client, name: str, *, task_queue: str = wire.TASK_QUEUE) -> None:
        require_values(client=client, name=name, task_queue=task_queue)
        self._client = client
        self._name = _text(name, "an agent's name")
        self._task_queue = task_queue

    def session(
        self, id: str, *, scopes: Scopes | None = None, variables: Mapping[str, Any] | None = None
    ) -> "TemporalSession":
        """Open the stored conversation with this id, or a new one.

        Args:
            scopes: `implicit.bind(value)` items, for implicits that are not secret. Workers find the implicits by name.
            variables: JSON values for templates.
        """
        return TemporalSession(self._client, self._task_queue, self._name, id, scopes, variables)


class TemporalSession:
    """A conversation whose turns run on workers, made by `TemporalAgent.session()`.

    Its methods raise the same errors as `Session`'s. The implicits that an enclosing `scope` binds are sent to the
    worker too. An override or a secret is refused, whether it is in that `scope` or in `scopes`.
    """

    def __init__(
        self,
        client: Client,
        task_queue: str,
        agent: str,
        session_id: str,
        scopes: Scopes | None,
        variables: Mapping[str, Any] | None,
        /,
    ) -> None:
        require_values(id=session_id, variables=variables)
        check_id(session_id)
        self._runs = Runs(client, task_queue)
        self._task_queue = task_queue
        self._agent = agent
        self._made_under = identities_in_scope()
        self._id = session_id
        overrides = read_scopes(scopes)
        self._own_keys = [override.key for override in overrides]
        self._bindings = [to_binding(override, ambient=False) for override in overrides]
        self._variables = to_variables(variables or {})
        self._output: Any = None
        self._in_order = asyncio.Lock()

    @property
    def id(self) -> str:
        """The session's id."""
        return self._id

    @property
    def workflow_id(self) -> str:
        """The Temporal workflow id of the session's turns and decisions, under the identity in effect."""
        # Temporal runs one workflow at a time for an id, which keeps turns apart. The identity is part of it, so that
        # someone who asks for another's session neither takes nor waits on the owner's workflow.
        identity = {binding.name: binding.value for binding in self._address().bindings if binding.identity}
        key = json.dumps([self._task_queue, self._agent, self._id, identity], sort_keys=True)
        return f"skills-di-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    @overload
    async def answer(self, text: Question) -> str: ...
    @overload
    async def answer(self, text: Question, *, output: TypeForm[T]) -> T: ...
    async def answer(self, text: Question, *, output: Any = None) -> Any:
        """Wait for any running turn, run a new one, and return its answer, as `Session.answer` does.

        Cancelling this call cancels the turn. If this process dies instead, the turn goes on, and `resume` gives its
        answer.

        Raises:
            ApprovalRequired: A call needs a decision.
            LimitExceeded: The turn passed a limit, or the request is too large to pass through Temporal.
        """
        return await self._turn(question_fields(text), output)

    @overload
    async def resume(self) -> Any: ...
    @overload
    async def resume(self, *, output: TypeForm[T]) -> T: ...
    async def resume(self, *, output: Any = None) -> Any:
        """Continue the last turn, or return its answer if it is over.

        If another `TemporalSession` object began the turn, give `output` again.
        """
        return await self._turn(_RESUME, self._output if output is None else output)

    async def start(self, text: Question | None = None, *, output: Any = None) -> None:
        """Start a turn in the background, and return once it has begun. Read its events with `follow`.

        With no text, it resumes the last turn. The turn goes on if the caller is cancelled.
        """
        self._output = self._output if text is None and output is None else output
        fields = _RESUME if text is None else question_fields(text)
        payload, workflow_id = self._exclusive_payload(output=_format_of(self._output), **fields), self.workflow_id

        async def begin() -> None:
            async with self._in_order:
                await self._runs.begin(payload, workflow_id)

        _starting.add(task := asyncio.create_task(begin()))
        task.add_done_callback(_starting.discard)
        await asyncio.shield(task)

    @asynccontextmanager
    async def follow(self, *, output: Any = None) -> AsyncIterator[AsyncIterator[Event]]:
        """Yield the latest turn's events, from its beginning to `TurnEnded`: `async with session.follow() as events`.

        Text comes a whole message at a time, and there are no progress events. The events pass through Temporal's
        history.
        """
        workflow_id, address = self.workflow_id, self._address()

        async def read(place: Bookmark | None, has_workflow: bool) -> Report:
            return await self._ask(workflow_id, _payload(address, method="follow", place=place, content=has_workflow))

        follower = Follower(lambda: self._runs.running(workflow_id), read)
        await follower.fetch()
        yield follower.events(output_for(self._output if output is None and follower.is_typed else output))

    async def cancel(self) -> bool:
        """Stop the running turn, whoever began it, and wait up to ten seconds for it. Return False if none runs."""
        if await self._runs.cancel_turn(self.workflow_id):
            return True
        return bool((await self._ask(self.workflow_id, _payload(self._address(), method="cancel"))).has_stopped)

    async def pending(self) -> list[ToolCall]:
        """Return the calls that wait for a decision. This does not wait for a running turn."""
        return list((await self._ask(self.workflow_id, _payload(self._address(), method="pending"))).pending)

    async def approve(self, call_id: str) -> None:
        """Let a pending call run, once, at the next `resume`. Raises `UsageError` if it is not pending."""
        await self._send(method="approve", call_id=_text(call_id, "a call's id"))

    async def deny(self, call_id: str, reason: str = "") -> None:
        """Refuse a pending call. The model reads the reason at the next `resume`."""
        await self._send(method="deny", call_id=_text(call_id, "a call's id"), content=_text(reason, "a reason"))

    async def supply(self, call_id: str, result: Any) -> None:
        """Give the result of a pending call to a tool that has no handler."""
        try:
            content = to_json_value(result)
        except ValueError as error:
            raise no_json_form(result) from error
        await self._send(method="supply", call_id=_text(call_id, "a call's id"), content=content)

    async def _turn(self, fields: Mapping[str, Any], hint: Any) -> Any:
        self._output, output = hint, output_for(hint)
        outcome = await self._send(output=_format_of(hint), **fields)
        if outcome.pending:
            raise ApprovalRequired(outcome.pending)
        return outcome.text if output is None else output.read(outcome.text)

    async def _send(self, **fields: Any) -> Report:
        payload = self._exclusive_payload(**fields)
        async with self._in_order:
            return await self._runs.run(payload, self.workflow_id)

    async def _ask(self, workflow_id: str, payload: Payload) -> Report:
        """Under an id of its own, so that it does not wait for a running turn."""
        return await self._runs.run(payload, f"{workflow_id}-{payload['id']}")

    def _exclusive_payload(self, **fields: Any) -> Payload:
        if any(frame.session_id == self._id for frame in open_frames()):
            raise UsageError("a tool cannot use the session that it runs in. Use another session.")
        return _payload(self._address(), **fields)

    def _address(self) -> Address:
        require_identities(self._made_under, [*identities_in_scope(), *self._own_keys])
        ambient = [to_binding(entry.override, ambient=True) for entry in current_scope.get().entries.values()]
        return Address(
            agent=self._agent, session=self._id, bindings=[*ambient, *self._bindings], variables=self._variables
        )


def _payload(address: Address, **fields: Any) -> Payload:
    if (found := size(pack(address))) > wire.SCOPE_BYTES:
        raise LimitExceeded(
            f"the session's bindings and variables take {found:,} bytes as JSON, and at most {wire.SCOPE_BYTES:,} "
            "can travel with each step. Bind an id, and load the value on the worker."
        )
    payload = pack(Request(id=uuid.uuid4().hex, address=address, **fields))
    if (found := size(payload)) > wire.PAYLOAD_BYTES:
        raise LimitExceeded(
            f"this request takes {found:,} bytes as JSON, and at most {wire.PAYLOAD_BYTES:,} can pass through "
            "Temporal. Nothing was sent. Put the content where a tool can read it, and send its name."
        )
    return payload


def _format_of(hint: Any) -> OutputFormat | None:
    if (output := output_for(hint)) is None:
        return None
    return OutputFormat(
        schema=output.schema,
        instructions=output.instructions,
        schema_text=json.dumps(output.schema),
        is_wrapped=output.is_wrapped,
    )


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} is text, not {type(value).__name__}.")
    return value
