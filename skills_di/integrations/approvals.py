"""Approval in hosts that end the request to ask, and send the call again with the answer."""

import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from skills_di.errors import ToolError
from skills_di.integrations.hosting import identity_of
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.calling.door import NOBODY_TO_ASK, Dispatch, Request
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.identity import owner_text
from skills_di.tools.calling.policy import denial
from skills_di.tools.results import ToolResult
from skills_di.tools.schemas.arguments import read_arguments
from skills_di.tools.toolbox import Toolbox

Arguments = Mapping[str, Any] | str | None
DECLINED = "The user did not approve it."
STALE = "The approval was already used, has expired, or is for another call. Call again to ask afresh."


async def call_or_ask(view: Toolbox, name: str, arguments: Arguments) -> ToolResult | Request:
    """The call's result or, if it needs an approval that the toolbox's own approver cannot give, what to ask about."""
    if view._approver is not None:
        return await view.call(name, arguments)

    async def attempt(frame: Frame) -> ToolResult | Request:
        step = Dispatch(frame, name, new_call_id())
        outcome = await step.review(arguments)
        return outcome if isinstance(outcome, Request) and not outcome.call.needs_result else await _end(step, outcome)

    return await view._in_frame(attempt)


async def would_ask(view: Toolbox, name: str, arguments: Arguments) -> Request | None:
    """What `call_or_ask` would ask about, for a host that must know beforehand. It runs no tool and logs nothing."""
    outcome = await view._in_frame(lambda frame: Dispatch(frame, name, new_call_id(), trial=True).review(arguments))
    return outcome if isinstance(outcome, Request) and not outcome.call.needs_result else None


async def _end(step: Dispatch, reviewed: ToolResult | Request | None) -> ToolResult:
    if isinstance(reviewed, Request):
        return await step.refuse(ToolError(NOBODY_TO_ASK))
    return reviewed or await step.run()


def refusal(reason: str) -> ToolResult:
    return ToolResult(f"Error: {denial(reason)}", is_error=True)


class Question(NamedTuple):
    """What must be kept of a call while a person thinks about it."""

    call_id: str
    reason: str
    sent: str
    """A digest of the arguments that the model sent."""
    version: str
    filled: dict[str, Any]
    """The frozen arguments that are not as sent: what loaders and default factories gave, and must not give again."""
    expires: float

    def completed(self, view: Toolbox, arguments: Arguments) -> dict[str, Any]:
        """The arguments as they were frozen, given those that the model sent."""
        return read_arguments(arguments, view._runtime.limits) | self.filled

    async def run_approved(self, view: Toolbox, name: str, arguments: Arguments) -> ToolResult:
        """Run the call as it was proposed, or refuse it."""

        async def run(frame: Frame) -> ToolResult:
            step = Dispatch(frame, name, self.call_id)
            return await _end(step, await step.review(self.completed(view, arguments), approved=self.version))

        return await view._in_frame(run)


class OpenQuestions:
    """Questions that await an answer, in this process. Each is for one identity and one call, and is taken once.

    A `ticket` is whatever the host sends back with the answer. Past `most` questions, the oldest is forgotten.
    """

    def __init__(self, seconds: float = 24 * 3600, most: int = 10_000) -> None:
        self._seconds = seconds
        self._most = most
        self._open: OrderedDict[tuple[str, ...], Question] = OrderedDict()

    async def put(self, view: Toolbox, ticket: str, name: str, arguments: Arguments, request: Request) -> Question:
        call, sent = request.call, read_arguments(arguments, view._runtime.limits)
        filled = {key: value for key, value in request.frozen.items() if key not in sent or sent[key] != value}
        expires = time.monotonic() + self._seconds
        question = Question(call.id, call.reason, _digest(sent), call.version, filled, expires)
        self._open[await _key(view, ticket, name)] = question
        if len(self._open) > self._most:
            self._open.popitem(last=False)
        return question

    async def find(self, view: Toolbox, ticket: str, name: str, arguments: Arguments) -> Question | None:
        """None if it was taken, has expired, or was never put by this identity for this very call."""
        question = self._open.get(await _key(view, ticket, name))
        if question and time.monotonic() < question.expires and question.sent == _sent(view, arguments):
            return question
        return None

    async def take(self, view: Toolbox, ticket: str, name: str, arguments: Arguments) -> Question | None:
        """`find`, and of all who race for one question, only one gets it."""
        key = await _key(view, ticket, name)
        question = await self.find(view, ticket, name, arguments)
        return question if question and self._open.pop(key, None) is question else None


async def _key(view: Toolbox, ticket: str, name: str) -> tuple[str, ...]:
    return owner_text(await identity_of(view)), ticket, name


def _sent(view: Toolbox, arguments: Arguments) -> str:
    try:
        return _digest(read_arguments(arguments, view._runtime.limits))
    except ToolError:  # Nobody is ever asked about such arguments.
        return ""


def _digest(arguments: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(arguments, sort_keys=True, default=repr).encode()).hexdigest()
