"""`Runtime`: what all the conversations of one toolbox or agent share."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.implicit import Implicit, all_implicits
from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.keeper import Keeper, with_what_they_need
from skills_di.injection.keepers.session import SessionKeeper
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import finish, wait_for
from skills_di.injection.running.workers import BRIEF_SECONDS, Job, submit_after
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Defaults, Override, Scope, current_scope, default_of, defaults_of
from skills_di.limits import Limits
from skills_di.tools.audit.logs import Log, logger, report
from skills_di.tools.audit.tracing import Tracing
from skills_di.tools.calling.identity import Identity, agreed_identity, agreed_identity_sync
from skills_di.tools.calling.policy import read_policy

_POLL_SECONDS = 0.01


class Runtime:
    def __init__(
        self,
        overrides: tuple[Override, ...],
        *,
        read_only: bool,
        policy: Callable[..., Any] | None,
        log: Log | None,
        tracing: object,
        limits: Limits,
        require: Iterable[Implicit[Any]] = (),
    ) -> None:
        self.keeper = AgentKeeper(limits.held_identities)
        self.read_only = read_only
        self.policy = None if policy is None else read_policy(policy)
        self.log = log
        self.tracing = Tracing(tracing) if tracing else None
        self.limits = limits
        self.implicits: dict[str, Implicit[Any]] = {}
        """Those that tools, the policy and the toolbox's own scopes are declared to use, by name."""
        self.providers: list[Defaults] = []
        """Those that tools are injected with."""
        self.stragglers: dict[object, tuple[Job[Any], object, bool, int]] = {}
        """Calls that were given up but still run: each one's end, its party, whether it writes, and its process."""
        self.required = read_required(require)
        self._deferred: set[asyncio.Task[None]] = set()
        self._has_seen_identity = self._has_warned = False
        self.declare(self.policy.implicits() if self.policy else ())
        self.declare(self.required)
        self.bind(overrides)

    def bind(self, overrides: tuple[Override, ...]) -> None:
        """Set the toolbox's own overrides, weakest first. This is for before its first call."""
        self.declare(override.key for override in overrides)
        self.keeper.bind(overrides)

    def declare(self, keys: Iterable[object]) -> None:
        self.implicits = self.check_names(keys)

    def check_names(self, keys: Iterable[object]) -> dict[str, Implicit[Any]]:
        """The known implicits and those among the keys. Stores know an implicit by name, so no two may share one."""
        known = self.implicits
        for implicit in keys:
            if isinstance(implicit, Implicit) and known.get(implicit.name) is not implicit:
                if implicit.name in known:
                    raise DeclarationError(
                        f"two different implicits are named `{implicit.name}`. Share one object, or rename one."
                    )
                known = known | {implicit.name: implicit}
        return known

    def implicits_named(self, name: str) -> list[Implicit[Any]]:
        # A tool may read an implicit with `.get()` alone, so the declarations need not mention it.
        return [self.implicits[name]] if name in self.implicits else [i for i in all_implicits() if i.name == name]

    def note_default_secrets(self, secrets: Secrets) -> None:
        for implicit in self.implicits.values():
            if implicit.secret and default_of(implicit) is not EMPTY:
                secrets.add(default_of(implicit))

    def identity(self, overrides: tuple[Override, ...]) -> Coroutine[Any, Any, Identity]:
        """Whose call it would be, if it were made here and now by a session with these overrides."""
        self.check_required(current_scope.get(), overrides)
        return agreed_identity(self.keeper, overrides, self.providers)

    def identity_sync(self, overrides: tuple[Override, ...]) -> Identity:
        self.check_required(current_scope.get(), overrides)
        return agreed_identity_sync(self.keeper, overrides, self.providers)

    def check_required(self, caller: Scope, overrides: tuple[Override, ...] = ()) -> None:
        """Raise `UnboundError` unless someone binds each implicit of `require=`. Its own default does not count."""
        for implicit in self.required:
            if not self.is_bound(implicit, caller, overrides):
                raise UnboundError(
                    f"this agent or toolbox requires `{implicit.name}`, which is not bound. "
                    f"Bind it with scopes=[{implicit.name}.bind(...)] or `with scope(...)`."
                )

    def is_bound(self, implicit: Implicit[Any], caller: Scope, overrides: tuple[Override, ...] = ()) -> bool:
        return (
            implicit in caller.entries
            or any(override.key is implicit for override in (*overrides, *self.keeper.overrides))
            or any(implicit in defaults_of(provider) for provider in self.providers)
        )

    def note_served(self, identity: Identity) -> None:
        """Warn, once, of a call with no identity among calls that have one. It has usually been lost on the way."""
        if identity:
            self._has_seen_identity = True
        elif self._has_seen_identity and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "an agent or toolbox that has served identities is now serving a call with none. All such calls share "
                "their sessions and notes. If that is not meant, pass the identity in scopes=[...]."
            )

    def note_straggler(self, party: object, writes: bool, ended: Job[Any]) -> None:
        key = object()
        self.stragglers[key] = (ended, party, writes, os.getpid())
        ended.add_done_callback(lambda _: self.stragglers.pop(key, None))

    def straggling(self, party: object = None, *, writes_only: bool = False) -> list[Job[Any]]:
        """The ends of one party's stragglers, or of everyone's. One from before a fork never ends in the child."""
        return [
            ended
            for ended, whose, writes, process in tuple(self.stragglers.values())
            if party in (None, whose) and (writes or not writes_only) and process == os.getpid()
        ]

    async def after_stragglers(self, party: object, close: Callable[[], Awaitable[None]], secrets: Secrets) -> None:
        """Close something now or, if one of the party's stragglers may still use it, in the background after them."""
        if not (ends := self.straggling(party)):
            await close()
            return

        async def later() -> None:
            try:
                for ended in ends:
                    await wait_for(ended)
                await close()
            except Exception as error:
                report("a loader of skills failed to close", error, secrets)

        closed: Job[None] = Job()
        closed.deadline = max(ended.deadline for ended in ends)
        self.note_straggler(party, False, closed)  # So that what it uses in its turn stays open for it.
        self._deferred.add(task := asyncio.create_task(later()))
        task.add_done_callback(self._deferred.discard)
        task.add_done_callback(lambda _: closed.set_result(None))

    async def close(self, keeper: Keeper | None = None, party: object = None) -> None:
        """Close one conversation's long-lived values or, by default, all.

        The wait for stragglers is bounded, and a cancellation ends it. It does not cut the closing itself short.
        """
        keeper = keeper or self.keeper
        if not (keeper.keeps_values or self._deferred or self.stragglers):
            return
        try:
            brief = time.monotonic() + BRIEF_SECONDS
            while (deadline := self._waiting_until(keeper, party, brief)) > time.monotonic():
                await asyncio.sleep(min(_POLL_SECONDS, deadline - time.monotonic()))
        finally:
            closing = asyncio.ensure_future(self._close_around_stragglers(keeper, party))
            await finish(closing)
            closing.result()

    def _waiting_until(self, keeper: Keeper, party: object, brief: float) -> float:
        deadlines = [max(ended.deadline, brief) for ended in self.straggling(party)]
        return max(deadlines, default=brief if any(cell.is_blocked for cell in keeper.cells()) else 0)

    async def _close_around_stragglers(self, keeper: Keeper, party: object) -> None:
        """Close now what none of them uses, and the rest when they have ended."""
        stragglers, cells = self.straggling(party), keeper.cells()
        blocked = [cell for cell in cells if cell.is_blocked]
        # One with no run is the closing of skills that a loader gave, which may hold any value.
        used = [cell for ended in stragglers for cell in (ended.run.cells if ended.run else cells)]
        # A tool reaches what its skill set up through `self`, so no plan shows that.
        used += [cell for cell in cells if cell.is_setup] if stragglers else []
        spared: list[Cell] = []
        try:
            await keeper.close(with_what_they_need([*used, *blocked]), spared.append)
        finally:
            if spared:
                logger.warning("a call that was given up still runs. What it uses is closed if and when it ends.")
                later = _after(stragglers, blocked, partial(_close_all, spared))
                later.run = Run()
                later.run.cells = tuple(spared)
                self.note_straggler(party, False, later)

    def close_in_background(self, keeper: SessionKeeper, party: object) -> None:
        """`close`, for a finaliser. That may run on any thread at any point, so it must not take a lock or wait."""

        def close() -> None:
            _after(self.straggling(party), [cell for cell in keeper.cells() if cell.is_blocked], keeper.close_sync)

        if keeper.keeps_values:
            with suppress(RuntimeError):  # The interpreter is shutting down.
                threading.Thread(target=close, daemon=True).start()


def _after(stragglers: list[Job[Any]], blocked: list[Cell], close: Callable[[], None]) -> Job[None]:
    deadline = max((ended.deadline for ended in stragglers), default=0)
    return submit_after([*stragglers, *(cell.built for cell in blocked)], close, deadline)


def _close_all(cells: list[Cell]) -> None:
    for cell in cells:
        if (error := cell.close().result().error) is not None:
            report("a long-lived value failed to close", error, cell.secrets)


def read_required(require: Iterable[Implicit[Any]]) -> tuple[Implicit[Any], ...]:
    required = tuple(require) if isinstance(require, Iterable) else (None,)
    if not all(isinstance(item, Implicit) for item in required):
        raise DeclarationError("require= takes a list of implicits, as in require=[org, user].")
    return required
