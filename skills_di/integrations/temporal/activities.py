"""Running a step as an activity: opening its session as `Session` would, heartbeating, and reporting failure."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from temporalio import activity

from skills_di.agent.engine import Engine
from skills_di.errors import UsageError
from skills_di.injection.scopes import scope
from skills_di.integrations.temporal import steps
from skills_di.integrations.temporal.bindings import to_override
from skills_di.integrations.temporal.failures import to_failure
from skills_di.integrations.temporal.turns import SharedLedger, StepTurn
from skills_di.integrations.temporal.wire import Activity, Address, Outcome, Payload, Request, Step, pack, unpack
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.identity import owner_text
from skills_di.tools.calling.runtime import Conversation

Input = TypeVar("Input", Request, Step)


class Activities:
    """Those of one worker. Nothing of a session stays in the worker from one step to the next."""

    def __init__(self, engines: Mapping[str, Engine]) -> None:
        self._engines = engines
        self.heartbeat_seconds = min(5.0, *(engine.runtime.limits.lease_seconds / 4 for engine in engines.values()))

    def definitions(self) -> list[Callable[[Payload], Awaitable[Payload]]]:
        return [
            self._define(Activity.OPEN, Request, steps.open_request),
            self._define(Activity.PROGRESS, Step, steps.progress),
            self._define(Activity.CHAT, Step, steps.chat),
            self._define(Activity.CALL, Step, steps.call),
            self._define(Activity.FINISH, Step, steps.finish),
            self._define(Activity.ABORT, Step, steps.abort),
        ]

    def _define(
        self, name: Activity, kind: type[Input], step: Callable[[StepTurn, Input], Awaitable[Outcome]]
    ) -> Callable[[Payload], Awaitable[Payload]]:
        @activity.defn(name=name.value)
        async def run(payload: dict[str, Any]) -> dict[str, Any]:
            heartbeat = asyncio.create_task(self._heartbeat())
            conversation = None
            failure: BaseException
            try:
                given = unpack(kind, payload)
                engine = self._engine(given.address.agent)
                conversation = Conversation(engine.runtime, given.address.session)
                async with _opened(engine, conversation, given.address) as turn:
                    return pack(await step(turn, given))
            except asyncio.CancelledError:
                failure = asyncio.CancelledError()  # Without the traceback, which quotes the tool's source.
            except Exception as error:
                failure = to_failure(error) if conversation is None else _failure(error, conversation, name)
            finally:
                heartbeat.cancel()
            raise failure

        return run

    def _engine(self, name: str) -> Engine:
        if name not in self._engines:
            raise UsageError(f"this task queue has no agent named {name!r}. It has: {', '.join(self._engines)}.")
        return self._engines[name]

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(self.heartbeat_seconds)
            activity.heartbeat()


@asynccontextmanager
async def _opened(engine: Engine, conversation: Conversation, address: Address) -> AsyncIterator[StepTurn]:
    """The session, up to date. Raises `ScopeMismatch`, with nothing read or run, if it has another owner."""
    runtime = engine.runtime
    declared = runtime.catalog.implicits
    overrides = tuple(to_override(binding, declared) for binding in address.bindings if not binding.ambient)
    with scope([to_override(binding, declared) for binding in address.bindings if binding.ambient]):
        identity = await runtime.claims(overrides).settle()
        ledger = SharedLedger(conversation, engine.store, address.session, owner_text(identity))
        await ledger.refresh()
        frame = Frame(conversation, identity, overrides)
        try:
            yield StepTurn(engine, ledger, frame, address.variables)
        finally:
            frame.open = False
            await conversation.close()


def _failure(error: Exception, conversation: Conversation, name: Activity) -> BaseException:
    runtime = conversation.runtime
    # These take a lease of their own, and the one in their way may be a dead attempt's, which is about to expire.
    acquires = name in (Activity.OPEN, Activity.CHAT)
    secrets = conversation.owner.secrets | runtime.owner.secrets
    return to_failure(error, secrets, retry_after=runtime.limits.lease_seconds / 4 if acquires else None)
