"""`Condition`: a tool's `when=`."""

import inspect
from collections.abc import Hashable
from contextvars import Context
from typing import Any

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.signatures import key_of, name_of
from skills_di.injection.settings import Setting, is_loader, marker_for

CONDITION_SECONDS = 10.0
"""One that takes longer has failed. Many tools may share it, so no tool's `timeout` can stand for this."""


class Condition:
    """Two with the same loader are equal, so that a loader which many tools share is asked once."""

    def __init__(self, when: Any) -> None:
        if not (when is False or is_loader(when)):
            raise DeclarationError("`when` is True, False or a loader that gives one of them.")
        marker = marker_for(_never if when is False else when)
        self.name = name_of(marker.dependency)
        self.setting = Setting(marker, "when", f"the condition `{self.name}`")
        self._key: Hashable = key_of(marker.dependency)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and other._key == self._key

    async def holds(self, context: Context) -> bool:
        answer = await self.setting.load(context, timeout=CONDITION_SECONDS)
        if isinstance(answer, bool):
            return answer
        if inspect.iscoroutine(answer):
            answer.close()
        if inspect.isawaitable(answer) or is_loader(answer):
            raise UsageError(f"`{self.name}` gave a {type(answer).__name__}, which is always true. Return a bool.")
        return bool(answer)


def _never() -> bool:
    return False
