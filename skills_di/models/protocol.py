"""What an agent needs of a model."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Protocol, TypeAlias, TypeGuard

from skills_di.messages import ModelReply, ModelRequest

OnText: TypeAlias = Callable[[str], None]


class Model(Protocol):
    """The protocol for a model of your own, which turns one request into one reply.

    One instance serves many sessions, threads and event loops at once.
    """

    @property
    def name(self) -> str:
        """The model's name, for traces."""

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        """Ask the model, and return its whole reply.

        Args:
            on_text: If given, stream the reply, and call this with each piece of text as it comes.

        Raises:
            ModelError: There is no usable reply.
        """


def is_model(given: object) -> TypeGuard[Model]:
    """A class whose instances are models is not one: it is a loader."""
    if isinstance(given, type) and isinstance(inspect.getattr_static(given, "reply", None), FunctionType):
        return False
    return callable(getattr(given, "reply", None))
