"""`Frame`: the identity, scope and rules of one turn, or of one call to a toolbox."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Self

from skills_di.errors import LimitExceeded
from skills_di.events import ToolProgress
from skills_di.injection.implicit import Implicit
from skills_di.injection.running.shares import Share, current_share
from skills_di.injection.running.supervision import load
from skills_di.injection.running.workers import Job
from skills_di.injection.settings import Setting
from skills_di.injection.state import Override, Scope, current_scope, defaults_of
from skills_di.tools.audit.logs import Log, active_log, report
from skills_di.tools.audit.tracing import Tracing
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.identity import Identity
from skills_di.tools.conditions import Condition
from skills_di.tools.results import Effects

OnProgress = Callable[[ToolProgress], object]


@dataclass(slots=True, eq=False, repr=False)
class Active:
    """What the code that runs in a frame can find out about its surroundings: a tool's body, or a hook."""

    frame: "Frame"
    call_id: str = ""
    blueprint: Blueprint | None = None
    """The tool that is being called. None in a subscriber, or in anything else that is not about a call."""
    is_body: bool = False
    """False in a hook, such as a policy or a predicate."""
    effects: Sequence[Effects] = ()
    """Those that are not yet committed, the outermost caller's first and this call's own last."""
    caller: "Active | None" = None
    gate: object = None
    """The `Gate` through which the call came, for a tool that is another agent."""
    has_ended: bool = False
    """A task that the call started may outlive it."""
    has_written: bool = False
    """True once a call inside this one has started a write, however that ended."""
    is_queued: bool = False
    """True while its body does nothing but wait for a sandbox."""
    calls_made: dict[str, int] = field(default_factory=dict)
    earlier_calls: int = 0
    """If it goes on from where it paused: how many it had made by then. Its new calls must not get their ids."""

    @property
    def read_only(self) -> bool:
        return self.frame.read_only or (self.blueprint is not None and not self.blueprint.writes)

    def note_write(self) -> None:
        """This call is about to write. If one of its callers fails from now on, that caller's outcome is unknown."""
        caller = self.caller
        while caller is not None:
            caller.has_written, caller = True, caller.caller


active: ContextVar[Active | None] = ContextVar("skills_di.active", default=None)
_loading_secrets = ContextVar("skills_di.loading_secrets", default=False)
"""A secret's loader may itself use a toolbox, which must not load the secrets again."""
SECRET_SECONDS = 5.0


class Frame:
    """It copies the caller's context, and never writes to it. Use it in an `async with` block.

    A frame that opens inside a tool inherits that tool's read-only mode, policies, log, tracing and progress.
    """

    def __init__(
        self,
        conversation: Conversation,
        identity: Identity,
        overrides: tuple[Override, ...],
        on_progress: OnProgress | None = None,
    ) -> None:
        conversation.admit(identity)
        self.conversation = conversation
        self.runtime = runtime = conversation.runtime
        self.identity = identity
        self.limits = runtime.limits
        self.secrets = conversation.keeper.secrets
        self.is_open = True
        self.callers: tuple[Frame, ...] = ()
        """The frames that wait for this one, outermost first."""
        self.session_id = conversation.id
        self.read_only = runtime.read_only
        self.log: Log | None = active_log.get() if runtime.log is None else runtime.log
        self.tracing: Tracing | None = runtime.tracing
        self.on_progress = on_progress and _on_this_loop(on_progress)
        """It may be called from any thread."""
        self._policed_by: tuple[Frame, ...] = ()
        self._has_loaded_secrets = False
        self.logged: set[str] = set()
        """The ids of the calls that have their log entry."""
        self.candidates: tuple[Any, Any] | None = None
        """For the catalog: its declared `Offer`, and the same with what its loaders gave this frame."""
        self._held: dict[Setting, Any] = {}
        self._holding: AsyncExitStack | None = None
        self.scope = self._layer(current_scope.get(), overrides)
        self.context = copy_context()
        if (outer := active.get()) is not None:
            self._inherit(outer)

    def _inherit(self, outer: Active) -> None:
        parent = outer.frame
        # A task that a tool started may begin a turn after that tool's own has ended. That is not nesting.
        self.callers = tuple(frame for frame in (*parent.callers, parent) if frame.is_open)
        if len(self.callers) > (limit := min(self.limits.nesting, parent.limits.nesting)):
            raise LimitExceeded(f"agents and tools are nested more than {limit} deep. See Limits(nesting=).")
        self.session_id = self.session_id or parent.session_id
        self.read_only |= outer.read_only
        self.tracing = self.tracing or parent.tracing
        self.on_progress = self.on_progress or parent.on_progress
        if outer.is_body:  # A policy may itself use tools, and must not be asked about those.
            self._policed_by = tuple(f for f in parent.policing if f.is_open or f.runtime is not self.runtime)
        self.context.run(active.set, None)  # Or a chain of such tasks would keep every earlier frame alive.

    def _layer(self, caller: Scope, overrides: tuple[Override, ...]) -> Scope:
        agent, session = self.runtime.keeper, self.conversation.keeper
        self.runtime.check_names([override.key for override in overrides])
        scope = (agent.over(caller) if agent.overrides else caller).kept_by(agent, session, self.secrets)
        scope = scope.under(overrides, "session", session) if overrides else scope
        # An identity's loader has run already, to check who owns the conversation. Tools must get that very value.
        for implicit, value in self.identity.values.items():
            if (entry := scope.entries.get(implicit)) is None or entry.override.signature is not None:
                scope = scope.under([Override(implicit, value)], entry.origin if entry else "provider")
        self.runtime.note_default_secrets(self.secrets)
        scope.note_bound_secrets()
        if caller.secrets:
            self.secrets.update(caller.secrets)
        return scope

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._holding is not None:
                await self.release()
        except Exception as failure:
            error = failure
            raise
        finally:
            self.is_open = False
            if self.callers:  # What this frame returns or raises is about to become part of its caller's result or log.
                self.callers[-1].secrets.update(self.secrets)
            if error is not None:
                self.secrets.keep_out_of(error)

    @property
    def policing(self) -> tuple["Frame", ...]:
        """The frames whose policies see this one's calls."""
        return (*self._policed_by, self) if self.runtime.policy else self._policed_by

    def scope_now(self, effects: Sequence[Effects] = ()) -> Scope:
        """The scope, with what the conversation's tools have set so far, and then what these effects set."""
        implicits = self.conversation.implicits
        for pending in effects:
            implicits = implicits | pending.implicits if pending.implicits else implicits
        if not implicits:
            return self.scope
        return self.scope.under(tuple(implicits.values()), "tool", self.conversation.keeper)

    def new_context(self, now: Active | None = None) -> Context:
        """A context for one call or hook, so that whatever it sets reaches no other."""
        context = self.context.copy()
        context.run(self._install, now or Active(self), self.conversation.share(self.identity))
        return context

    def callers_context(self) -> Context:
        """The caller's context under this frame's scope, for the model. It is no tool, so no tool's rules apply."""
        context = copy_context()
        context.run(self.conversation.keeper.install, self.scope_now())
        return context

    def _install(self, now: Active, share: Share) -> None:
        self.conversation.keeper.install(self.scope_now(now.effects))
        for pending in now.effects:
            for variable, value in pending.variables.items():
                variable.set(value)
        active.set(now)
        current_share.set(share)
        active_log.set(self.log)

    async def holds(self, condition: Condition, effects: Sequence[Effects] = ()) -> bool:
        """Ask a tool's `when`. If that fails the answer is False, so that a fault never offers a tool."""
        try:
            return await condition.holds(self.new_context(Active(self, effects=effects)))
        except Exception as error:
            report(f"the condition `{condition.name}` failed, so its tools are not offered", error, self.secrets)
            return False

    async def hold(self, setting: Setting) -> Any:
        """The setting's value, which is loaded once and stays in use until the frame ends."""
        if setting not in self._held:
            self._holding = self._holding or AsyncExitStack()
            self._held[setting] = await self._holding.enter_async_context(setting.held(self.new_context()))
        return self._held[setting]

    async def release(self) -> None:
        """Stop using what it holds: now or, if a call that was given up still runs, when that ends."""
        if (holding := self._holding) is not None:
            self._holding, self._held, self.candidates = None, {}, None
            await self.runtime.after_stragglers(self.conversation.party, holding.aclose, self.secrets)

    async def load_secrets(self) -> None:
        """Run the loaders of secret implicits, once, before text from outside is kept: a user may paste their key."""
        if self._has_loaded_secrets or _loading_secrets.get():
            return
        self._has_loaded_secrets = True
        scope = self.scope_now()
        defaults = [default for provider in self.runtime.providers for default in defaults_of(provider).values()]
        for override in defaults + [entry.override for entry in scope.entries.values()]:
            if isinstance(implicit := override.key, Implicit) and implicit.secret and override.signature is not None:
                context = self.new_context()
                context.run(_loading_secrets.set, True)
                if override in defaults:
                    context.run(current_scope.set, scope.under([override], "provider"))
                with suppress(Exception):  # It fails again, and is reported, if a tool needs it.
                    self.secrets.add(await load(implicit, context, blocking=True, timeout=SECRET_SECONDS))

    def note_straggler(self, writes: bool, ended: Job[Any]) -> None:
        """A call was given up but still runs. Its callers' later calls must wait for it too."""
        for frame in (*self.callers, self):
            frame.runtime.note_straggler(frame.conversation.party, writes, ended)


def _on_this_loop(listener: OnProgress) -> OnProgress:
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def tell(event: ToolProgress) -> None:
        if threading.get_ident() == thread:
            listener(event)
        else:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(listener, event)

    return tell


def open_frames() -> list[Frame]:
    """The frames that the code here runs inside, outermost first."""
    now = active.get()
    return [] if now is None else [frame for frame in (*now.frame.callers, now.frame) if frame.is_open]
