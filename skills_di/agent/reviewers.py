"""`Reviewers`, and the inbox through which they list and decide calls."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.implicit import Implicit
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.json_values import spelling
from skills_di.plain_arguments import require_values
from skills_di.records import Review
from skills_di.stores.backend import Backend
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.conditions import Condition
from skills_di.tools.options import When

LONGEST_REASON = 10_000
_LONGEST_ID = 100


@dataclass(frozen=True, kw_only=True)
class Reviewers:
    """Says who may decide the calls that go to review. Pass it as an agent's `reviewers=`.

    A session's owner can never decide that session's calls.

    Args:
        within: Identity implicits, such as the organisation. A reviewer must have the same values for them as the
            owner.
        when: A loader that runs in the reviewer's scope, and must give True.
    """

    within: Iterable[Implicit[Any]]
    when: When = True

    def __post_init__(self) -> None:
        within = tuple(self.within) if isinstance(self.within, Iterable) else (None,)
        if not all(isinstance(each, Implicit) and each.identity for each in within):
            raise DeclarationError("within= takes a list of implicits that have identity=True, as in within=[org].")
        Condition(_anyone if self.when is True else self.when)
        object.__setattr__(self, "within", within)


def _anyone() -> bool:
    return True


class Inbox:
    """The reviews of one agent. Agents that share a store and a name share them."""

    def __init__(self, reviewers: Reviewers, agent_name: str, runtime: Runtime) -> None:
        if not isinstance(reviewers, Reviewers):
            require_values(reviewers=reviewers)
            raise DeclarationError("reviewers= takes Reviewers(within=[...], when=...).")
        self.within, self._agent_name, self._runtime = tuple(reviewers.within), agent_name, runtime
        self.condition = None if reviewers.when is True else Condition(reviewers.when)
        runtime.declare(self.within)
        runtime.declare(self.condition.setting.use.implicits() if self.condition else ())

    def group_of(self, identity: Identity) -> str | None:
        """What an owner and their reviewers have in common. None if the identity lacks part of it."""
        if not (identity and all(implicit in identity.values for implicit in self.within)):
            return None
        values = identity.as_json()
        return spelling({"agent": self._agent_name, "within": {each.name: values[each.name] for each in self.within}})

    async def waiting(self, backend: Backend, scopes: Scopes | None, limit: int) -> list[Review]:
        if (reviewer := await self._reviewer(scopes)) is None:
            return []
        wanted = limit
        while True:
            found = await backend.inbox(reviewer.group, reviewer.identity, wanted)
            if len(others := list(filter(reviewer.is_not_owner_of, found))) >= limit or len(found) < wanted:
                return others[:limit]
            wanted *= 2

    async def decide(self, backend: Backend, scopes: Scopes | None, key: str, approve: bool, reason: str) -> Review:
        require_values(id=key, approve=approve, reason=reason)
        if not (isinstance(key, str) and isinstance(approve, bool) and isinstance(reason, str)):
            raise UsageError("decide takes a review's id, then True or False, and perhaps a reason as text.")
        if len(reason) > LONGEST_REASON:
            raise UsageError(f"a reason has at most {LONGEST_REASON:,} characters, and this one has {len(reason):,}.")
        reviewer, review = await self._reviewer(scopes, reason), None
        if reviewer is not None and len(key) <= _LONGEST_ID:
            waiting = await backend.inbox(reviewer.group, reviewer.identity, 1, only=key)
            if waiting and reviewer.is_not_owner_of(waiting[0]):
                review = await backend.decide(key, reviewer.group, reviewer.identity, approve, reviewer.reason)
        if review is None:
            raise UsageError(
                f"no review {key[:_LONGEST_ID]!r} waits for this identity: it is unknown, or no longer open."
            )
        return review

    async def _reviewer(self, scopes: Scopes | None, reason: str = "") -> "_Reviewer | None":
        overrides = read_scopes(scopes)
        identity = await self._runtime.identity(overrides)
        if (group := self.group_of(identity)) is None:
            return None
        conversation = Conversation(self._runtime, party=identity)
        async with Frame(conversation, identity, overrides) as frame:
            try:
                if self.condition is not None and not await frame.holds(self.condition):
                    return None
                if reason:
                    await frame.load_secrets()
                return _Reviewer(group, identity.as_text(), frame.secrets.hide(reason))
            finally:
                await conversation.close_soon()


class _Reviewer(NamedTuple):
    group: str
    identity: str
    reason: str
    """Theirs, with their secrets hidden."""

    def is_not_owner_of(self, review: Review) -> bool:
        """To bind one identity more, or one fewer, does not make the owner someone else."""
        ours, theirs = ({spelling(pair) for pair in each.items()} for each in (json.loads(self.identity), review.owner))
        return not (ours <= theirs or theirs <= ours)
