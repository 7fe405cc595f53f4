"""`View`: a toolbox's tools under one set of scopes. `Toolbox`, the hosts and the command line all call through one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from skills_di.injection.implicit import Implicit
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.state import Override
from skills_di.tools.audit.logs import report
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.calling.door import take_call
from skills_di.tools.calling.frame import Frame, OnProgress
from skills_di.tools.calling.gates import Approver, Gate
from skills_di.tools.calling.identity import Identity, identities_in_scope, require_identities
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.catalog import Catalog
from skills_di.tools.offer import Offer
from skills_di.tools.results import FAILED, UNKNOWN, Finished, Paused, ToolResult


@dataclass(frozen=True, slots=True)
class View:
    catalog: Catalog
    approver: Approver | None
    overrides: tuple[Override, ...] = ()
    conversation: Conversation | None = None
    """With none, each call is a conversation of its own."""
    made_under: Sequence[Implicit[Any]] = ()
    """The identities that were in effect when it was made, which must still be when it is used."""
    on_progress: OnProgress | None = None
    """Called on the event loop with what its calls report."""

    @property
    def runtime(self) -> Runtime:
        return self.catalog.runtime

    def under(self, scopes: Scopes | None) -> "View":
        """With more scopes, for one request. It keeps nothing, and needs no closing."""
        return replace(self, overrides=(*self.overrides, *read_scopes(scopes)), conversation=None)

    def for_conversation(self, scopes: Scopes | None) -> "View":
        overrides, made_under = (*self.overrides, *read_scopes(scopes)), (*self.made_under, *identities_in_scope())
        return View(self.catalog, self.approver, overrides, Conversation(self.runtime), made_under)

    async def identity(self) -> Identity:
        """Whose call one made here and now would be. Raises `ScopeMismatch` if the parties disagree."""
        identity = await self.runtime.identity(self.overrides)
        require_identities(self.made_under, identity.values)
        return identity

    async def call(
        self, name: str, arguments: Any, approver: Approver | None = None, call_id: str | None = None
    ) -> ToolResult:
        """Take a fresh call all the way. If it needs approval, the approver is asked now."""
        result = await self.take(Attempt(call_id or "", name, arguments), Gate(approver or self.approver))
        assert isinstance(result, ToolResult)
        return result

    async def offer(self, *, whole: bool = False) -> Offer:
        """What a call made here and now could choose from. It is for listing: its tools may have been torn down."""
        async with await self._frame() as frame:
            try:
                return await self.catalog.offer(frame, whole=whole)
            finally:
                await self._close(frame)

    async def take(self, attempt: Attempt, gate: Gate) -> ToolResult | Paused | None:
        """Take a call to the door, in a frame of its own. If it has no id, it is given one."""
        async with await self._frame() as frame:
            attempt = (
                attempt if attempt.id else attempt._replace(id=new_call_id(frame, attempt.tool, attempt.arguments))
            )
            try:
                candidates = await self.catalog.candidates(frame, attempt.tool)
                outcome = await take_call(frame, candidates, attempt, gate)
            finally:
                failure = await self._close(frame)
        if failure is None:
            return outcome.result if isinstance(outcome, Finished) else outcome
        tool = candidates.get(attempt.tool)
        has_written = isinstance(outcome, Finished) and not outcome.result.is_error and (tool is None or tool.writes)
        return ToolResult(f"{FAILED} {UNKNOWN}" if has_written else FAILED, True, exception=failure)

    async def _frame(self) -> Frame:
        identity = await self.identity()
        conversation = self.conversation or Conversation(self.runtime, party=identity)
        conversation.claim(identity)
        return Frame(conversation, identity, self.overrides, self.on_progress)

    async def _close(self, frame: Frame) -> Exception | None:
        """Close what lasts for one call. If that fails, so does the call."""
        try:
            try:
                await frame.release()
            finally:
                if self.conversation is None:
                    await frame.conversation.close_soon()
        except Exception as error:
            report("a session-lifetime loader, or a loader of skills, failed to close", error, frame.secrets)
            return error
        return None
