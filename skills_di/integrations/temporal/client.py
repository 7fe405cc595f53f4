"""Using an agent that runs on Temporal workers. Nothing here needs the agent's code or its database."""

import asyncio
import hashlib
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar, overload

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from typing_extensions import TypeForm

from skills_di.agent.hosting import no_json_form, output_for
from skills_di.errors import ApprovalRequired, LimitExceeded, UsageError
from skills_di.injection.running.threads import finish
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.state import current_scope
from skills_di.integrations.temporal import wire
from skills_di.integrations.temporal.bindings import to_binding, to_variables
from skills_di.integrations.temporal.failures import from_failure
from skills_di.integrations.temporal.wire import Address, OutputFormat, Payload, Report, Request, pack, size, unpack
from skills_di.json_values import to_json_value
from skills_di.messages import ToolCall
from skills_di.plain_arguments import require_values
from skills_di.stores.refusals import check_id
from skills_di.tools.hosting import identities_in_scope, open_frames, require_identities

T = TypeVar("T")


class TemporalAgent:
    """The agent that the workers on a task queue serve under a name."""

    def __init__(self, client: Client, name: str, *, task_queue: str = wire.TASK_QUEUE) -> None:
        require_values(client=client, name=name, task_queue=task_queue)
        self._client = client
        self._name = _text(name, "an agent's name")
        self._task_queue = task_queue

    def session(
        self, id: str, *, scopes: Scopes | None = None, variables: Mapping[str, Any] | None = None
    ) -> "TemporalSession":
        """The stored conversation with this id, or a new one.

        Args:
            scopes: Items of `implicit.bind(value)`, for implicits that are not secret. Workers know them by name.
            variables: For templates, as JSON values.
        """
        return TemporalSession(self._client, self._task_queue, self._name, id, scopes, variables)


class TemporalSession:
    """A `Session` whose turns run on workers, made by `TemporalAgent.session()`. It raises the same errors.

    Implicits that an enclosing `scope` binds travel too. An override or a secret, there or in `scopes`, is refused.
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
        self._client = client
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
        return self._id

    @property
    def workflow_id(self) -> str:
        """That of its turns and decisions under the identity in effect, for finding them in Temporal."""
        # Temporal runs one workflow at a time for an id, which keeps turns apart. The identity is part of it, so that
        # someone who asks for another's session neither takes nor waits on the owner's workflow.
        identity = {binding.name: binding.value for binding in self._address().bindings if binding.identity}
        key = json.dumps([self._task_queue, self._agent, self._id, identity], sort_keys=True)
        return f"skills-di-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    @overload
    async def answer(self, text: str) -> str: ...
    @overload
    async def answer(self, text: str, *, output: TypeForm[T]) -> T: ...
    async def answer(self, text: str, *, output: Any = None) -> Any:
        """Run a turn, after any that is running. Raises `ApprovalRequired` if a call needs a decision.

        Cancelling this cancels the turn. If this process dies instead, the turn goes on, and `resume` gives its answer.
        """
        self._output = output
        return await self._turn(output, method="answer", content=_text(text, "a message"))

    @overload
    async def resume(self) -> Any: ...
    @overload
    async def resume(self, *, output: TypeForm[T]) -> T: ...
    async def resume(self, *, output: Any = None) -> Any:
        """Go on with the last turn, or return its answer if it is over. Through another object, give `output` again."""
        self._output = self._output if output is None else output
        return await self._turn(self._output, method="resume")

    async def pending(self) -> list[ToolCall]:
        """The calls that wait for a decision. This does not wait for a running turn."""
        payload = self._payload(method="pending")
        return list((await self._run(payload, f"{self.workflow_id}-{payload['id']}")).pending)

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

    async def _turn(self, hint: Any, **fields: Any) -> Any:
        output = output_for(hint)
        wanted = output and OutputFormat(schema=output.schema, instructions=output.instructions)
        outcome = await self._send(output=wanted, **fields)
        if outcome.pending:
            raise ApprovalRequired(outcome.pending)
        return outcome.text if output is None else output.read(outcome.text)

    async def _send(self, **fields: Any) -> Report:
        if any(frame.session_id == self._id for frame in open_frames()):
            raise UsageError("a tool cannot use the session that it runs in. Use another session.")
        payload = self._payload(**fields)
        async with self._in_order:
            return await self._run(payload, self.workflow_id)

    def _address(self) -> Address:
        require_identities(self._made_under, [*identities_in_scope(), *self._own_keys])
        ambient = [to_binding(entry.override, ambient=True) for entry in current_scope.get().entries.values()]
        return Address(
            agent=self._agent, session=self._id, bindings=[*ambient, *self._bindings], variables=self._variables
        )

    def _payload(self, **fields: Any) -> Payload:
        address = self._address()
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

    async def _run(self, payload: Payload, workflow_id: str) -> Report:
        client = self._client
        while True:
            try:
                return unpack(Report, await self._execute(payload, workflow_id))
            except WorkflowFailureError as error:
                raise from_failure(error.cause) from error
            except WorkflowAlreadyStartedError as running:
                with suppress(WorkflowFailureError):
                    await client.get_workflow_handle(workflow_id, run_id=running.run_id).result()

    async def _execute(self, payload: Payload, workflow_id: str) -> Payload:
        client, task_queue = self._client, self._task_queue
        starting: asyncio.Future[WorkflowHandle[Any, Payload]] = asyncio.ensure_future(
            client.start_workflow(wire.WORKFLOW, payload, id=workflow_id, task_queue=task_queue)
        )
        try:
            # A start that was abandoned half-way could leave a turn running that nobody can cancel.
            await finish(starting)
            return await starting.result().result()
        except asyncio.CancelledError:
            # The handle names its own chain of runs, so it cannot cancel the session's next turn.
            with suppress(RPCError, WorkflowAlreadyStartedError):
                await finish(cancelling := asyncio.ensure_future(starting.result().cancel()))
                cancelling.result()
            raise


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} is text, not {type(value).__name__}.")
    return value
