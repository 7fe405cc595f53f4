"""Gates: what differs between the paths on which a call can reach the door."""

from collections.abc import Awaitable, Callable, Sequence

from skills_di.messages import ToolCall
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.policy import Decision
from skills_di.tools.results import Effects, Finished, Paused

Approver = Callable[[ToolCall], bool | Decision | Awaitable[bool | Decision]]


class Gate:
    """Says what a pause means, and where a result goes. This one asks its approver now or, with none, refuses.

    Args:
        looks_ahead: Only find out whether the call would pause. Nothing runs, and nothing is logged.
    """

    uncommitted: Sequence[Effects] = ()
    """The effects of the calls around this one, which it sees although the conversation does not have them yet."""
    has_session = False
    """True if a model in a session makes the call, so that there is something to hand to another agent."""

    def __init__(self, approver: Approver | None = None, *, looks_ahead: bool = False) -> None:
        self.approver = approver
        self.looks_ahead = looks_ahead

    @property
    def has_reviewers(self) -> bool:
        """True if `keep` can send a call to review."""
        return False

    def is_suspended(self, *, was_cancelled: bool) -> bool:
        """True if a call whose body has raised is not over: a call inside it waits, or another attempt has it."""
        return False

    async def keep(self, paused: Paused) -> bool:
        """Arrange for the call to be decided later. False if that cannot be done here, and then it is refused."""
        return False

    async def may_run(self, blueprint: Blueprint) -> bool:
        """The last step before the call runs. False if it must not, after all."""
        return True

    async def commit(self, frame: Frame, finished: Finished) -> None:
        frame.conversation.apply(finished.effects)


class TicketGate(Gate):
    """For a host that ends its request to ask for approval, and sends the call again with the answer."""

    async def keep(self, paused: Paused) -> bool:
        return not paused.call.needs_result


class InnerGate(Gate):
    """For a call that is part of something larger, such as a code tool. Its effects are committed with the whole."""

    def __init__(self, uncommitted: Sequence[Effects]) -> None:
        super().__init__()
        self.uncommitted = uncommitted

    async def commit(self, frame: Frame, finished: Finished) -> None:
        self.uncommitted[-1].add(finished.effects)
