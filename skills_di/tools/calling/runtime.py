"""What all the conversations of one agent or toolbox share, and what each keeps to itself."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY, name_of
from skills_di.injection.lifetimes import Owner
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.running.threads import finish, wait_for
from skills_di.injection.state import Override
from skills_di.limits import Limits
from skills_di.tools.audit.logs import Log
from skills_di.tools.audit.tracing import Tracing
from skills_di.tools.blueprint import Use
from skills_di.tools.calling.identity import Claims, Identity, not_the_owner
from skills_di.tools.calling.tables import Rows
from skills_di.tools.catalog import Catalog


class Runtime:
    def __init__(
        self,
        overrides: tuple[Override, ...],
        *,
        read_only: bool,
        policy: Callable[..., Any] | None,
        log: Log | None,
        tracing: Any,
        limits: Limits,
    ) -> None:
        self.owner = Owner("agent", overrides)
        self.read_only = read_only
        self.policy = None if policy is None else _read_policy(policy)
        self.log = log
        self.tracing = Tracing(tracing) if tracing else None
        self.limits = limits
        self.catalog = Catalog(() if self.policy is None else (self.policy,))
        self.catalog.implicits = self.catalog.with_implicits(override.key for override in overrides)
        self.stragglers: dict[tuple[Future[Any], int], tuple[object, bool]] = {}
        """Calls that were given up but still run: whose each is, and whether it writes."""

    def claims(self, overrides: tuple[Override, ...]) -> Claims:
        return Claims(self.owner, overrides, self.catalog.providers)

    def straggling(self, party: object, *, writes_only: bool = False) -> list[Future[Any]]:
        found = tuple(self.stragglers.items())
        return [ended for (ended, _), (whose, writes) in found if whose == party and (writes or not writes_only)]

    def note_straggler(self, party: object, writes: bool, ended: Future[Any]) -> None:
        key = (ended, id(party))
        self.stragglers[key] = (party, writes)
        ended.add_done_callback(lambda _: self.stragglers.pop(key, None))

    async def close(self) -> None:
        await _close(self.owner, [ended for ended, _ in tuple(self.stragglers)])


class Conversation:
    """The state of one session or one scoped view."""

    __slots__ = ("has_written", "id", "identity", "owner", "party", "runtime", "tables", "unsaved")

    def __init__(self, runtime: Runtime, session_id: str | None = None) -> None:
        self.runtime = runtime
        self.id = session_id
        self.owner = Owner("session", parent=runtime.owner)
        self.identity: Identity | None = None
        self.party: object = object()
        """Calls of one party wait for its unfinished writes."""
        self.tables: dict[str, Rows] = {}
        self.has_written = False
        self.unsaved: dict[Hashable, Override] = {}
        """Implicits that tools have set and no store has: not yet, or never, as with a secret."""

    @property
    def outlives_rows(self) -> bool:
        """True if it has state that could not be rebuilt from a store."""
        owner = self.owner
        return bool(self.unsaved or owner.variables or owner.keeps_values or self.runtime.straggling(self.party))

    def admit(self, identity: Identity) -> None:
        """Raise `ScopeMismatch` if another identity has claimed the conversation."""
        if self.identity is not None and self.identity != identity:
            raise not_the_owner()

    def claim(self, identity: Identity) -> None:
        if self.identity is None:
            with Owner._lock:
                self.identity = identity if self.identity is None else self.identity
        self.admit(identity)

    async def close(self) -> None:
        await _close(self.owner, self.runtime.straggling(self.party))

    async def close_soon(self) -> None:
        """Close now or, if a call that was given up still runs, in the background when it ends."""
        if self.runtime.straggling(self.party):
            self.abandon()
        else:
            await self.close()

    def abandon(self) -> None:
        """Close in the background, when nobody is left to wait for it."""
        if self.owner.keeps_values:
            self.owner.abandon(after=self.runtime.straggling(self.party))


async def _close(owner: Owner, stragglers: list[Future[Any]]) -> None:
    if not (owner.keeps_values or owner.children):
        return

    async def close() -> None:
        for ended in stragglers:  # They may still be using what is about to close.
            await wait_for(ended)
        await owner.close()

    closing = asyncio.ensure_future(close())
    await finish(closing)
    closing.result()


def _read_policy(policy: Callable[..., Any]) -> Use:
    if callable(policy):
        injector = Injector(policy, subject=f"the policy `{name_of(policy)}`", all_hidden=True)
        plain = [p for p in injector.signature.parameters if p.marker is None and p.default is EMPTY]
        if [parameter.position for parameter in plain] == [0]:
            return Use(injector, Purpose.HOOK, 1, ())
    raise DeclarationError("a policy is a function whose first parameter takes the ToolCall; any others are injected.")
