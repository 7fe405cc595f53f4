"""Approval in hosts that end the request to ask, and send the call again with the answer."""

import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from skills_di.integrations.hosting import identity_of
from skills_di.messages import ToolCall
from skills_di.tools.arguments import read_arguments
from skills_di.tools.identity import owner_text
from skills_di.tools.policy import Decision
from skills_di.tools.results import ToolResult
from skills_di.tools.toolbox import Toolbox

Arguments = Mapping[str, Any] | str | None
CHANGED = "It is no longer the call that was approved. Call again to ask afresh."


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


class Question(NamedTuple):
    """What must be kept of a call while a person thinks about it."""

    call_id: str
    shown: str
    """A digest of what the person saw."""
    filled: dict[str, Any]
    """The values that `Depends` loaders gave, which must not be loaded again."""

    @classmethod
    def about(cls, view: Toolbox, call: ToolCall) -> "Question":
        fillable = view.tools[call.tool]._blueprint.fillable if call.tool in view.tools else ()
        return cls(call.id, _shown(call), {name: value for name, value in call.arguments.items() if name in fillable})

    async def run_approved(self, view: Toolbox, name: str, arguments: Arguments) -> ToolResult:
        """Run the call as it was shown, or refuse it."""
        sent = read_arguments(arguments, view._runtime.limits)
        sent |= {name: value for name, value in self.filled.items() if sent.get(name) is None and value is not None}

        def approver(call: ToolCall) -> Decision:
            return Decision.allow() if _shown(call) == self.shown else Decision.deny(CHANGED)

        return await view.call(name, sent, approver=approver, call_id=self.call_id)


class OpenQuestions:
    """Questions that await an answer, in this process. Each is for one identity and one call, and is taken once."""

    def __init__(self, seconds: float, most: int = 10_000) -> None:
        self._seconds = seconds
        self._most = most
        self._open: OrderedDict[str, tuple[float, Question]] = OrderedDict()

    async def put(self, view: Toolbox, ticket: str, name: str, arguments: Arguments, call: ToolCall) -> None:
        key = await _key(view, ticket, name, arguments)
        self._open[key] = (time.monotonic() + self._seconds, Question.about(view, call))
        if len(self._open) > self._most:
            self._open.popitem(last=False)

    async def take(self, view: Toolbox, ticket: str, name: str, arguments: Arguments) -> Question | None:
        """None if it was taken, has expired, or was never put by this identity for this very call."""
        expires, question = self._open.pop(await _key(view, ticket, name, arguments), (0.0, None))
        return question if time.monotonic() < expires else None


async def _key(view: Toolbox, ticket: str, name: str, arguments: Arguments) -> str:
    return _digest(owner_text(await identity_of(view)), ticket, name, arguments or {})


def _shown(call: ToolCall) -> str:
    return _digest(call.tool, call.version, call.arguments)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()
