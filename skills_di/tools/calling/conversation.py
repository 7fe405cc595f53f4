"""`Conversation`: what one session, view or bare call keeps in this process."""

import weakref
from functools import partial
from typing import Any

from skills_di.errors import ScopeMismatch
from skills_di.files import File
from skills_di.injection.implicit import Implicit
from skills_di.injection.keepers.session import SessionKeeper
from skills_di.injection.running.shares import Share, current_share
from skills_di.injection.running.threads import lock
from skills_di.injection.state import Override, being_built
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.results import Effects, Table


class Conversation:
    """Its long-lived values close when it is closed or dropped."""

    __slots__ = ("__weakref__", "id", "implicits", "keeper", "owner", "party", "runtime", "tables")

    def __init__(self, runtime: Runtime, session_id: str | None = None, party: object = None) -> None:
        self.runtime = runtime
        self.id = session_id
        self.keeper = SessionKeeper(runtime.keeper)
        self.owner: Identity | None = None
        """The identity of its first call."""
        self.party = object() if party is None else party
        """If a write times out but runs on, later calls of the same party wait for it to end.

        A party is one conversation or, for bare calls, one identity.
        """
        self.tables: dict[str, Table] = {}
        self.implicits: dict[Implicit[Any], Override] = {}
        """Those that its tools have set."""
        if party is None:  # A bare call closes its own.
            self.keeper.on_first_value = partial(_close_when_dropped, weakref.ref(self))

    def admit(self, identity: Identity) -> None:
        """Raise `ScopeMismatch` if it belongs to another identity."""
        if self.owner is not None and self.owner is not identity and self.owner != identity:
            raise ScopeMismatch(
                "this session belongs to another identity: the one in effect at its first use. "
                "Use it under that identity, or start another with agent.session(scopes=[...])."
            )

    def claim(self, identity: Identity) -> None:
        """`admit`, and make the identity the owner if there is none yet."""
        if self.owner is None:
            with lock:
                self.owner = identity if self.owner is None else self.owner
            self.runtime.note_served(identity)
        self.admit(identity)

    def share(self, identity: Identity) -> Share:
        """For a call or hook that starts here: its identity's or, with none, its caller's or this conversation's."""
        outer, runtime = current_share.get(), self.runtime
        if outer is None:
            # The calls that wait for a long-lived value may hold every place at the top.
            return Share(runtime.limits, (id(runtime), identity or self.party), len(being_built.get()))
        return Share(runtime.limits, (id(runtime), identity), outer.depth) if identity else outer

    def files(self) -> list[File]:
        """Those that its messages hold, oldest first."""
        return []

    def apply(self, effects: Effects) -> None:
        for name, rows in effects.tables:
            self.tables.setdefault(name, []).extend(rows)
        self.implicits |= effects.implicits
        self.keeper.variables |= effects.variables

    async def close(self) -> None:
        await self.runtime.close(self.keeper, self.party)

    async def close_soon(self) -> None:
        """Close now or, if a call that was given up still runs, in the background when it ends."""
        is_blocked = self.keeper.keeps_values and any(cell.is_blocked for cell in self.keeper.cells())
        if self.keeper.keeps_values and not is_blocked and not self.runtime.straggling(self.party):
            await self.close()
        else:
            self.runtime.close_in_background(self.keeper, self.party)


def _close_when_dropped(reference: weakref.ref[Conversation]) -> None:
    if (conversation := reference()) is not None:
        close = conversation.runtime.close_in_background
        weakref.finalize(conversation, close, conversation.keeper, conversation.party).atexit = False
