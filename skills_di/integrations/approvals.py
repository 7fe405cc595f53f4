"""Approval in hosts that end the request to ask, and send the call again with the answer."""

import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from skills_di.errors import ToolError
from skills_di.integrations.hosting import identity_of
from skills_di.messages import ToolCall
from skills_di.tools.arguments import read_arguments
from skills_di.tools.calls import new_call_id
from skills_di.tools.dispatch import Dispatch, Request
from skills_di.tools.frames import Frame
from skills_di.tools.identity import owner_text
from skills_di.tools.policy import Decision, denial
from skills_di.tools.results import ToolResult
from skills_di.tools.toolbox import Toolbox

Arguments = Mapping[str, Any] | str | None
DECLINED = "The user did not approve it."
STALE = "The approval was already used, has expired, or is for another call. Call again to ask afresh."


class _Unanswered(BaseException):
    """Leaves `Toolbox.call` from its approver. An `Exception` would be logged as a refusal, which this is not."""

    def __init__(self, call: ToolCall) -> None:
        self.call = call


def _leave(call: ToolCall) -> NoReturn:
    raise _Unanswered(call)


async def call_or_ask(view: Toolbox, name: str, arguments: Arguments) -> ToolResult | ToolCall:
    """The call's result or, if it needs an approval that the toolbox's own approver cannot give, what to ask about."""
    try:
        return await view.call(name, arguments, approver=view._approver or _leave)
    except _Unanswered as unanswered:
        return unanswered.call


async def would_ask(view: Toolbox, name: str, arguments: Arguments) -> ToolCall | None:
    """What `call_or_ask` would ask about, for a host that must know beforehand. It runs no tool and logs nothing."""
    if view._conversation is None:
        async with view.scoped() as own:
            return await would_ask(own, name, arguments)
    frame = Frame(view._conversation, await identity_of(view), view._overrides)
    await view._runtime.catalog.set_up(view._runtime.owner)
    try:
        outcome = await Dispatch(frame, name, new_call_id(), trial=True).review(arguments)
    finally:
        frame.open = False
    return outcome.call if isinstance(outcome, Request) and not outcome.call.needs_result else None


def refusal(reason: str) -> ToolResult:
    return ToolResult(f"Error: {denial(reason)}", is_error=True)


class Question(NamedTuple):
    """What must be kept of a call while a person thinks about it."""

    call_id: str
    reason: str
    sent: str
    """A digest of the arguments that the model sent."""
    proposed: str
    """A digest of the call that they made."""
    filled: dict[str, Any]
    """The values that `Depends` loaders gave, which must not be loaded again."""
    expires: float

    def completed(self, view: Toolbox, arguments: Arguments) -> dict[str, Any]:
        """The model's arguments, with those that loaders filled."""
        sent = read_arguments(arguments, view._runtime.limits)
        return sent | {name: value for name, value in self.filled.items() if sent.get(name) is None}

    async def run_approved(self, view: Toolbox, name: str, arguments: Arguments) -> ToolResult:
        """Run the call as it was proposed, or refuse it."""

        def approver(call: ToolCall) -> Decision:
            return Decision.allow() if _proposed(call) == self.proposed else Decision.deny(STALE)

        return await view.call(name, self.completed(view, arguments), approver=approver, call_id=self.call_id)


class OpenQuestions:
    """Questions that await an answer, in this process. Each is for one identity and one call, and is taken once.

    A `ticket` is whatever the host sends back with the answer. Past `most` questions, the oldest is forgotten.
    """

    def __init__(self, seconds: float = 24 * 3600, most: int = 10_000) -> None:
        self._seconds = seconds
        self._most = most
        self._open: OrderedDict[tuple[str, ...], Question] = OrderedDict()

    async def put(self, view: Toolbox, ticket: str, name: str, arguments: Arguments, call: ToolCall) -> Question:
        fillable = view.tools[call.tool]._blueprint.fillable
        filled = {name: value for name, value in call.arguments.items() if name in fillable}
        expires = time.monotonic() + self._seconds
        question = Question(call.id, call.reason, _sent(view, arguments), _proposed(call), filled, expires)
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


def _proposed(call: ToolCall) -> str:
    return _digest(call.tool, call.version, call.arguments)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()
