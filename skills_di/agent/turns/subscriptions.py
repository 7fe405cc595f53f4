"""Telling subscribers about a session's new rows."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from skills_di.agent.state.rows import REQUESTS
from skills_di.agent.state.transcript import public
from skills_di.records import Row
from skills_di.tools.audit.logs import report
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.identity import Identity
from skills_di.tools.calling.tables import SUBJECTS

Subscriber = Callable[[dict[str, Any]], Awaitable[object] | object]


class Subscriptions:
    def __init__(self) -> None:
        self._subscribers: dict[object, tuple[str, Subscriber, Identity]] = {}

    def add(self, subject: str, subscriber: Subscriber, identity: Identity) -> Callable[[], None]:
        key = object()
        self._subscribers[key] = (subject, subscriber, identity)

        def unsubscribe() -> None:
            self._subscribers.pop(key, None)

        return unsubscribe

    async def notify(self, frame: Frame, rows: Sequence[Row]) -> None:
        for subject, data in _published(rows):
            for wanted, subscriber, identity in tuple(self._subscribers.values()):
                # One who subscribed as someone else, before the session had an owner, hears nothing.
                if wanted == subject and (not identity or identity == frame.identity):
                    await _tell(frame, subject, subscriber, copy.deepcopy(data))


def _published(rows: Sequence[Row]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows as subscribers see them: each as none, one or many rows of a public subject."""
    for subject, data in rows:
        if subject == "table":
            yield from ((data["name"], item) for item in data["rows"])
        elif subject in SUBJECTS or subject == REQUESTS:
            yield subject, public(data) if subject == "messages" else data


async def _tell(frame: Frame, subject: str, subscriber: Subscriber, data: dict[str, Any]) -> None:
    context = frame.new_context()
    try:
        if inspect.isawaitable(outcome := context.run(subscriber, data)):
            await context.run(asyncio.ensure_future, outcome)
    except Exception as error:
        report(f"a subscriber to `{subject}` failed", error, frame.secrets)
