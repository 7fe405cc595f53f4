"""`Runtime`: what all the conversations of one toolbox or agent share."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.implicit import Implicit, all_implicits
from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.keepers.keeper import Keeper
from skills_di.injection.keepers.session import SessionKeeper
from skills_di.injection.running.threads import finish, wait_for
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Defaults, Override, Scope, current_scope, default_of, defaults_of
from skills_di.limits import Limits
from skills_di.tools.audit.logs import Log, logger, report
from skills_di.tools.audit.tracing import Tracing
from skills_di.tools.calling.identity import Identity, agreed_identity, agreed_identity_sync
from skills_di.tools.calling.policy import read_policy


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
        self.stragglers: dict[object, tuple[Future[Any], object, bool, int]] = {}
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

    def note_straggler(self, party: object, writes: bool, ended: Future[Any]) -> None:
        key = object()
        self.stragglers[key] = (ended, party, writes, os.getpid())
        ended.add_done_callback(lambda _: self.stragglers.pop(key, None))

    def straggling(self, party: object = None, *, writes_only: bool = False) -> list[Future[Any]]:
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

        closed: Future[None] = Future()
        self.note_straggler(party, False, closed)  # So that what it uses in its turn stays open for it.
        self._deferred.add(task := asyncio.create_task(later()))
        task.add_done_callback(self._deferred.discard)
        task.add_done_callback(lambda _: closed.set_result(None))

    async def close(self, keeper: Keeper | None = None, party: object = None) -> None:
        """Close one conversation's long-lived values or, by default, all. A cancellation does not cut this short."""
        keeper = keeper or self.keeper

        async def close() -> None:
            for ended in self.straggling(party):  # They may still be using what is about to close.
                await wait_for(ended)
            await keeper.close()

        if keeper.keeps_values or self._deferred:
            closing = asyncio.ensure_future(close())
            await finish(closing)
            closing.result()

    def close_in_background(self, keeper: SessionKeeper, party: object) -> None:
        """`close`, for a finaliser. That may run on any thread at any point, so it must not take a lock or wait."""

        def close() -> None:
            wait(self.straggling(party))
            keeper.close_sync()

        if keeper.keeps_values:
            with suppress(RuntimeError):  # The interpreter is shutting down.
                threading.Thread(target=close, daemon=True).start()


def read_required(require: Iterable[Implicit[Any]]) -> tuple[Implicit[Any], ...]:
    required = tuple(require) if isinstance(require, Iterable) else (None,)
    if not all(isinstance(item, Implicit) for item in required):
        raise DeclarationError("require= takes a list of implicits, as in require=[org, user].")
    return required
