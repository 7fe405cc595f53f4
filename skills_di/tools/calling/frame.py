"""The environment of one turn, or of one call to a toolbox: who is asking, under what scope and what rules."""

from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import Context, copy_context
from typing import Any

from skills_di.errors import LimitExceeded
from skills_di.injection.implicit import Implicit
from skills_di.injection.running.threads import changes
from skills_di.injection.secrets import hide
from skills_di.injection.state import Override, Scope, current_scope
from skills_di.messages import Usage
from skills_di.tools.audit.logs import Log, active_log
from skills_di.tools.audit.tracing import Tracing
from skills_di.tools.calling.current import Active, active
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Conversation
from skills_di.tools.calling.tables import Rows
from skills_di.tools.catalog import Offer


class Frame:
    """Made from the caller's context, which it copies and never writes to.

    A frame that is opened inside a tool inherits that tool's read-only mode, policies, log and tracing.
    """

    def __init__(self, conversation: Conversation, identity: Identity, overrides: tuple[Override, ...]) -> None:
        conversation.admit(identity)
        self.conversation = conversation
        self.runtime = runtime = conversation.runtime
        self.identity = identity
        self.limits = runtime.limits
        self.open = True
        self.published: list[tuple[str, Rows]] = []
        self.callee_usage: list[Usage] = []
        """With the above: what calls have done that the session has yet to commit."""

        outer = active.get()
        self.parent: Frame | None = outer.frame if outer else None
        parent = self.parent
        self.depth: int = parent.depth + 1 if parent else 0
        if parent and self.depth > min(self.limits.nesting, parent.limits.nesting):
            limit = min(self.limits.nesting, parent.limits.nesting)
            raise LimitExceeded(f"agents and tools are nested more than {limit} deep. See Limits(nesting=).")
        self.session_id: str | None = conversation.id or (parent.session_id if parent else None)
        self.read_only: bool = runtime.read_only or bool(outer and outer.call and outer.call.read_only)
        # A policy may itself use tools, which it must not be asked about.
        self.policed_by: tuple[Frame, ...] = parent.policing if parent and outer and outer.blueprint else ()
        self.log: Log | None = active_log.get() if runtime.log is None else runtime.log
        self.tracing: Tracing | None = runtime.tracing or (parent.tracing if parent else None)
        self.scope = self._layer(overrides)
        self.context = copy_context()

    @property
    def policing(self) -> tuple["Frame", ...]:
        """The frames whose policies see this one's calls."""
        return (*self.policed_by, self) if self.runtime.policy else self.policed_by

    def _layer(self, overrides: tuple[Override, ...]) -> Scope:
        caller, owner = current_scope.get(), self.conversation.owner
        owner.overrides = overrides
        owner.identity = tuple(Override(implicit, value) for implicit, value in self.identity.items())
        scope = owner.over(self.runtime.owner.over(caller))
        # Identity loaders ran once, for the ownership check. Tools get those very values.
        for binding in owner.identity:
            entry = scope.entries.get(binding.key)
            if entry is None or entry.override.signature is not None:
                scope = scope.under([binding], entry.origin if entry else "provider")
        self.runtime.catalog.with_implicits(override.key for override in overrides)
        self.runtime.catalog.note_default_secrets(scope)
        scope.note_bound_secrets()
        owner.secrets.update(caller.secrets or ())
        return scope.for_tools()

    @property
    def offer(self) -> Offer:
        return self.runtime.catalog.offer(self.read_only)

    @property
    def secrets(self) -> set[str]:
        return self.conversation.owner.secrets | self.runtime.owner.secrets

    def hide(self, text: str) -> str:
        return hide(text, self.secrets)

    def scope_now(self) -> Scope:
        """The scope with what the session's tools have set so far."""
        return self.conversation.owner.with_writes(self.scope)

    def new_context(self, now: Active | None = None) -> Context:
        """A context for one call or hook. Nothing that is set in it lasts, unless `keep_writes` is called."""
        context = self.context.copy()
        context.run(self._install, now or Active(self))
        return context

    def _install(self, now: Active) -> None:
        self.conversation.owner.install(self.scope_now())
        active.set(now)
        active_log.set(self.log)

    def keep_writes(self, before: Context, after: Context) -> None:
        """Make what a tool set part of its conversation."""
        owner = self.conversation.owner
        for variable, value in changes(before, after).items():
            if variable is current_scope:
                self._keep_implicits(before[current_scope], value)
            # `decimal` sets its variable when it is first used, which is not a tool's wish to keep anything.
            elif variable is not active and variable is not active_log and variable.name != "decimal_context":
                owner.variables[variable] = value

    def _keep_implicits(self, before: Scope, after: Scope) -> None:
        for key, entry in after.entries.items():
            is_value = isinstance(key, Implicit) and not key.identity and entry.override.signature is None
            if is_value and entry is not before.entries.get(key):
                self.conversation.owner.written[key] = entry.override
                self.conversation.unsaved[key] = entry.override

    def note_straggler(self, writes: bool, ended: Future[Any]) -> None:
        """A call was given up but still runs. Its callers' later calls must wait for it too."""
        for frame in self.enclosing():
            frame.runtime.note_straggler(frame.conversation.party, writes, ended)

    def take_effects(self) -> tuple[list[tuple[str, Rows]], list[Usage]]:
        effects = self.published, self.callee_usage
        self.published, self.callee_usage = [], []
        return effects

    def enclosing(self) -> Iterable["Frame"]:
        yield self
        if self.parent is not None:
            yield from self.parent.enclosing()


def running_frame() -> Frame | None:
    """The frame of the turn or call that this code runs in, if any."""
    now = active.get()
    return now.frame if now else None
