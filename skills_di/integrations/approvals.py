"""Approval in hosts that end the request to ask, and send the call again with the answer."""

import hashlib
import json
import math
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from skills_di.errors import ToolError
from skills_di.injection.running.threads import Outcome
from skills_di.messages import ToolCall
from skills_di.tools.hosting import (
    Attempt,
    Gate,
    Paused,
    TicketGate,
    ToolResult,
    View,
    denial,
    read_arguments,
)

Arguments = Mapping[str, Any] | str | None
DECLINED = "The user did not approve it."
STALE = "The approval was already used, has expired, or is for another call. Call again to ask afresh."
_MOST_KEPT_CHARS = 10_000
_A_DAY = 24 * 3600
_Key = tuple[str, str, str]
"""The identity, the ticket and the tool."""


class Question(NamedTuple):
    """What is kept of a call while a person thinks about it. Its arguments may be large, so the host resends them."""

    call_id: str
    reason: str
    version: str
    sent: str
    """A digest of the arguments that the model sent."""
    filled: dict[str, Any]
    """The frozen arguments that are not as sent: what loaders and default factories gave, and must not give again."""
    shown: dict[str, Any]
    """For the log entry of a denial: the arguments, if they are small."""
    expires: float

    @property
    def has_expired(self) -> bool:
        return time.monotonic() >= self.expires

    def frozen(self, view: View, arguments: Arguments) -> dict[str, Any]:
        """The arguments that it will run with, given those that the model sent."""
        return read_arguments(arguments, view.runtime.limits) | self.filled


class Questions:
    """The questions that await an answer in this process. Each is for one identity and one call, and is answered once.

    A `ticket` is whatever the host sends back with the answer. Past `most` questions, the oldest is forgotten. Each
    lasts for `Limits.approval_seconds` or else a day, and for at most `seconds`.
    """

    def __init__(self, seconds: float = math.inf, most: int = 10_000) -> None:
        self._seconds = seconds
        self._most = most
        self._open: OrderedDict[_Key, Question] = OrderedDict()
        self._answered: OrderedDict[_Key, None] = OrderedDict()
        self._not_asked: OrderedDict[_Key, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._open)

    async def call(
        self,
        view: View,
        ticket: str,
        name: str,
        arguments: Arguments,
        *,
        must_ask: bool = False,
        gate: Gate | None = None,
    ) -> ToolResult | ToolCall:
        """Take a fresh call: its result or, if the toolbox's own approver cannot decide it, what to ask about."""
        attempt = Attempt("", name, arguments, must_ask=must_ask)
        outcome = await view.take(attempt, gate or TicketGate(view.approver))
        assert outcome is not None
        if isinstance(outcome, Paused):
            return await self._put(view, ticket, name, arguments, outcome)
        self._remember(self._not_asked, await _key(view, ticket, name), None)
        return outcome

    async def ask_if_needed(self, view: View, ticket: str, name: str, arguments: Arguments) -> bool:
        """For a host that must know beforehand whether `call` would ask. No tool runs, and nothing is logged."""
        if await self.find(view, ticket, name, arguments) is not None or await self.has_expired(view, ticket, name):
            return True  # It was asked about before. Asking afresh would let a late answer count.
        outcome = await view.take(Attempt("", name, arguments), TicketGate(looks_ahead=True))
        if isinstance(outcome, Paused):
            await self._put(view, ticket, name, arguments, outcome)
        return isinstance(outcome, Paused)

    async def answer(
        self, view: View, ticket: str, name: str, arguments: Arguments, *, approves: bool, gate: Gate | None = None
    ) -> ToolResult:
        """Run the call as it was shown, or refuse it. An answer to no open question is refused: it is no fresh call."""
        key = await _key(view, ticket, name)
        if (late := self._open.get(key)) is not None and late.has_expired and self._take(key, late):
            return await _finish(view, _refusal(late.call_id, name, STALE, late))
        question = self._matching(key, view, arguments)
        if question is None or not self._take(key, question):
            return await _finish(view, _refusal("", name, STALE))
        if not approves:
            return await _finish(view, _refusal(question.call_id, name, DECLINED, question))
        approved = Attempt(question.call_id, name, question.frozen(view, arguments), question.version)
        return await _finish(view, approved, gate)

    async def note_denial(self, view: View, ticket: str, name: str) -> None:
        """The host has denied the call by itself. Log that, and let no later answer approve it."""
        key = await _key(view, ticket, name)
        if (question := self._open.get(key)) is not None and self._take(key, question):
            await _finish(view, _refusal(question.call_id, name, DECLINED, question))

    async def find(self, view: View, ticket: str, name: str, arguments: Arguments) -> Question | None:
        """None if it was answered, has expired, or was never put by this identity for this very call."""
        return self._matching(await _key(view, ticket, name), view, arguments)

    async def has_expired(self, view: View, ticket: str, name: str) -> bool:
        """True until the late answer has been refused."""
        question = self._open.get(await _key(view, ticket, name))
        return question is not None and question.has_expired

    async def was_put(self, view: View, ticket: str, name: str) -> bool:
        return await _key(view, ticket, name) in self._open or await self.was_answered(view, ticket, name)

    async def was_answered(self, view: View, ticket: str, name: str) -> bool:
        key = await _key(view, ticket, name)
        return key in self._answered and key not in self._open

    async def needed_none(self, view: View, ticket: str, name: str) -> bool:
        """True if `call` took this ticket's call to its end, with no question."""
        return await _key(view, ticket, name) in self._not_asked

    def tickets(self, name: str) -> set[str]:
        """Those of every identity's open questions about a tool."""
        return {ticket for _, ticket, tool in tuple(self._open) if tool == name}

    async def _put(self, view: View, ticket: str, name: str, arguments: Arguments, paused: Paused) -> ToolCall:
        call, sent = paused.call, read_arguments(arguments, view.runtime.limits)
        filled = {key: value for key, value in paused.frozen.items() if key not in sent or sent[key] != value}
        shown = json.loads(text) if len(text := json.dumps(call.arguments)) <= _MOST_KEPT_CHARS else {}
        expires = time.monotonic() + min(self._seconds, view.runtime.limits.approval_seconds or _A_DAY)
        question = Question(call.id, call.reason, call.version, _digest(sent), filled, shown, expires)
        self._remember(self._open, key := await _key(view, ticket, name), question)
        self._not_asked.pop(key, None)
        return call

    def _matching(self, key: _Key, view: View, arguments: Arguments) -> Question | None:
        if (question := self._open.get(key)) is None or question.has_expired:
            return None
        try:
            return question if question.sent == _digest(read_arguments(arguments, view.runtime.limits)) else None
        except ToolError:  # Nobody is ever asked about such arguments.
            return None

    def _take(self, key: _Key, question: Question) -> bool:
        """Of all who race for one question, only one gets True."""
        self._remember(self._answered, key, None)
        return self._open.pop(key, None) is question

    def _remember(self, kept: OrderedDict[_Key, Any], key: _Key, value: Question | None) -> None:
        kept[key] = value
        if len(kept) > self._most:
            kept.popitem(last=False)


def may_ask(view: View, name: str) -> bool:
    """False if no call to a tool of this name can ever have been asked about.

    Only a declared tool can show that. One from a loader may have needed approval when it was loaded before, and the
    answer to that question must not be taken for a fresh call.
    """
    tool = view.catalog.declared().get(name)
    if tool is not None and (tool.options.review is True or tool.options.hands_off):
        return False  # It is refused here, whatever the host's user might say.
    return view.approver is None and bool(tool is None or tool.options.approval or view.runtime.policy)


def _refusal(call_id: str, name: str, reason: str, question: Question | None = None) -> Attempt:
    shown, version = (question.shown, question.version) if question else ({}, None)
    return Attempt(call_id, name, shown, version, settled=Outcome(error=denial(reason)))


async def _finish(view: View, attempt: Attempt, gate: Gate | None = None) -> ToolResult:
    result = await view.take(attempt, gate or Gate())
    assert isinstance(result, ToolResult)
    return result


async def _key(view: View, ticket: str, name: str) -> _Key:
    return (await view.identity()).as_text(), ticket, name


def _digest(arguments: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(arguments, sort_keys=True, default=repr).encode()).hexdigest()
