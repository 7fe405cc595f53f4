"""What the loader `query_slot` gives."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

OnStop: TypeAlias = Callable[[Callable[[], object]], AbstractContextManager[None]]


def never_stopped(interrupt: Callable[[], object]) -> AbstractContextManager[None]:
    return nullcontext()


def raise_if_stopped(on_stop: OnStop) -> None:
    with on_stop(lambda: None):
        pass
